/* Allocation that succeeds or exits, a growing byte buffer, and a growing list of strings. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

__attribute__((returns_nonnull)) void *xrealloc(void *old, size_t size);
/* For a process that will serve many brief requests. musl unmaps a page as soon as it is empty, so each would
 * map and unmap one, which is a tenth of a kernel's cell. This keeps free blocks of every small size. */
void heap_keep_room(void);
__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull)) char *xstrndup(const char *text, size_t len);
__attribute__((returns_nonnull)) printf_like(1) char *xasprintf(const char *format, ...);

/* Returns `items` with room for one more, zeroed, at index `count`. */
__attribute__((returns_nonnull)) void *array_grow(void *items, size_t count, size_t size);
#define array_push(items, count)                                                                             \
    ((items) = array_grow(items, count, sizeof(__typeof__(*(items)))), &(items)[(count)++])

static inline void str_drop(char **text)
{
    free(*text);
}
/* For a struct with `items` and `count`. An empty one has NULL, to which not even 0 may be added. */
#define each_item(item, list)                                                                                \
    for (__typeof__(*(list)->items) *(item) = (list)->items;                                                 \
         (item) && (item) < (list)->items + (list)->count; (item)++)

#define scoped_str __attribute__((cleanup(str_drop))) char *

/* Ends the scope's ownership of a string. */
static inline char *str_take(char **text)
{
    char *kept = *text;
    *text = NULL;
    return kept;
}

static inline bool str_is(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or NULL if it does not start so. */
static inline const char *str_after(const char *text, const char *prefix)
{
    size_t len = strlen(prefix);
    return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}

/* A list of strings that ends in NULL. */
#define LIST(...) ((const char *const[]){__VA_ARGS__, NULL})
/* Whether `text` is in such a list. */
bool str_in(const char *text, const char *const *list);

/* Once anything was added, even nothing, `data` is NUL-terminated. */
struct buf {
    char *data;
    size_t len, room;
};
void buf_add(struct buf *buf, const void *data, size_t len);
printf_like(2) void buf_printf(struct buf *buf, const char *format, ...);
void buf_free(struct buf *buf);
#define scoped_buf __attribute__((cleanup(buf_free))) struct buf

/* Ends the scope's ownership of a buffer. */
static inline struct buf buf_take(struct buf *buf)
{
    struct buf kept = *buf;
    *buf = (struct buf){0};
    return kept;
}

/* Owns its strings. Once anything was added, `items` is NULL-terminated, like argv. */
struct strv {
    char **items;
    size_t count;
};
void strv_add(struct strv *list, const char *text);
void strv_add_owned(struct strv *list, char *text);
void strv_extend(struct strv *list, char *const *items);
void strv_sort(struct strv *list);
bool strv_has(const struct strv *list, const char *text);
/* What follows `prefix` in the first string that starts so, or NULL. */
const char *strv_after(const struct strv *list, const char *prefix);
void strv_free(struct strv *list);
#define scoped_strv __attribute__((cleanup(strv_free))) struct strv
