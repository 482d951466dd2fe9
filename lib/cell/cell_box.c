#include "cell/cell_box.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/units.h"
#include "rootfs/volume_guard.h"
#include "runner/runners.h"

_Static_assert((int)SPAWN_CHANNEL == (int)RUNNER_FD, "a runner finds its channel where the spawner puts it");
#define CHANNEL_WORD "3"
#define CHANNEL_PATH "/dev/fd/3"

/* Ours does not block; theirs does. */
static int connect_ends(int index, int *ours, int *theirs)
{
    int ends[2], mine = index == SPAWN_STDIN;
    if (index <= SPAWN_STDERR
            ? pipe2(ends, O_CLOEXEC) < 0
            : socketpair(AF_UNIX, (index == SPAWN_CHANNEL ? SOCK_SEQPACKET : SOCK_STREAM) | SOCK_CLOEXEC, 0,
                         ends) < 0)
        return -1;
    *ours = ends[mine];
    *theirs = ends[!mine];
    return fcntl(*ours, F_SETFL, O_NONBLOCK);
}

static int write_script(const struct json *code)
{
    scoped_fd file = memfd_create("cell", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return file < 0 || write_all(file, code->text, code->len) < 0 ||
                   fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0
               ? -1
               : fd_take(&file);
}

/* `program` is kern-exec's arguments. With a `script`, that is what it finds in the channel's place. */
static struct cell_box *start(struct sandbox *sandbox, const struct strv *program, const struct json *script)
{
    struct cell_box *box = xcalloc(1, sizeof *box);
    int theirs[SPAWN_FDS], result = 0;
    for (int i = 0; i < SPAWN_FDS; i++) {
        box->fds[i] = theirs[i] = -1;
        if (result >= 0)
            result = i == SPAWN_CHANNEL && script ? (theirs[i] = write_script(script))
                                                  : connect_ends(i, &box->fds[i], &theirs[i]);
    }
    box->verdicts = (struct line_reader){.fd = box->fds[SPAWN_CONTROL], .limit = 4 * MIB};
    scoped_strv chain = {0};
    strv_extend(&chain, sandbox->chain.items);
    strv_extend(&chain, program->items);
    sandbox_mend(sandbox);
    result = result < 0 ? fail("make a box's pipes: %m") : spawner_run(&sandbox->spawner, &chain, theirs);
    for (int i = 0; i < SPAWN_FDS; i++)
        fd_drop(&theirs[i]);
    if (result == 0)
        return box;
    cell_box_close(box);
    return NULL;
}

static struct cell_box *start_runner(struct sandbox *sandbox, const char *language, bool kernel,
                                     const struct strv *preload)
{
    scoped_strv program = {0};
    scoped_strv runner = {0};
    scoped_buf greeting = {0};
    runner_program(language, &runner);
    if (str_is(language, "python"))
        strv_extend(&program, (char *[]){"--env", RUNNER_VARIABLE, NULL});
    strv_extend(&program, (char *[]){"--keep-fd", CHANNEL_WORD, "--", NULL});
    strv_extend(&program, runner.items);
    struct cell_box *box = start(sandbox, &program, NULL);
    if (!box)
        return NULL;
    box->kernel = kernel;
    runner_greeting(language, kernel, preload, &greeting);
    frame_queue(&box->frames, FRAME_GREETING, &greeting);
    frame_flush(&box->frames, box->fds[SPAWN_CHANNEL]);
    return box;
}

struct cell_box *cell_box_for(struct sandbox *sandbox, const struct request *request)
{
    scoped_strv program = {0};
    const char *language = request->language;
    if (str_is(language, "python") || str_is(language, "node"))
        return start_runner(sandbox, language, false, &(struct strv){0});
    if (language)
        strv_extend(&program,
                    (char *[]){"--keep-fd", CHANNEL_WORD, "--", (char *)language, CHANNEL_PATH, NULL});
    else
        strv_add(&program, "--");
    strv_extend(&program, request->argv.items);
    struct cell_box *box = start(sandbox, &program, request->code);
    if (box)
        fd_drop(&box->fds[SPAWN_CHANNEL]);
    return box;
}

struct cell_box *cell_box_waiting(struct sandbox *sandbox, bool kernel)
{
    uint64_t guard_state = volume_guard_state(&sandbox->mounts);
    struct cell_box *box = start_runner(sandbox, "python", kernel, &sandbox->preload);
    if (box)
        box->guard_state = guard_state;
    if (box && kernel)
        fd_drop(&box->fds[SPAWN_STDIN]);
    return box;
}

bool cell_box_ended(const struct cell_box *box)
{
    return box->verdicts.start < box->verdicts.pending.len || wait_readable(box->fds[SPAWN_CONTROL], 0) != 0;
}

struct json *cell_box_last_verdict(struct cell_box *box)
{
    char *line;
    size_t len;
    enum line_status status;
    while ((status = line_next(&box->verdicts, &line, &len)) == LINE_NONE) {
        wait_readable(box->verdicts.fd, INT64_MAX);
        line_fill(&box->verdicts);
    }
    return status == LINE_READY ? json_parse(line, len) : NULL;
}

void cell_box_close(struct cell_box *box)
{
    if (!box)
        return;
    for (int i = SPAWN_FDS - 1; i >= 0; i--)
        fd_drop(&box->fds[i]);
    buf_free(&box->verdicts.pending);
    buf_free(&box->frames.packets);
    free(box);
}
