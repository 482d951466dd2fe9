/* Lays out the parts of an outcome, in one of the styles of kern-text(7), and shares the room among them.
 */
#include "text/model_text.h"

#include "text/model_advice.h"
#include "text/model_files.h"
#include "text/model_image.h"
#include "text/model_results.h"

enum {
    ADVICE_MAX = 8000,
    CHARS_MAX = 1 << 20,
    IMAGES_BYTES = 6 << 20,
};

#define USUAL_STYLE "langchain" /* it assumes nothing of the tool that the model has */
#define STDERR_HEADING "[stderr]\n"

static const struct style {
    const char *name;
    size_t max_chars, images_bytes;
    const char *timeout_argument;
    bool has_output; /* the streams and results, which a caller may rather show itself */
    bool has_files;
    enum {
        STATUS_LAST,  /* the exit code and any fault, always */
        STATUS_FIRST, /* after a failure */
        STATUS_FAULT, /* after the output, and only a fault */
    } status;
} styles[] = {
    {"mcp", 64000, MCP_IMAGES_BYTES, "timeout_s", true, true, STATUS_LAST},
    {"langchain", 8000, IMAGES_BYTES, NULL, true, true, STATUS_FIRST},
    {"pi", 50000, IMAGES_BYTES, "timeout", true, false, STATUS_FAULT},
    {"status", ADVICE_MAX, IMAGES_BYTES, "timeout", false, false, STATUS_FAULT},
    {"process", ADVICE_MAX, IMAGES_BYTES, NULL, false, false, STATUS_LAST},
};

struct transcript {
    const struct style *style;
    size_t max_chars;
    char *process_tool;
    const struct language *language;
    struct excerpt out, err;
    struct shown_results results;
};

static int check_options(const struct json *options)
{
    if (!options || (options->type != JSON_OBJECT && options->type != JSON_TRUE))
        return fail("text: expected true, or an object such as {\"style\":\"mcp\"}");
    json_each (item, options) {
        if (!str_in(item->key, LIST("style", "max_chars", "images", "process_tool")))
            return fail("text: unknown key '%.40s'; there are style, max_chars, images and process_tool",
                        item->key);
        if (item->type == JSON_NULL)
            continue;
        if (str_is(item->key, "max_chars") && json_get_count(options, item->key) < 1)
            return fail("max_chars: expected a whole number above 0");
        if (str_is(item->key, "images") && item->type != JSON_TRUE && item->type != JSON_FALSE)
            return fail("images: expected true or false");
        if (str_is(item->key, "process_tool") && !json_text(item))
            return fail("process_tool: expected the name of a tool");
    }
    return 0;
}

struct transcript *transcript_new(const struct json *options, const char *language)
{
    if (check_options(options) < 0)
        return NULL;
    const struct style *style = styles;
    const struct json *name = json_get(options, "style");
    while (!str_is(name ? json_text(name) : USUAL_STYLE, style->name))
        if (++style == styles + COUNT(styles))
            return fail_null("text: the style must be mcp, langchain, pi, status or process");
    int64_t asked = json_get_count(options, "max_chars");
    const struct json *images = json_get(options, "images");
    struct transcript *transcript = xcalloc(1, sizeof *transcript);
    transcript->style = style;
    transcript->max_chars = asked < 0 ? style->max_chars : asked < CHARS_MAX ? (size_t)asked : CHARS_MAX;
    transcript->language = language_find(language);
    const char *process_tool = json_get_text(options, "process_tool");
    transcript->process_tool = process_tool ? model_phrase(process_tool, 80) : NULL;
    /* Whoever asks for more than the style has lets one stream take it all. */
    size_t each = transcript->max_chars > style->max_chars ? transcript->max_chars : EXCERPT_USUAL;
    transcript->out.limit = transcript->err.limit = transcript->results.text.limit = each;
    transcript->results.without_images = images && images->type == JSON_FALSE;
    return transcript;
}

void transcript_output(struct transcript *transcript, int stream, const char *data, size_t len)
{
    excerpt_add(stream == 1 ? &transcript->out : &transcript->err, data, len);
}

void transcript_result(struct transcript *transcript, const struct json *data)
{
    results_add(&transcript->results, data);
}

static const char *text_of(const struct excerpt *excerpt)
{
    return excerpt->kept.data ? excerpt->kept.data : "";
}

/* The traceback is on stderr already, unless the code has sent that elsewhere. */
static void add_unseen_error(struct excerpt *err, const struct json *error)
{
    const struct json *name = json_get(error, "name"), *traceback = json_get(error, "traceback");
    if (!json_text(name) || strstr(text_of(err), name->text) || !traceback || traceback->type != JSON_STRING)
        return;
    excerpt_add(err, "\n", err->mid_line);
    excerpt_add(err, traceback->text, traceback->len);
    excerpt_end(err);
}

/* Empty if the style has nothing to say. A message is shortened to leave the rest some room. */
static char *status_line(const struct transcript *transcript, const struct json *verdict)
{
    const struct json *fault = json_get(verdict, "fault");
    const char *type = json_get_text(fault, "type");
    long long code = json_get_count(verdict, "exit_code");
    size_t half = transcript->max_chars / 2;
    scoped_str message = model_phrase(json_get_text(fault, "message"), half < 80          ? 80
                                                                       : half < ERROR_MAX ? half
                                                                                          : ERROR_MAX);
    if (transcript->style->status == STATUS_LAST)
        return type ? xasprintf("[exit %lld, sandbox fault: %s: %s]", code, type, message)
                    : xasprintf("[exit %lld]", code);
    if (type)
        return xasprintf("[sandbox: %s] %s", type, message);
    return code && transcript->style->status == STATUS_FIRST ? xasprintf("[exited with code %lld]", code)
                                                             : xstrdup("");
}

struct part {
    const char *heading; /* with its newline */
    const struct excerpt *excerpt;
    size_t room; /* for both, and a newline at the end */
};

/* Each part gets what it needs or else an equal share, and what the short ones leave goes to the long. */
static void share_room(struct part *parts, size_t count, size_t room)
{
    for (size_t hungry = count; hungry && room >= hungry;) {
        size_t share = room / hungry;
        hungry = 0;
        for (struct part *part = parts; part < parts + count; part++) {
            size_t length = excerpt_length(part->excerpt), limit = part->excerpt->limit;
            size_t needs = length ? strlen(part->heading) + (length < limit ? length : limit) + 1 : 0;
            size_t more = needs - part->room < share ? needs - part->room : share;
            part->room += more;
            room -= more;
            hungry += part->room < needs;
        }
    }
}

static void end_line(struct buf *text)
{
    buf_add(text, "\n", text->len && text->data[text->len - 1] != '\n');
}

static void add_part(struct buf *text, const struct part *part)
{
    scoped_buf body = {0};
    size_t fixed = strlen(part->heading) + 1;
    excerpt_write(part->excerpt, part->room > fixed ? part->room - fixed : 0, &body);
    if (body.len)
        buf_printf(text, "%s%s", part->heading, body.data);
    end_line(text);
}

void model_take_output(struct excerpt *out, struct excerpt *err, struct buf *text)
{
    scoped_buf errors = {0};
    excerpt_take(out, text);
    end_line(text);
    excerpt_take(err, &errors);
    if (errors.len)
        buf_printf(text, STDERR_HEADING "%s", errors.data);
    end_line(text);
}

static char *lay_out(const struct transcript *transcript, const char *status, const struct excerpt *files,
                     const struct excerpt *advice)
{
    const struct style *style = transcript->style;
    struct part parts[] = {
        {"", &transcript->out, 0},
        {STDERR_HEADING, &transcript->err, 0},
        {"", &transcript->results.text, 0},
        {"[files]\n", files, 0},
        {"", advice, 0},
    };
    struct part *first = style->has_output ? parts : &parts[COUNT(parts) - 1],
                *last = &parts[COUNT(parts) - 1];
    size_t fixed = chars_in(status, strlen(status)) + 1, max = transcript->max_chars;
    share_room(first, (size_t)(last + 1 - first), max > fixed ? max - fixed : 0);

    struct buf text = {0};
    buf_printf(&text, "%s", style->status == STATUS_FIRST ? status : "");
    end_line(&text);
    for (const struct part *part = first; part < last; part++)
        add_part(&text, part);
    buf_printf(&text, "%s", style->status == STATUS_FAULT ? status : "");
    end_line(&text);
    add_part(&text, last);
    buf_printf(&text, "%s", style->status == STATUS_LAST ? status : "");
    text.len -= text.len && text.data[text.len - 1] == '\n';
    if (style->status == STATUS_FIRST && strspn(text.data, " \t\n") >= text.len) {
        text.len = 0;
        bool silent = !text_of(&transcript->out)[strspn(text_of(&transcript->out), " \t\n")];
        buf_printf(&text, "[sandbox note] %s",
                   silent ? "The code ran and printed nothing." : "The output is cut.");
    }
    text.data[style->status == STATUS_LAST ? text.len : chars_span(text.data, text.len, max)] = '\0';
    return text.data;
}

static char *compose(struct transcript *transcript, const struct json *verdict,
                     const struct settings *settings)
{
    scoped_excerpt files = {.limit = EXCERPT_USUAL / 2};
    scoped_excerpt advice = {.limit = ADVICE_MAX};
    excerpt_end(&transcript->out);
    excerpt_end(&transcript->err);
    excerpt_end(&transcript->results.text);
    add_unseen_error(&transcript->err, json_get(verdict, "error"));
    if (transcript->style->has_files)
        model_list_changes(verdict, &files);
    model_advise(&(struct situation){verdict, settings, transcript->language, text_of(&transcript->out),
                                     text_of(&transcript->err), transcript->style->timeout_argument,
                                     transcript->process_tool, str_is(transcript->style->name, "process")},
                 &advice);
    scoped_str status = status_line(transcript, verdict);
    return lay_out(transcript, status, &files, &advice);
}

void transcript_finish(struct transcript *transcript, const struct json *verdict,
                       const struct settings *settings, struct json_out *out)
{
    results_fit(&transcript->results, transcript->style->images_bytes);
    scoped_str text = compose(transcript, verdict, settings);
    json_put_text(out, "text", text);
    results_put_images(&transcript->results, out);
}

void transcript_free(struct transcript *transcript)
{
    if (!transcript)
        return;
    excerpt_free(&transcript->out);
    excerpt_free(&transcript->err);
    results_free(&transcript->results);
    free(transcript->process_tool);
    free(transcript);
}

char *model_text_of_fault(const char *type, int exit_code, const char *message)
{
    const char *errors = strchrnul(message, '\n');
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_int(out, "exit_code", exit_code);
    json_open_object(out, "fault");
    json_put_text(out, "type", type);
    json_put_span(out, "message", message, (size_t)(errors - message));
    json_close_object(out);
    json_close_object(out);
    scoped_str line = json_end(out);
    scoped_json verdict = json_parse(line, strlen(line));
    struct transcript transcript = {
        .style = styles, .max_chars = styles->max_chars, .err.limit = EXCERPT_USUAL};
    errors += *errors == '\n';
    transcript_output(&transcript, 2, errors, strlen(errors));
    char *text = compose(&transcript, verdict, &(struct settings){0});
    excerpt_free(&transcript.err);
    return text;
}
