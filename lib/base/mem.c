#include "base/mem.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static void *checked(void *memory)
{
    if (!memory) {
        say("out of memory");
        _exit(1);
    }
    return memory;
}

void *xrealloc(void *old, size_t size)
{
    return checked(realloc(old, size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

char *xstrdup(const char *text)
{
    return checked(strdup(text));
}

char *xstrndup(const char *text, size_t len)
{
    return checked(strndup(text, len));
}

static char *xvasprintf(const char *format, va_list args)
{
    char *text = NULL;
    return checked(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    return text;
}

void *array_grow(void *items, size_t count, size_t size)
{
    /* The room doubles whenever the count reaches a power of two, so it need not be stored. */
    if (!items || (count & (count - 1)) == 0)
        items = xrealloc(items, (count ? count * 2 : 1) * size);
    memset((char *)items + count * size, 0, size);
    return items;
}

bool str_in(const char *text, const char *const *list)
{
    for (; *list; list++)
        if (str_is(text, *list))
            return true;
    return false;
}

void buf_add(struct buf *buf, const void *data, size_t len)
{
    if (buf->len + len >= buf->room) {
        buf->room = (buf->len + len) * 2 + 64;
        buf->data = xrealloc(buf->data, buf->room);
    }
    memcpy(buf->data + buf->len, data, len);
    buf->len += len;
    buf->data[buf->len] = '\0';
}

void buf_printf(struct buf *buf, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *text = xvasprintf(format, args);
    va_end(args);
    buf_add(buf, text, strlen(text));
    free(text);
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}

void strv_add_owned(struct strv *list, char *text)
{
    if (!list->items)
        list->items = array_grow(NULL, 0, sizeof *list->items);
    list->items = array_grow(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = text;
}

void strv_add(struct strv *list, const char *text)
{
    strv_add_owned(list, xstrdup(text));
}

void strv_extend(struct strv *list, char *const *items)
{
    for (; items && *items; items++)
        strv_add(list, *items);
}

bool strv_has(const struct strv *list, const char *text)
{
    return list->items && str_in(text, (const char *const *)list->items);
}

const char *strv_after(const struct strv *list, const char *prefix)
{
    const char *rest = NULL;
    for (size_t i = 0; !rest && i < list->count; i++)
        rest = str_after(list->items[i], prefix);
    return rest;
}

void strv_free(struct strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){0};
}

void heap_keep_room(void)
{
    enum {
        SIZE_MOST = 4096,
        PAIRS = 12
    };
    static void *kept; /* a list, through each block's first word */
    if (kept)
        return;
    /* musl has four classes of size for each doubling. Every other block stays, and pins the holes. */
    for (size_t size = 16; size <= SIZE_MOST; size += size < 128 ? 16 : size / 8) {
        void *holes[PAIRS];
        for (size_t i = 0; i < PAIRS; i++) {
            holes[i] = xrealloc(NULL, size);
            void **block = xrealloc(NULL, size);
            *block = kept;
            kept = block;
        }
        for (size_t i = 0; i < PAIRS; i++)
            free(holes[i]);
    }
}

static int text_order(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

void strv_sort(struct strv *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, text_order);
}
