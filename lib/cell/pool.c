#include "cell/pool.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "rootfs/rootfs.h"
#include "rootfs/volume_guard.h"

/* Booting an interpreter takes every core of a small machine. The caller gets to read its answer first. */
#define TEND_AFTER MS

struct pool pool_new(struct supervisor *supervisor)
{
    return (struct pool){supervisor, .host_mounts = mount_watch_new()};
}

/* A box guards the .git and the credentials that its volumes had when it was built. */
static uint64_t volumes_state(const struct pool *pool, uint64_t state)
{
    struct sandbox *sandbox = pool->supervisor->sandbox;
    volumes_find_sessions(&sandbox->mounts);
    return volume_guard_state(&sandbox->mounts, sandbox->settings.workdir, state);
}

/* Nobody has asked for a spare, so it must be in every way what a new box would be. */
static uint64_t whole_state(struct pool *pool)
{
    const struct sandbox *sandbox = pool->supervisor->sandbox;
    uint64_t root = rootfs_state(&sandbox->settings, &sandbox->image);
    return volumes_state(pool, stir_mounts(root, &pool->host_mounts));
}

static struct cell_box *made_ahead(struct cell_box *box, uint64_t state)
{
    if (box) {
        box->was_made_ahead = true;
        box->made_from = state;
    }
    return box;
}

static struct cell_box *order_runner(struct pool *pool, bool is_kernel)
{
    sandbox_mend(pool->supervisor->sandbox);
    uint64_t state = volumes_state(pool, 0);
    return made_ahead(
        cell_box_order_runner(pool->supervisor, is_kernel, &pool->supervisor->sandbox->settings.preload),
        state);
}

/* Closes a waiting box, and returns NULL, unless it is as good as a new one. */
static struct cell_box *if_usable(struct cell_box *box, uint64_t state)
{
    scoped_json verdict = NULL;
    if (box->made_from == state && cell_box_read(box, &verdict) == BOX_NO_NEWS)
        return box;
    cell_box_close(box);
    return NULL;
}

static struct cell_box *take_kernel(struct pool *pool, struct kernel *kernel)
{
    struct cell_box *box = kernel->box;
    scoped_json verdict = NULL;
    kernel->box = NULL;
    if (!box || !kernel->has_state)
        return box ? if_usable(box, volumes_state(pool, 0)) : NULL;
    if (cell_box_read(box, &verdict) == BOX_NO_NEWS)
        return box;
    const char *why = json_get_text(json_get(verdict, "fault"), "message");
    free(kernel->lost_state);
    kernel->lost_state = xasprintf("the kernel ended between cells, so this one ran in a new kernel%s%s",
                                   why ? ": " : "", why ? why : "");
    kernel->has_state = false;
    cell_box_close(box);
    return NULL;
}

static struct cell_box *take_oldest(struct waiting_boxes *waiting, uint64_t state)
{
    struct cell_box *box = NULL;
    while (!box && waiting->count) {
        box = if_usable(waiting->items[0], state);
        memmove(waiting->items, waiting->items + 1, --waiting->count * sizeof(struct cell_box *));
    }
    return box;
}

static void close_all(struct waiting_boxes *waiting)
{
    while (waiting->count)
        cell_box_close(waiting->items[--waiting->count]);
}

static struct cell_box *take_prewarmed(struct pool *pool)
{
    return pool->prewarmed.count ? take_oldest(&pool->prewarmed, volumes_state(pool, 0)) : NULL;
}

static bool are_volumes_allowed(const struct volumes *mounts)
{
    for (size_t i = 0; i < mounts->count; i++) {
        struct volume copy = mounts->items[i];
        if (!copy.is_private && volume_judge(&copy) < 0)
            return false;
    }
    return true;
}

static struct cell_box *take_spare(struct pool *pool)
{
    pool->plain_boxes_taken++;
    if (pool->spares.count && !are_volumes_allowed(&pool->supervisor->sandbox->mounts))
        close_all(&pool->spares);
    pool->state_at_take = pool->spares.count ? whole_state(pool) : 0;
    struct cell_box *box = take_oldest(&pool->spares, pool->state_at_take);
    if (!box)
        pool->state_at_take = 0;
    pool->is_outrun = box && !box->init;
    return box;
}

struct cell_box *pool_take(struct pool *pool, const struct language *language, struct kernel *kernel)
{
    struct cell_box *box = kernel                           ? take_kernel(pool, kernel)
                           : language && language->can_wait ? take_prewarmed(pool)
                                                            : NULL;
    if (!box && !kernel)
        box = take_spare(pool);
    if (!box)
        return pool_take_new(pool, kernel);
    if (kernel)
        kernel->is_out = true;
    return box;
}

struct cell_box *pool_take_new(struct pool *pool, struct kernel *kernel)
{
    if (!kernel) {
        sandbox_mend(pool->supervisor->sandbox);
        return cell_box_order(pool->supervisor);
    }
    struct cell_box *box = order_runner(pool, true);
    if ((kernel->is_out = box))
        box->was_made_ahead = false;
    return box;
}

void pool_give_back(struct pool *pool, struct cell_box *box, struct kernel *kernel, bool is_running)
{
    if (kernel) {
        kernel->has_state = is_running;
        kernel->is_out = false;
    }
    if (kernel && is_running) {
        heap_keep_room();
        kernel->box = box;
        return;
    }
    cell_box_close(pool->spent);
    pool->spent = box;
    /* With nothing to boot, the closing can wait for the next box, or a lull. */
    bool boots_another = kernel || pool->supervisor->sandbox->settings.prewarm;
    pool->tend_at = MIN(pool->tend_at, now() + (boots_another ? TEND_AFTER : 20 * MS));
}

void pool_order_spare(struct pool *pool)
{
    const struct sandbox *sandbox = pool->supervisor->sandbox;
    struct waiting_boxes *spares = &pool->spares;
    size_t wanted = 1 + (pool->is_outrun || spares->count);
    if (spares->count >= wanted || !rootfs_can_be_shared(&sandbox->settings, &sandbox->image))
        return;
    sandbox_mend(sandbox);
    uint64_t state = pool->state_at_take ?: whole_state(pool);
    pool->state_at_take = 0;
    for (struct cell_box *box; spares->count < wanted && (box = cell_box_order(pool->supervisor));)
        spares->items[spares->count++] = made_ahead(box, state);
}

void pool_tend(struct pool *pool)
{
    const struct settings *settings = &pool->supervisor->sandbox->settings;
    size_t wanted = settings->kernel ? 0 : (size_t)settings->prewarm;
    cell_box_close(pool->spent);
    pool->spent = NULL;
    pool->tend_at = NEVER;
    for (struct cell_box *box; pool->prewarmed.count < wanted && (box = order_runner(pool, false));)
        pool->prewarmed.items[pool->prewarmed.count++] = box;
}

void pool_tend_kernel(struct pool *pool, struct kernel *kernel)
{
    if (!kernel->box && !kernel->is_out)
        kernel->box = order_runner(pool, true);
}

void pool_close(struct pool *pool)
{
    cell_box_close(pool->spent);
    close_all(&pool->spares);
    close_all(&pool->prewarmed);
    fd_drop(&pool->host_mounts.table);
}
