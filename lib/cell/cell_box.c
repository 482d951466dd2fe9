#include "cell/cell_box.h"

#include <sys/socket.h>

#include "base/fd.h"
#include "base/units.h"
#include "cell/order.h"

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

static struct cell_box *order_box(struct supervisor *supervisor, bool has_no_program)
{
    struct cell_box *box = xcalloc(1, sizeof *box);
    int theirs[BOX_FDS], result = 0;
    for (int i = 0; i < BOX_FDS; i++) {
        box->fds[i] = theirs[i] = -1;
        if (result == 0)
            result = connect_ends(i, &box->fds[i], &theirs[i]);
    }
    box->answers = (struct line_reader){.fd = box->fds[BOX_CONTROL], .limit = 4 * MIB};
    result = result < 0 ? fail("make a box's pipes: %m")
                        : supervisor_order_box(supervisor, theirs, has_no_program);
    for (int i = 0; i < BOX_FDS; i++)
        fd_drop(&theirs[i]);
    if (result == 0)
        return box;
    cell_box_close(box);
    return NULL;
}

struct cell_box *cell_box_order(struct supervisor *supervisor)
{
    return order_box(supervisor, true);
}

static int start_runner(struct cell_box *box, const struct language *language, const struct strv *preload)
{
    struct buf greeting = {0};
    if (order_send(box->fds[BOX_CHANNEL],
                   (struct order){language->command, language->variable, .keeps_channel = true}) < 0)
        return -1;
    language_greeting(language, box->is_kernel, preload, &greeting);
    frame_queue(&box->frames, FRAME_GREETING, &greeting, NULL);
    frame_flush(&box->frames, box->fds[BOX_CHANNEL]);
    box->has_program = true;
    return 0;
}

struct cell_box *cell_box_order_runner(struct supervisor *supervisor, bool is_kernel,
                                       const struct strv *preload)
{
    struct cell_box *box = order_box(supervisor, false);
    if (!box)
        return NULL;
    if ((box->is_kernel = is_kernel))
        fd_drop(&box->fds[BOX_STDIN]);
    if (start_runner(box, languages, preload) == 0)
        return box;
    cell_box_close(box);
    return NULL;
}

int cell_box_give_program(struct cell_box *box, struct request *request)
{
    const struct language *language = request->language;
    if (language && language->greet)
        return start_runner(box, language, NULL);
    scoped_buf script = buf_take(&request->line.code);
    scoped_fd channel = fd_take(&box->fds[BOX_CHANNEL]);
    box->has_program = true;
    return order_send(channel, language ? (struct order){language->command, .script = &script}
                                        : (struct order){.argv = request->argv.items});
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
        if (init >= 0)
            box->init = (pid_t)init;
        else if (json_get(answer, "due"))
            box->is_due = true;
        else
            return (*verdict = answer) ? BOX_VERDICT : BOX_LOST;
        json_free(answer);
        line_fill(&box->answers); /* the end may be right behind it */
    }
    return status == LINE_NONE ? BOX_NO_NEWS : BOX_LOST;
}

void cell_box_close(struct cell_box *box)
{
    if (!box)
        return;
    for (int i = BOX_FDS - 1; i >= 0; i--)
        fd_drop(&box->fds[i]);
    buf_free(&box->answers.pending);
    frame_writer_free(&box->frames);
    free(box);
}
