#include "cell/pool.h"

#include <sys/param.h>

#include "base/clock.h"
#include "rootfs/volume_guard.h"

/* Building a box takes every core of a small machine. The caller gets to read its answer first. */
#define TEND_AFTER MS

static struct cell_box *take_oldest(struct pool *pool)
{
    struct cell_box *box = pool->waiting[0];
    for (size_t i = 1; i < pool->count; i++)
        pool->waiting[i - 1] = pool->waiting[i];
    pool->count--;
    return box;
}

static struct cell_box *take_kernel(struct pool *pool)
{
    struct cell_box *kernel = pool->count ? take_oldest(pool) : NULL;
    /* One that has run nothing is as good as a new one only while the volumes are as they were. */
    bool stale =
        kernel && !pool->has_state && kernel->guard_state != volume_guard_state(&pool->sandbox->mounts);
    if (kernel && !stale && !cell_box_ended(kernel))
        return kernel;
    if (kernel && pool->has_state) {
        scoped_json verdict = cell_box_last_verdict(kernel);
        const char *why = json_get_text(json_get(verdict, "fault"), "message");
        pool->lost_state = xasprintf("the kernel ended between cells, so this one ran in a new kernel%s%s",
                                     why ? ": " : "", why ? why : "");
    }
    pool->has_state = false;
    cell_box_close(kernel);
    return cell_box_waiting(pool->sandbox, true);
}

struct cell_box *pool_take(struct pool *pool, const struct request *request)
{
    struct sandbox *sandbox = pool->sandbox;
    bool python = str_is(request->language, "python");
    if (python && sandbox->facts.kernel) {
        struct cell_box *kernel = take_kernel(pool);
        pool->kernel_is_out = kernel;
        return kernel;
    }
    /* A box guards the .git and the credentials that its volumes had when it was built. */
    uint64_t guard_state = python && pool->count ? volume_guard_state(&sandbox->mounts) : 0;
    while (python && pool->count) {
        struct cell_box *box = take_oldest(pool);
        if (box->guard_state == guard_state && !cell_box_ended(box))
            return box;
        cell_box_close(box);
    }
    return cell_box_for(sandbox, request);
}

void pool_give_back(struct pool *pool, struct cell_box *box, bool running)
{
    if (box->kernel) {
        pool->has_state = running;
        pool->kernel_is_out = false;
    }
    if (running) {
        pool->waiting[pool->count++] = box;
        return;
    }
    cell_box_close(pool->spent);
    pool->spent = box;
    pool->tend_at = MIN(pool->tend_at, now() + TEND_AFTER);
}

void pool_tend(struct pool *pool)
{
    struct sandbox *sandbox = pool->sandbox;
    size_t wanted = sandbox->facts.kernel ? !pool->kernel_is_out : (size_t)sandbox->prewarm;
    cell_box_close(pool->spent);
    pool->spent = NULL;
    pool->tend_at = NEVER;
    /* If one cannot be started, the next request will try for itself, and say why not. */
    for (struct cell_box *box;
         pool->count < wanted && (box = cell_box_waiting(sandbox, sandbox->facts.kernel));)
        pool->waiting[pool->count++] = box;
}

void pool_close(struct pool *pool)
{
    cell_box_close(pool->spent);
    while (pool->count)
        cell_box_close(pool->waiting[--pool->count]);
    free(pool->lost_state);
}
