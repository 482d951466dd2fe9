#include <iconv.h>
#include <regex.h>
#include <stdio.h>
#include <sys/mman.h>

#include "../fuzz.h"
#include "base/chain.h"
#include "base/fd.h"
#include "base/strmap.h"

const struct applet *const applets[] = {NULL};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t len)
{
    /* Of the exact size, so that the sanitizer sees a read past the end. */
    scoped_str text = memcpy(xcalloc(len + 1, 1), data, len);
    fuzz_one(text, len);
    return 0;
}

void broken(const char *property, const char *file, int line)
{
    fprintf(stderr, "%s:%d: does not hold: %s (last error: %s; errno: %m)\n", file, line, property,
            last_error());
    abort();
}

bool same_text(const char *a, const char *b)
{
    return a == b || str_is(a, b);
}

bool is_utf8(const char *text, size_t len)
{
    static iconv_t converter;
    if (!converter)
        converter = iconv_open("UTF-16LE", "UTF-8");
    size_t room = 2 * len;
    scoped_str wide = xcalloc(room, 1);
    return iconv(converter, (char **)&text, &len, &(char *){wide}, &room) == 0;
}

bool matches(const char *text, const char *extended_regex)
{
    static struct strmap known;
    static regex_t compiled[16];
    struct strmap_entry *entry = strmap_put(&known, extended_regex);
    if (!entry->number) {
        entry->number = (int64_t)known.count;
        REQUIRE(regcomp(&compiled[entry->number], extended_regex, REG_EXTENDED | REG_NOSUB) == 0);
    }
    return regexec(&compiled[entry->number], text, 0, NULL, 0) == 0;
}

struct json *parse_lines(const struct buf *output)
{
    struct json *all = xcalloc(1, sizeof *all), **slot = &all->first;
    all->type = JSON_ARRAY;
    for (size_t at = 0, len; at < output->len; at += len + 1, slot = &(*slot)->next) {
        const char *line = output->data + at;
        len = strcspn(line, "\n");
        REQUIRE(line[len] == '\n' && is_utf8(line, len) && (*slot = json_parse(line, len)));
    }
    return all;
}

const char *as_file(const char *data, size_t len)
{
    static int fd = -1;
    static struct fd_link link;
    if (fd < 0)
        link = fd_link(fd = memfd_create("input", MFD_CLOEXEC));
    REQUIRE(ftruncate(fd, 0) == 0 && pwrite(fd, data, len, 0) == (ssize_t)len);
    return link.path;
}

struct buf untidy(const char *text, size_t len)
{
    struct buf saved = {0};
    buf_printf(&saved, "\xef\xbb\xbf\r\n");
    for (size_t i = 0; i < len; i++)
        buf_add(&saved, text[i] == '\n' ? "\r\n\r\n" : text + i, text[i] == '\n' ? 4 : 1);
    buf_printf(&saved, "\r\n\r\n");
    return saved;
}
