#include "sandbox/supervisor.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/packet.h"
#include "base/spawn.h"

static void tell(const struct supervisor *supervisor, enum supervisor_word word)
{
    struct supervisor_message message = {.word = word};
    packet_send(supervisor->socket, &(struct packet){.head = &message, sizeof message});
}

int supervisor_start(struct supervisor *supervisor)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail("start the supervisor: %m");
    scoped_fd ours = ends[0];
    scoped_fd theirs = ends[1];
    const struct session *session = &supervisor->sandbox->session;
    /* In a session of its own, as a terminal's Ctrl-C is for kern-cell to act on. */
    supervisor->pid =
        spawn(&(struct spawn){NO_STDIO,
                              {theirs, session->lock, supervisor->lifeline, supervisor->sandbox->scratch},
                              "kern-supervisor",
                              .own_session = true});
    if (supervisor->pid < 0)
        return fail("start the supervisor: %m");
    if (supervisor->pid == 0)
        supervisor_main(supervisor->sandbox, theirs, supervisor->lifeline);
    supervisor->socket = fd_take(&ours);
    supervisor->variables_known = supervisor->sandbox->entry_variables.count;
    supervisor->guards_known = supervisor->sandbox->oversight.version;
    if (supervisor->can_resume)
        tell(supervisor, HOLD_SESSION);
    return 0;
}

void supervisor_allow_resume(struct supervisor *supervisor)
{
    if (!supervisor->can_resume)
        tell(supervisor, HOLD_SESSION);
    supervisor->can_resume = true;
}

static void await_end(struct supervisor *supervisor)
{
    fd_drop(&supervisor->socket);
    if (supervisor->pid > 0)
        waitpid(supervisor->pid, NULL, 0);
    supervisor->pid = 0;
}

static int send_variables(struct supervisor *supervisor)
{
    const struct strv *variables = &supervisor->sandbox->entry_variables;
    struct supervisor_message message = {.word = ADD_VARIABLE};
    for (; supervisor->variables_known < variables->count; supervisor->variables_known++) {
        char *text = variables->items[supervisor->variables_known];
        if (packet_send(supervisor->socket,
                        &(struct packet){&message, sizeof message, text, strlen(text), .fd_count = 0}) < 0)
            return -1;
    }
    return 0;
}

static int send_guards(struct supervisor *supervisor)
{
    const struct sandbox *sandbox = supervisor->sandbox;
    if (supervisor->guards_known == sandbox->oversight.version)
        return 0;
    scoped_buf packed = {0};
    for (size_t i = 0; i < sandbox->mounts.count; i++)
        guards_pack(&sandbox->mounts.items[i].guards, &packed);
    scoped_fd file = memory_file(&packed);
    struct supervisor_message message = {.word = TAKE_GUARDS};
    if (file < 0 ||
        packet_send(supervisor->socket,
                    &(struct packet){.head = &message, sizeof message, .fds = {file}, .fd_count = 1}) < 0)
        return -1;
    supervisor->guards_known = sandbox->oversight.version;
    return 0;
}

int supervisor_order_box(struct supervisor *supervisor, const int fds[BOX_FDS], struct box_order order)
{
    char *location = supervisor->sandbox->location;
    struct supervisor_message message = {MAKE_BOX, order};
    struct packet packet = {&message, sizeof message, location, strlen(location), .fd_count = BOX_FDS};
    memcpy(packet.fds, fds, BOX_FDS * sizeof *fds);
    if (send_variables(supervisor) == 0 && send_guards(supervisor) == 0 &&
        packet_send(supervisor->socket, &packet) == 0)
        return 0;
    if (errno != EPIPE && errno != ECONNRESET && errno != EBADF)
        return fail("start a box: %m");
    /* Somebody has killed it. */
    await_end(supervisor);
    if (supervisor_start(supervisor) < 0)
        return -1;
    return packet_send(supervisor->socket, &packet) < 0 ? fail("start a box: %m") : 0;
}

void supervisor_stop(struct supervisor *supervisor)
{
    tell(supervisor, LEAVE_SESSION);
    await_end(supervisor);
}
