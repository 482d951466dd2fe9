#include "sandbox/cell_box.h"

#include <sys/param.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/procs.h"
#include "base/units.h"
#include "sandbox/lasting_box.h"
#include "sandbox/order.h"
#include "warm/runner_cache.h"

/* Ours does not block. Of theirs, only the supervisor's does not. */
static int connect_ends(int index, int *ours, int *theirs)
{
    int ends[2], mine = index == BOX_STDIN;
    int type = index == BOX_CHANNEL ? SOCK_SEQPACKET : SOCK_STREAM | SOCK_NONBLOCK;
    if (index <= BOX_STDERR ? pipe2(ends, O_CLOEXEC) < 0
                            : socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    *ours = ends[mine];
    *theirs = ends[!mine];
    return index == BOX_CONTROL ? 0 : fcntl(*ours, F_SETFL, O_NONBLOCK);
}

/* All that the program writes comes as its stdout. */
static int share_terminal(int index, const int *terminal, int *ours, int *theirs)
{
    *theirs = fcntl(terminal[1], F_DUPFD_CLOEXEC, 3);
    return *theirs < 0 || index == BOX_STDERR ? MIN(*theirs, 0)
                                              : MIN(*ours = fcntl(terminal[0], F_DUPFD_CLOEXEC, 3), 0);
}

struct cell_box *cell_box_order(struct supervisor *supervisor, struct box_order order, const int *terminal)
{
    struct cell_box *box = xcalloc(1, sizeof *box);
    int theirs[BOX_FDS], result = 0;
    for (int i = 0; i < BOX_FDS; i++) {
        box->fds[i] = theirs[i] = -1;
        if (result == 0)
            result = terminal && i <= BOX_STDERR ? share_terminal(i, terminal, &box->fds[i], &theirs[i])
                                                 : connect_ends(i, &box->fds[i], &theirs[i]);
    }
    box->image = &supervisor->sandbox->image;
    box->has_program = order.template && order.kind != BOX_TEMPLATE;
    box->template = box->has_program ? order.template : 0;
    memcpy(box->reader.token, NO_CELL, sizeof NO_CELL);
    box->answers = (struct line_reader){.fd = box->fds[BOX_CONTROL], .limit = 4 * MIB};
    result = result < 0 ? fail("make a box's pipes: %m") : supervisor_order_box(supervisor, theirs, order);
    for (int i = 0; i < BOX_FDS; i++)
        fd_drop(&theirs[i]);
    if (result == 0)
        return box;
    cell_box_close(box);
    return NULL;
}

static int start_runner(struct cell_box *box, const struct language *language, struct order order)
{
    order.argv = language->command;
    order.variable = language->variable;
    order.keeps_channel = true;
    if (order_send(box->fds[BOX_CHANNEL], order) < 0)
        return -1;
    language->greet(&box->frames, runner_cache_get(box->image));
    frame_flush(&box->frames, box->fds[BOX_CHANNEL]);
    box->has_program = true;
    return 0;
}

int cell_box_start_runner(struct cell_box *box, const struct language *language)
{
    return start_runner(box, language, (struct order){0});
}

void cell_box_send(struct cell_box *box, enum frame_kind kind, struct buf *fields, struct buf *last)
{
    frame_queue(&box->frames, kind, fields, last);
    frame_flush(&box->frames, box->fds[BOX_CHANNEL]);
}

int cell_box_next_frame(struct cell_box *box, struct field *fields)
{
    enum {
        PACKETS_AT_ONCE = 64
    };
    static char packet[PACKET_MAX + 1];
    int kind = 0, *channel = &box->fds[BOX_CHANNEL];
    ssize_t len = -1;
    for (int i = 0; i < PACKETS_AT_ONCE && !kind && (len = recv(*channel, packet, sizeof packet, 0)) > 0; i++)
        kind = frame_take(&box->reader, packet, (size_t)len);
    if (len == 0)
        fd_drop(channel);
    *fields = frame_fields(&box->reader);
    return kind;
}

int cell_box_give_program(struct cell_box *box, struct request *request)
{
    const struct language *language = request->language;
    struct order order = {.workdir = request->cwd,
                          .variables = request->variables.items,
                          .has_terminal = request->terminal.ws_col};
    if (language && language->greet)
        return start_runner(box, language, order);
    scoped_buf script = buf_take(&request->line.code);
    scoped_fd channel = fd_take(&box->fds[BOX_CHANNEL]);
    box->has_program = true;
    order.argv = language ? language->command : request->argv.items;
    order.script = language ? &script : NULL;
    return order_send(channel, order);
}

enum box_news cell_box_read(struct cell_box *box, struct json **verdict)
{
    char *line;
    size_t len;
    enum line_status status;
    line_fill(&box->answers);
    while ((status = line_next(&box->answers, &line, &len)) == LINE_READY) {
        struct json *answer = json_parse(line, len);
        int64_t init = json_get_count(answer, "ready");
        if (init >= 0) {
            box->init = (pid_t)init;
            box->pid_in_box = (pid_t)json_get_count(answer, "pid");
        } else if (json_get(answer, "due")) {
            box->is_due = true;
        } else if (json_get(answer, "measured")) {
            box->is_measuring = false;
        } else {
            return (*verdict = answer) ? BOX_VERDICT : BOX_LOST;
        }
        json_free(answer);
        line_fill(&box->answers); /* the end may be right behind it */
    }
    return status == LINE_NONE ? BOX_NO_NEWS : BOX_LOST;
}

int cell_box_open_program(pid_t init)
{
    pid_t program = proc_first_child(init);
    scoped_procs procs = program ? (struct procs){0} : procs_from(init);
    scoped_str path = xasprintf("/proc/%d", procs.count > 1 ? procs.items[1].thread : program);
    return open(path, O_PATH | O_CLOEXEC);
}

void cell_box_close(struct cell_box *box)
{
    if (!box)
        return;
    if (box->lasting)
        lasting_box_release(box->lasting, box);
    for (int i = BOX_FDS - 1; i >= 0; i--)
        fd_drop(&box->fds[i]);
    buf_free(&box->answers.pending);
    frame_writer_free(&box->frames);
    buf_free(&box->reader.fields);
    free(box->upkeep.sources);
    own_dirs_free(box->dirs);
    free(box);
}
