#include "spec/guards.h"

#include "base/path.h"
#include "base/stir.h"

static int path_order(const void *path, const void *guard)
{
    return strcmp(path, ((const struct guard *)guard)->path);
}

const struct guard *guards_at(const struct guards *guards, const char *path)
{
    return guards->count ? bsearch(path, guards->items, guards->count, sizeof *guards->items, path_order)
                         : NULL;
}

const struct guard *guards_find(const struct guards *guards, const char *path)
{
    const struct guard *strictest = guards_at(guards, "");
    scoped_buf prefix = {0};
    while (guards->count && path_next_prefix(path, &prefix)) {
        const struct guard *guard = guards_at(guards, prefix.data);
        if (guard && guard->is.kind != GUARD_LINK && (!strictest || guard->is.kind < strictest->is.kind))
            strictest = guard;
    }
    return strictest;
}

uint64_t guards_stir(uint64_t state, const struct guards *guards)
{
    for (size_t i = 0; i < guards->count; i++) {
        const struct guard *guard = &guards->items[i];
        state = stir(stir(stir(state, guard->is.kind), guard->is.stamp), (uint64_t)guard->is.checkout_len);
        state = stir_bytes(stir_bytes(state, guard->path, strlen(guard->path)), guard->text.data,
                           guard->text.len);
    }
    return stir(state, guards->is_partial);
}

void guards_free(struct guards *guards)
{
    for (size_t i = 0; i < guards->count; i++) {
        free(guards->items[i].path);
        buf_free(&guards->items[i].text);
    }
    free(guards->items);
    *guards = (struct guards){0};
}

void guards_pack(const struct guards *guards, struct buf *into)
{
    buf_add(into, &guards->count, sizeof guards->count);
    buf_add(into, &guards->is_partial, sizeof guards->is_partial);
    for (size_t i = 0; i < guards->count; i++) {
        const struct guard *guard = &guards->items[i];
        buf_add(into, guard->path, strlen(guard->path) + 1);
        buf_add(into, &guard->is, sizeof guard->is);
        buf_add(into, &guard->text.len, sizeof guard->text.len);
        buf_add(into, guard->text.data ?: "", guard->text.len);
    }
}

static void take(const char **at, void *into, size_t size)
{
    memcpy(into, *at, size);
    *at += size;
}

struct guards guards_unpack(const char **at)
{
    struct guards guards = {0};
    size_t count, len;
    take(at, &count, sizeof count);
    take(at, &guards.is_partial, sizeof guards.is_partial);
    while (count--) {
        struct guard *guard = array_push(guards.items, guards.count);
        guard->path = xstrdup(*at);
        *at += strlen(*at) + 1;
        take(at, &guard->is, sizeof guard->is);
        take(at, &len, sizeof len);
        buf_add(&guard->text, *at, len);
        *at += len;
    }
    return guards;
}

struct guards guards_copy(const struct guards *guards)
{
    scoped_buf packed = {0};
    guards_pack(guards, &packed);
    return guards_unpack(&(const char *){packed.data});
}
