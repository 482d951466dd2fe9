#include "text/html_text.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/mountinfo.h"

#define BLOCKS "blockquote br caption dd div dt h1 h2 h3 h4 h5 h6 hr li p pre table tr"
#define UNSEEN "script style svg title"

enum {
    SPAN_MAX = 100
};

struct page {
    struct buf text;
    const char *gap; /* what goes ahead of the next text */
    bool in_cell, in_pre;
    /* In a table: the next column, and for each, the rows that a cell above has yet to cover. */
    long column, covered[SPAN_MAX];
};

static void add(struct page *page, const char *data, size_t len)
{
    if (page->gap && page->text.len)
        buf_add(&page->text, page->gap, strlen(page->gap));
    page->gap = NULL;
    buf_add(&page->text, data, len);
}

static void add_space(struct page *page)
{
    page->gap = page->gap ?: " ";
}

static long span_of(const char *tag, const char *end, const char *name)
{
    const char *found = memmem(tag, (size_t)(end - tag), name, strlen(name));
    long span = found ? strtol(found + strlen(name) + strspn(found + strlen(name), "\"'"), NULL, 10) : 1;
    return MAX(1, MIN(span, SPAN_MAX));
}

static void add_bar(struct page *page)
{
    add_space(page);
    add(page, "|", 1);
    add_space(page);
    page->column++;
}

/* A cell that spans others leaves them empty, so that the rest stay under their headings. */
static void open_cell(struct page *page, const char *tag, const char *end)
{
    while (page->column < SPAN_MAX && page->covered[page->column]) {
        page->covered[page->column]--;
        add_bar(page);
    }
    for (long columns = span_of(tag, end, "colspan="); columns; columns--) {
        if (page->column < SPAN_MAX)
            page->covered[page->column] = span_of(tag, end, "rowspan=") - 1;
        add_bar(page);
    }
    page->in_cell = true;
}

/* Returns where the text goes on. */
static const char *take_tag(struct page *page, const char *tag)
{
    char name[16] = "";
    bool closes = tag[1] == '/';
    const char *end = str_after(tag, "<!--") ? strstr(tag, "-->") ?: strchr(tag, '\0') : tag;
    end = strchrnul(end, '>');
    for (size_t i = 0; i < sizeof name - 1 && isalnum((unsigned char)tag[1 + closes + i]); i++)
        name[i] = (char)tolower((unsigned char)tag[1 + closes + i]);
    if (*name && !closes && list_has_word(UNSEEN, name)) {
        scoped_str closing = xasprintf("</%s", name);
        return strcasestr(end, closing) ?: strchr(end, '\0');
    }
    if (str_is(name, "tr") || str_is(name, "table")) {
        page->in_cell = false;
        page->column = 0;
    }
    if (!closes && (str_is(name, "td") || str_is(name, "th")))
        open_cell(page, tag, end);
    else if (str_is(name, "img"))
        add(page, "[an image]", strlen("[an image]"));
    else if (*name && list_has_word(BLOCKS, name))
        page->gap = page->in_cell ? " " : "\n";
    page->in_pre = str_is(name, "pre") ? !closes : page->in_pre;
    return end + (*end != '\0');
}

static const char *take_entity(struct page *page, const char *at)
{
    static const char *const entities[][2] = {{"&amp;", "&"},   {"&lt;", "<"},   {"&gt;", ">"},
                                              {"&quot;", "\""}, {"&#34;", "\""}, {"&#39;", "'"},
                                              {"&#x27;", "'"},  {"&nbsp;", ""}};
    for (size_t i = 0; i < COUNT(entities); i++) {
        if (!str_after(at, entities[i][0]))
            continue;
        if (*entities[i][1])
            add(page, entities[i][1], 1);
        else
            add_space(page);
        return at + strlen(entities[i][0]);
    }
    add(page, at, 1);
    return at + 1;
}

struct buf html_text(const char *html)
{
    struct page page = {0};
    buf_add(&page.text, "", 0);
    while (*html) {
        if (*html == '<' && (isalpha((unsigned char)html[1]) || html[1] == '/' || html[1] == '!')) {
            html = take_tag(&page, html);
        } else if (*html == '&') {
            html = take_entity(&page, html);
        } else if (isspace((unsigned char)*html) && !page.in_pre) {
            add_space(&page);
            html++;
        } else {
            add(&page, html++, 1);
        }
    }
    return page.text;
}
