/* The first half of an exchange: getting a box, and giving it the request. */
#include <stdio.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "cell/exchange.h"
#include "spec/guard_words.h"

/* Output waits this long at first, so that a brief cell's whole answer wakes the caller once. A timer that
 * is due before the next tick would cost more than it saves. */
#define QUIET (5 * MS)

/* A box that takes longer to build is stuck. A forked one is replaced, and any other's deadline starts all
 * the same. */
#define BUILDING_MAX (5 * SECOND)
#define NO_DEADLINE (1000000000 * SECOND)

/* In the directory where the cell starts, if that is in the workspace. */
static struct cell_file make_file(const struct request *request, const struct buf *code,
                                  const struct volume *workspace)
{
    const char *const *wanted = request->language->own_files;
    if (!request->cwd)
        return cell_file_make(workspace, code, wanted);
    const char *below = *request->cwd == '/' ? path_below(request->cwd, workspace->target) : request->cwd;
    scoped_fd dir = below ? volume_open_path(workspace, "", O_PATH) : -1;
    scoped_fd start = dir < 0 ? -1 : open_resolved(dir, below, O_PATH | O_DIRECTORY);
    return cell_file_make(&(struct volume){.view = start}, code, wanted);
}

/* Takes over the code. */
static void send_cell(struct exchange *exchange, struct buf *code)
{
    struct cell_box *box = exchange->box;
    char *token = exchange->claims.reader.token, side[16];
    struct buf fields = {0};
    const struct language *language = exchange->request.language;
    const struct volumes *mounts =
        box->dirs ? &box->dirs->mounts : &exchange->pool->supervisor->sandbox->mounts;
    exchange->file = make_file(&exchange->request, code, &mounts->items[0]);
    scoped_str name = xasprintf("%s%s", exchange->file.stem, language->extension);
    snprintf(token, TOKEN_LEN + 1, "%016llx", (unsigned long long)now() * 0x9e3779b97f4a7c15ULL);
    snprintf(side, sizeof side, "%d", exchange->transcript ? MODEL_IMAGE_SIDE : 0);
    field_add_text(&fields, token);
    field_add_text(&fields, side);
    field_add_text(&fields, name);
    scoped_str tools = exchange->request.tools ? json_line(exchange->request.tools) : NULL;
    field_add_text(&fields, tools ?: "");
    cell_box_send(box, FRAME_CELL, &fields, code);
}

/* For an interpreter's first cell. */
static void send_preamble(struct exchange *exchange, bool is_kernel)
{
    struct cell_box *box = exchange->box;
    const struct settings *settings = &exchange->peer->settings;
    struct template *template = templates_find(&exchange->pool->templates, box->template);
    struct buf names = {0};
    if (template)
        template->has_served = true;
    if (box->lasting)
        lasting_box_make_place(box->lasting, box);
    if ((box->is_kernel = is_kernel))
        cell_box_send(box, FRAME_KERNEL, &(struct buf){0}, NULL);
    if (template_has_preloads(template, settings))
        return;
    for (size_t i = 0; i < settings->preload.count; i++)
        field_add_text(&names, settings->preload.items[i]);
    cell_box_send(box, FRAME_PRELOAD, &names, NULL);
}

static void take_between(struct exchange *exchange, int stream, struct capture *between)
{
    capture_note_cut(&exchange->streams[stream - BOX_STDOUT], between, &exchange->events);
    if (between->held.len)
        exchange_take_output(exchange, stream, between->held.data, between->held.len);
    buf_free(&between->held);
    *between = (struct capture){0};
}

/* A kernel's init has the kernel's usual time, and leaves the cell all of its own. */
static void start_clock(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    int64_t usual = exchange->peer->settings.timeout;
    exchange->timeout = exchange->is_in_init ? usual : request->timeout ?: request->is_background ? NO_DEADLINE : usual;
    exchange->unannounced = clock_read(CLOCK_REALTIME);
}

void exchange_run_after_init(struct exchange *exchange)
{
    exchange->is_in_init = false;
    claims_free(&exchange->claims);
    tool_calls_free(&exchange->tool_calls);
    exchange->claims = (struct claims){0};
    exchange->tool_calls = (struct tool_calls){.offered = exchange->request.tools};
    cell_file_remove(&exchange->file);
    start_clock(exchange);
    exchange_command(exchange, "");
    send_cell(exchange, &exchange->request.line.code);
    exchange_check_frames(exchange);
}

void exchange_run(struct exchange *exchange)
{
    struct cell_box *box = exchange->box;
    const struct settings *settings = &exchange->peer->settings;
    struct kernel *kernel = exchange_kernel(exchange);
    const struct language *language = exchange->request.language;
    bool was_plain = !box->has_program, is_new = !box->is_kernel;
    exchange->phase = EXCHANGE_RUNNING;
    exchange->is_forked = box->template;
    if (box->dirs && exchange->tracker)
        exchange->tracker = exchange->own_tracker = tracker_new(box->dirs->mounts.items[0].source);
    exchange->mark = exchange->tracker ? tracker_begin(exchange->tracker) : NULL;
    const char *init = kernel && is_new ? kernel->init_code : NULL;
    exchange->is_in_init = init;
    start_clock(exchange);
    if (kernel && is_new && !box->lasting && pool_forward_ports(kernel, box->init) < 0)
        strv_add(&exchange->pool->supervisor->sandbox->warnings, last_error());
    /* A running kernel's supervisor hears of a brief cell only when it is over, and so is woken once. */
    if (is_new || exchange->timeout < QUIET || disk_cap_is_small(settings->disk))
        exchange_command(exchange, "");
    if (was_plain && cell_box_give_program(box, &exchange->request) < 0) {
        exchange_refuse(exchange, FAULT_STARTUP_FAILED, NULL, last_error());
        return;
    }
    exchange_feed(exchange);
    if (is_new && language && language->can_wait)
        send_preamble(exchange, kernel);
    scoped_buf init_code = {0};
    if (init)
        buf_add(&init_code, init, strlen(init));
    if (language && language->greet && box->fds[BOX_CHANNEL] >= 0)
        send_cell(exchange, init ? &init_code : &exchange->request.line.code);
    exchange->streams[0] = capture_new("stdout", settings->max_output);
    exchange->streams[1] = capture_new("stderr", settings->max_output);
    exchange->streams[0].is_live = exchange->streams[1].is_live = exchange->request.is_live;
    for (int i = 0; kernel && i < (int)COUNT(exchange->streams); i++)
        take_between(exchange, BOX_STDOUT + i, &kernel->between[i]);
    exchange->wait_until = exchange->request.is_live ? 0 : now() + QUIET;
    exchange_check_frames(exchange);
    exchange_announce(exchange);
    if (is_new && !box->lasting && (was_plain || box->template))
        pool_look_ahead(exchange->pool, box->template);
}

/* For a box that is built. Under a small disk cap, the volumes are measured first. */
void exchange_begin(struct exchange *exchange)
{
    if (!disk_cap_is_small(exchange->peer->settings.disk)) {
        exchange_run(exchange);
        return;
    }
    exchange->phase = EXCHANGE_MEASURING;
    exchange->box->is_measuring = true;
    exchange->wait_until = NEVER;
    exchange_command(exchange, "measure\n");
}

static struct box_wish wish_of(const struct exchange *exchange, struct own_dirs *dirs)
{
    return (struct box_wish){&exchange->request, exchange_kernel(exchange), dirs, NULL};
}

static void use_box(struct exchange *exchange, struct cell_box *box, const char *why_slow)
{
    exchange->phase = EXCHANGE_BUILDING;
    exchange->box = box;
    exchange->wait_until = now() + BUILDING_MAX;
    free(exchange->why_slow);
    exchange->why_slow = why_slow ? xstrdup(why_slow) : NULL;
    if (!box)
        exchange_refuse(exchange, FAULT_STARTUP_FAILED, NULL, last_error());
    else if (box->init || (box->lasting && !box->template)) /* a call has nothing to build */
        exchange_begin(exchange);
}

bool exchange_awaits_template(struct exchange *exchange)
{
    struct box_wish wish = wish_of(exchange, exchange->peer->dirs);
    return pool_is_warming(exchange->pool, &wish);
}

void exchange_start(struct exchange *exchange)
{
    struct box_wish wish = wish_of(exchange, exchange->peer->dirs);
    exchange->peer->dirs = NULL;
    exchange_leave_queue(exchange);
    const struct request *request = &exchange->request;
    exchange->guard_topics =
        guard_topics_for(request->language ? (char *[]){request->line.code.data, NULL} : request->argv.items);
    /* What appears in a volume during a call counts as the sandbox's. A server or a shell may run for hours,
     * and what the user adds meanwhile must be guarded. */
    exchange->overseen_until = request->is_live ? now() + exchange->peer->settings.timeout : NEVER;
    struct oversight *oversight = &exchange->pool->supervisor->sandbox->oversight;
    bool is_ready = overseen_call_begin(&exchange->overseen, oversight) == 0;
    if (request->is_background)
        overseen_call_end(&exchange->overseen, NULL);
    if (!is_ready)
        own_dirs_free(wish.dirs);
    struct cell_box *box = is_ready ? pool_take(exchange->pool, &wish) : NULL;
    use_box(exchange, box, wish.why_slow);
}

/* For a box that has not started, and has had none of the request. With `why_slow`, the next is not forked.
 */
void exchange_replace_box(struct exchange *exchange, const char *why_slow)
{
    struct box_wish wish = wish_of(exchange, exchange->box->dirs);
    exchange->box->dirs = NULL;
    exchange->boxes_lost++;
    cell_box_close(exchange->box);
    struct cell_box *box = pool_take_new(exchange->pool, &wish, !why_slow);
    use_box(exchange, box, why_slow ?: wish.why_slow);
}
