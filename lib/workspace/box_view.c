/* A child joins the box's mount and user namespaces, which cannot be undone, and leaves its error in memory
 * that it shares with its parent. It stays out of the box's PID namespace, so the box cannot see it or its
 * fds. */
#include "workspace/box_view.h"

#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "base/json.h"
#include "base/lines.h"
#include "base/path.h"
#include "base/privileges.h"
#include "base/spawn.h"
#include "base/units.h"
#include "workspace/own_proc.h"

static int ask_for_view(const char *socket_path)
{
    static const char request[] = "{\"view\":true}\n";
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(socket_path) >= sizeof address.sun_path)
        return fail("the path of its socket is too long");
    memcpy(address.sun_path, socket_path, strlen(socket_path));
    scoped_fd cell = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (cell < 0 || connect(cell, (struct sockaddr *)&address, sizeof address) < 0 ||
        send(cell, request, strlen(request), MSG_NOSIGNAL) < 0)
        return fail("connect to %s: %m; see that the sandbox is still open", socket_path);
    return fd_take(&cell);
}

static struct json *next_event(struct line_reader *reader)
{
    char *line;
    size_t len;
    return line_await(reader, &line, &len) ? json_parse(line, len)
                                           : fail_null("kern-cell has hung up; open the sandbox again");
}

static struct json *await_view(int cell)
{
    struct line_reader reader = {.fd = cell, .limit = MIB};
    struct json *event;
    while ((event = next_event(&reader)) &&
           !str_in(json_get_text(event, "event") ?: "", LIST("view", "error", "verdict")))
        json_free(event);
    buf_free(&reader.pending);
    if (!event || str_is(json_get_text(event, "event"), "view"))
        return event;
    error_set("%s", json_get_text(json_get(event, "fault") ?: event, "message") ?: "kern-cell gave no view");
    json_free(event);
    return NULL;
}

/* The kernel refuses to join the one that a process is in. */
static int join_user_namespace(int wanted)
{
    struct stat ours, theirs;
    scoped_fd own = own_proc_open("ns/user", O_RDONLY);
    if (own < 0 || fstat(own, &ours) < 0 || fstat(wanted, &theirs) < 0)
        return -1;
    return same_file(&ours, &theirs) ? 0 : setns(wanted, CLONE_NEWUSER);
}

static int join_namespaces(const char *mounts_path, const char *user_path)
{
    scoped_fd mounts = open(mounts_path, O_RDONLY | O_CLOEXEC);
    scoped_fd user = mounts < 0 ? -1 : open(user_path, O_RDONLY | O_CLOEXEC);
    /* Joining a mount namespace takes the capabilities of its owner. */
    scoped_fd owner = user < 0 ? -1 : ioctl(mounts, NS_GET_USERNS);
    if (owner < 0 || own_proc_hold() < 0 || join_user_namespace(owner) < 0 ||
        setns(mounts, CLONE_NEWNS) < 0 || join_user_namespace(user) < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        return fail("join its namespaces: %m");
    return privileges_drop(0);
}

static int enter(const char *socket_path, struct workspace *view)
{
    /* kern-cell keeps the namespaces at those paths for as long as the connection lasts. */
    scoped_fd cell = ask_for_view(socket_path);
    scoped_json event = cell < 0 ? NULL : await_view(cell);
    if (!event)
        return -1;
    const char *mounts = json_get_text(event, "mounts"), *user = json_get_text(event, "user"),
               *workspace = json_get_text(event, "workspace");
    if (!mounts || !user || !workspace)
        return fail("kern-cell's answer is incomplete; use the same kern for both");
    if (join_namespaces(mounts, user) < 0)
        return -1;
    view->path = xstrdup("/");
    view->root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    return view->root < 0 || !(view->in_box = path_resolve(view->root, workspace))
               ? fail("find %s: %m", workspace)
               : 0;
}

static int enter_and_act(const char *socket_path, int (*act)(const struct workspace *, const void *),
                         const void *context)
{
    scoped_workspace view = {.root = -1};
    /* This has no errno, or a socket that is gone would pass for a missing file. */
    return enter(socket_path, &view) < 0 ? fail("reach the sandbox: %s", last_error()) : act(&view, context);
}

int box_view_run(const char *socket_path, int kept_fd,
                 int (*act)(const struct workspace *view, const void *context), const void *context)
{
    struct error *error =
        mmap(NULL, sizeof *error, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (error == MAP_FAILED)
        return fail("map memory: %m");
    int status = -1;
    pid_t child = spawn(&(struct spawn){{0, 1, 2}, {kept_fd}, .death_signal = SIGKILL});
    if (child == 0) {
        signal(SIGPIPE, SIG_IGN); /* a reader that has gone is then an error like any other */
        int result = enter_and_act(socket_path, act, context);
        *error = *error_recorded();
        _exit(result < 0);
    }
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        error_set("start a process for the sandbox's files: %m");
    else if (status && *error->text)
        error_record(error);
    else if (status)
        error_set("the process for the sandbox's files ended early; try again");
    munmap(error, sizeof *error);
    return status ? -1 : 0;
}
