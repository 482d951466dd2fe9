#include "sandbox/pool.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "rootfs/rootfs.h"
#include "rootfs/volume_guard.h"

/* Booting an interpreter takes every core of a small machine. The caller gets to read its answer first. */
#define TEND_AFTER MS
/* Calls that follow each other more closely do not leave the time to build a box between them. */
#define BACK_TO_BACK (4 * MS)

enum {
    FORKED_AHEAD_MAX = 4
};

struct pool pool_new(struct supervisor *supervisor)
{
    return (struct pool){supervisor, .templates.supervisor = supervisor,
                         .lasting = lasting_box_new(supervisor), .host_mounts = mount_watch_new()};
}

static struct sandbox *sandbox_of(const struct pool *pool)
{
    return pool->supervisor->sandbox;
}

/* Nobody has asked for a waiting box, so it must be in every way what a new one would be. It guards the .git
 * and the credentials that its volumes had when it was built. */
static uint64_t state_of(struct pool *pool)
{
    struct sandbox *sandbox = sandbox_of(pool);
    uint64_t root = stir_mounts(rootfs_state(&sandbox->settings, &sandbox->image), &pool->host_mounts);
    return volume_guard_state(&sandbox->mounts, sandbox->settings.workdir, root);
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

/* Takes over `dirs`. */
static struct cell_box *order(struct pool *pool, uint32_t template, bool has_no_program,
                              struct own_dirs *dirs)
{
    const struct sandbox *sandbox = sandbox_of(pool);
    if (!sandbox->settings.workspace_per_call)
        sandbox_mend(sandbox);
    else if (!dirs && !(dirs = own_dirs_new(sandbox)))
        return NULL;
    struct cell_box *box = cell_box_order(pool->supervisor,
                                          (struct box_order){template ? BOX_FORKED : BOX_PLAIN, template,
                                                             dirs ? dirs->number : 0, has_no_program},
                                          NULL);
    if (!box) {
        own_dirs_free(dirs);
        return NULL;
    }
    box->dirs = dirs;
    upkeep_begin(&box->upkeep, &sandbox->oversight);
    return box;
}

/* What a waiting box has. */
struct kind {
    uint32_t template;
    bool has_program;
};

static bool is_of(const struct cell_box *box, struct kind kind)
{
    return box->template == kind.template && box->has_program == kind.has_program;
}

static size_t count_waiting(const struct pool *pool, struct kind kind)
{
    size_t count = 0;
    for (size_t i = 0; i < pool->waiting_count; i++)
        count += is_of(pool->waiting[i], kind);
    return count;
}

static struct cell_box *remove_waiting(struct pool *pool, size_t index)
{
    struct cell_box *box = pool->waiting[index];
    memmove(pool->waiting + index, pool->waiting + index + 1,
            (--pool->waiting_count - index) * sizeof(struct cell_box *));
    return box;
}

static void tell_to_wait(struct cell_box *box, const struct strv *preload)
{
    struct buf names = {0};
    for (size_t i = 0; box->is_preloading && i < preload->count; i++)
        field_add_text(&names, preload->items[i]);
    cell_box_send(box, FRAME_WAIT, &names, NULL);
}

/* Orders boxes until so many of that kind wait. With `has_time`, their interpreters get ready for a cell. */
static void fill(struct pool *pool, struct kind kind, size_t wanted, bool has_time)
{
    const struct settings *settings = &sandbox_of(pool)->settings;
    size_t count = count_waiting(pool, kind);
    /* A waiting process would show in a lasting box, and could be killed or traced there. */
    if (count >= wanted || settings->persist)
        return;
    if (!settings->workspace_per_call)
        sandbox_mend(sandbox_of(pool));
    if (!pool->state_at_take && oversight_look(&sandbox_of(pool)->oversight) < 0)
        return;
    uint64_t state = pool->state_at_take ?: state_of(pool);
    bool is_cold = kind.has_program && !kind.template;
    bool preloads =
        has_time && !template_has_preloads(templates_find(&pool->templates, kind.template), settings);
    pool->state_at_take = 0;
    for (struct cell_box *box;
         count++ < wanted && (box = order(pool, kind.template, !is_cold && !preloads, NULL));) {
        if (is_cold && cell_box_start_runner(box, languages) < 0) {
            cell_box_close(box);
            return;
        }
        box->was_made_ahead = true;
        box->made_from = state;
        box->is_preloading = preloads;
        if (has_time)
            tell_to_wait(box, &settings->preload);
        *array_push(pool->waiting, pool->waiting_count) = box;
    }
}

enum fitness {
    FIT,
    SPOILED,
    NOT_YET
};

static enum fitness judge(struct pool *pool, struct cell_box *box, uint64_t state)
{
    scoped_json verdict = NULL;
    struct field fields;
    if (box->made_from != state || box->frames.has_failed || cell_box_read(box, &verdict) != BOX_NO_NEWS)
        return SPOILED;
    if (!box->is_preloading)
        return FIT;
    frame_flush(&box->frames, box->fds[BOX_CHANNEL]);
    if (cell_box_next_frame(box, &fields) != FRAME_PREMISES)
        return NOT_YET;
    struct premises premises = premises_read(fields);
    bool holds = premises_hold(&premises, box->dirs ? &box->dirs->mounts : &sandbox_of(pool)->mounts);
    premises_free(&premises);
    return holds ? FIT : SPOILED;
}

static struct cell_box *take_waiting(struct pool *pool, struct kind kind)
{
    if (!count_waiting(pool, kind))
        return NULL;
    uint64_t state = state_of(pool);
    bool is_allowed = are_volumes_allowed(&sandbox_of(pool)->mounts);
    for (size_t i = 0; i < pool->waiting_count;) {
        enum fitness fitness = !is_of(pool->waiting[i], kind) ? NOT_YET
                               : is_allowed                   ? judge(pool, pool->waiting[i], state)
                                                              : SPOILED;
        if (fitness == FIT) {
            pool->state_at_take = state;
            pool->is_outrun = !pool->waiting[i]->init;
            return remove_waiting(pool, i);
        }
        if (fitness == SPOILED)
            cell_box_close(remove_waiting(pool, i));
        else
            i++;
    }
    return NULL;
}

static int keep_up(const struct oversight *oversight, struct cell_box *box)
{
    if (box->lasting || !upkeep_is_needed(&box->upkeep, oversight))
        return 0;
    scoped_fd program = cell_box_open_program(box->init);
    scoped_fd root = openat(program, "root", O_PATH | O_CLOEXEC);
    scoped_fd mounts = openat(program, "ns/mnt", O_RDONLY | O_CLOEXEC);
    /* Its code may have closed it to others. Only new guards are then a reason to end it. */
    return root < 0 && box->upkeep.guards_version == oversight->version
               ? 0
               : upkeep_renew(&box->upkeep, oversight, root, mounts);
}

static struct cell_box *take_kernel(const struct pool *pool, struct kernel *kernel)
{
    struct cell_box *box = kernel ? kernel->box : NULL;
    scoped_json verdict = NULL;
    if (!box)
        return NULL;
    kernel->box = NULL;
    bool is_alive = cell_box_read(box, &verdict) == BOX_NO_NEWS;
    if (is_alive && keep_up(&sandbox_of(pool)->oversight, box) == 0)
        return box;
    const char *why = is_alive ? last_error() : json_get_text(json_get(verdict, "fault"), "message");
    free(kernel->lost_state);
    kernel->lost_state = xasprintf("the kernel ended between cells, so this one ran in a new kernel%s%s",
                                   why ? ": " : "", why ? why : "");
    cell_box_close(box);
    return NULL;
}

/* An interpreter reads its directory, its variables and its terminal as it starts. */
static bool needs_own_start(const struct request *request)
{
    return request->cwd || request->variables.count || request->terminal.ws_col;
}

static bool is_for_python(const struct box_wish *wish)
{
    return wish->request->language && wish->request->language->can_wait && !needs_own_start(wish->request);
}

static void forget_lost_templates(struct pool *pool)
{
    if (pool->losses_known == pool->lasting.losses)
        return;
    pool->losses_known = pool->lasting.losses;
    templates_close(&pool->templates);
    pool->templates = (struct templates){.supervisor = pool->supervisor};
}

static const struct volumes *mounts_for(const struct pool *pool, const struct box_wish *wish)
{
    return wish->dirs ? &wish->dirs->mounts : sandbox_changing_places(sandbox_of(pool));
}

bool pool_is_warming(struct pool *pool, const struct box_wish *wish)
{
    forget_lost_templates(pool);
    return is_for_python(wish) && !(wish->kernel && wish->kernel->box) &&
           templates_prepare(&pool->templates, mounts_for(pool, wish));
}

static uint32_t choose_template(struct pool *pool, struct box_wish *wish)
{
    const struct template *template = templates_choose(&pool->templates, mounts_for(pool, wish),
                                                       &wish->request->line.code, &wish->why_slow);
    return pool->last_template = template ? template->number : 0;
}

static struct cell_box *hand_out(struct cell_box *box, struct kernel *kernel)
{
    if (kernel)
        kernel->is_out = box;
    return box;
}

static struct cell_box *order_for(struct pool *pool, const struct box_wish *wish, uint32_t template)
{
    if (!sandbox_of(pool)->settings.persist)
        return order(pool, template, true, wish->dirs);
    return lasting_box_is_built(&pool->lasting)
               ? lasting_box_call(&pool->lasting, template, wish->request->terminal)
               : fail_null("the sandbox's box has ended");
}

struct cell_box *pool_take(struct pool *pool, struct box_wish *wish)
{
    const struct language *language = wish->request->language;
    if (sandbox_of(pool)->settings.persist && lasting_box_admit(&pool->lasting) < 0)
        return NULL;
    if (language && language->can_wait && needs_own_start(wish->request))
        wish->why_slow = "it has a cwd, an env or a terminal of its own";
    struct cell_box *box = take_kernel(pool, wish->kernel);
    if (box)
        return hand_out(box, wish->kernel);
    uint32_t template = is_for_python(wish) ? choose_template(pool, wish) : 0;
    pool->boxes_taken++;
    pool->state_at_take = 0;
    pool->is_outrun = false;
    if (!wish->dirs && is_for_python(wish))
        box = take_waiting(pool, (struct kind){template, true});
    if (!wish->dirs && !box && !template)
        box = take_waiting(pool, (struct kind){0, false});
    return hand_out(box ?: order_for(pool, wish, template), wish->kernel);
}

struct cell_box *pool_take_new(struct pool *pool, struct box_wish *wish, bool may_fork)
{
    uint32_t template = may_fork && is_for_python(wish) ? choose_template(pool, wish) : 0;
    return hand_out(order_for(pool, wish, template), wish->kernel);
}

int pool_forward_ports(struct kernel *kernel, pid_t init)
{
    if (kernel->init != init)
        ports_pause(&kernel->ports);
    kernel->init = init;
    scoped_fd program = kernel->ports.count && init ? cell_box_open_program(init) : -1;
    scoped_fd network = program < 0 ? -1 : openat(program, "ns/net", O_RDONLY | O_CLOEXEC);
    /* A box that has just ended has a verdict that says why. */
    return network < 0 ? 0 : ports_forward(&kernel->ports, network);
}

void pool_give_back(struct pool *pool, struct cell_box *box, struct kernel *kernel, bool is_running)
{
    if (kernel)
        kernel->is_out = false;
    if (kernel || pool->boxes_taken > 1)
        heap_keep_room();
    if (kernel && is_running) {
        kernel->box = box;
        return;
    }
    cell_box_close(pool->spent);
    pool->spent = box;
    pool->last_verdict = now();
    /* With nothing to boot, the closing can wait for the next box, or a lull. */
    bool boots_another = kernel || box->template || sandbox_of(pool)->settings.prewarm;
    pool->tend_at = now() + (boots_another ? TEND_AFTER : 20 * MS);
}

void pool_order_spare(struct pool *pool)
{
    const struct sandbox *sandbox = sandbox_of(pool);
    if (sandbox->settings.persist)
        lasting_box_order(&pool->lasting);
    else if (rootfs_can_be_shared(&sandbox->settings, &sandbox->image))
        fill(pool, (struct kind){0, false},
             1 + (pool->is_outrun || count_waiting(pool, (struct kind){0, false})), false);
}

void pool_look_ahead(struct pool *pool, uint32_t template)
{
    struct kind kind = {template, true};
    /* A sandbox that has had two requests is likely to get more. */
    if (pool->boxes_taken < 2)
        return;
    if (!template)
        pool_order_spare(pool);
    else if (templates_find(&pool->templates, template) &&
             (pool->is_outrun || now() < pool->last_verdict + BACK_TO_BACK))
        fill(pool, kind, MIN(1 + pool->is_outrun + count_waiting(pool, kind), FORKED_AHEAD_MAX), false);
}

/* Interpreters of a kind that is no longer the one in use. */
static void close_unwanted(struct pool *pool, struct kind in_use, size_t wanted)
{
    for (size_t i = pool->waiting_count; i-- > 0;) {
        const struct cell_box *box = pool->waiting[i];
        struct kind kind = {box->template, box->has_program};
        size_t most = !box->has_program    ? SIZE_MAX
                      : is_of(box, in_use) ? MAX(wanted, box->template ? FORKED_AHEAD_MAX : 0)
                                           : templates_find(&pool->templates, box->template) != NULL;
        if (count_waiting(pool, kind) > most)
            cell_box_close(remove_waiting(pool, i));
    }
}

void pool_tend(struct pool *pool, size_t kernels)
{
    const struct sandbox *sandbox = sandbox_of(pool);
    size_t wanted = kernels + (sandbox->settings.kernel ? 0 : (size_t)sandbox->settings.prewarm);
    const char *why_slow;
    cell_box_close(pool->spent);
    pool->spent = NULL;
    pool->tend_at = NEVER;
    pool->state_at_take = 0;
    forget_lost_templates(pool);
    if (sandbox->settings.persist && !lasting_box_is_built(&pool->lasting))
        return;
    if (((wanted || sandbox->settings.preload.count) &&
         templates_prepare(&pool->templates, sandbox_changing_places(sandbox))) ||
        sandbox->settings.persist)
        return;
    const struct template *template = templates_find(&pool->templates, pool->last_template);
    if (!template && wanted)
        template = templates_choose(&pool->templates, &sandbox->mounts, NULL, &why_slow);
    struct kind kind = {template ? template->number : 0, true};
    close_unwanted(pool, kind, wanted);
    fill(pool, kind, wanted, true);
    if (template && pool->boxes_taken > 1 && !sandbox->settings.kernel)
        fill(pool, kind, 1, template_has_preloads(template, &sandbox->settings));
}

void pool_close(struct pool *pool)
{
    cell_box_close(pool->spent);
    while (pool->waiting_count)
        cell_box_close(remove_waiting(pool, pool->waiting_count - 1));
    free(pool->waiting);
    templates_close(&pool->templates);
    lasting_box_close(&pool->lasting);
    fd_drop(&pool->host_mounts.table);
}
