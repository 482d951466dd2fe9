#include "cell/launcher.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/spawn.h"
#include "base/units.h"
#include "cell/serve.h"
#include "named/likeness.h"
#include "named/names.h"
#include "spec/wording.h"

enum {
    /* A sandbox may reach the end of its time just as a client comes. */
    ATTEMPTS = 4
};

bool launcher_prepare(struct settings *settings)
{
    if (settings_has(settings, SETTING(concurrency)))
        return false;
    settings_give(settings, SETTING(concurrency), "none");
    return true;
}

/* Its stderr is a pipe to the launcher. It closes that once it listens, or writes its error there. */
static _Noreturn void be_sandbox(struct sandbox *sandbox)
{
    if (name_claim(sandbox->settings.name) < 0 && errno == EEXIST)
        _exit(0);
    int code = !name_is_held() || sandbox_place(sandbox, NULL) < 0
                   ? -1
                   : serve(sandbox, scanner_new(STDIN_FILENO), &(struct opening){.is_open_line = false});
    struct error error = *error_recorded();
    sandbox_leave(sandbox);
    name_release();
    _exit(code < 0 ? write_all(STDERR_FILENO, &error, sizeof error) + 2 : code);
}

static int start_sandbox(struct sandbox *sandbox)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail("make a pipe: %m");
    scoped_fd word = ends[0];
    pid_t go_between =
        spawn(&(struct spawn){{SPAWN_NULL, SPAWN_NULL, ends[1]}, .title = "kern-sandbox", true});
    if (go_between == 0) {
        /* The launcher may have been started to ignore them, and kern-stop counts on the second. */
        signal(SIGINT, SIG_DFL);
        signal(SIGTERM, SIG_DFL);
        pid_t pid = fork();
        if (pid == 0)
            be_sandbox(sandbox);
        _exit(pid < 0);
    }
    close(ends[1]);
    int status = -1;
    if (go_between < 0 || waitpid(go_between, &status, 0) < 0 || status)
        return fail("start the sandbox's process: %s", strerror(go_between < 0 ? errno : EAGAIN));
    scoped_buf said = {0};
    struct error error;
    if (read_all(word, &said, MIB) < 0 || said.len < sizeof error)
        return 0;
    memcpy(&error, said.data + said.len - sizeof error, sizeof error);
    error_record(&error);
    return -1;
}

static struct json *next_event(struct named_link *link)
{
    char *line;
    size_t len;
    return line_await(&link->events, &line, &len) ? json_parse(line, len)
                                                  : fail_null("the sandbox has ended");
}

static void pass_on(const struct json *event)
{
    scoped_str line = json_line(event);
    write_all(STDOUT_FILENO, line, strlen(line));
}

struct json *launcher_ask(struct named_link *link, const char *line, struct opening *opening)
{
    struct json *event;
    send(link->events.fd, line, strlen(line), MSG_NOSIGNAL);
    for (; str_is(json_get_text(event = next_event(link), "event"), "progress"); json_free(event))
        if (opening->is_open_line)
            pass_on(event);
        else
            dprintf(STDERR_FILENO, "%s\n", json_get_text(event, "message") ?: "");
    if (!str_is(json_get_text(event, "event"), "error"))
        return event;
    opening->error_kind = str_is(json_get_text(event, "kind"), "setup_failed") ? "setup_failed" : "usage";
    error_set("%s", json_get_text(event, "message") ?: "");
    error_concerns(json_get_text(event, "setting"));
    json_free(event);
    return NULL;
}

static int connect_or_start(struct named_link *link, struct sandbox *sandbox, bool may_start)
{
    const char *name = sandbox->settings.name;
    int connection = name_connect(name);
    if (connection >= 0 || errno != ESRCH || !may_start)
        return connection < 0 ? error_concerns(KEY(name)), -1 : connection;
    link->is_new = true;
    /* Were the launcher to end before the name is taken, its caller would find nothing to stop, and the
     * sandbox would start all the same. */
    sigset_t endings, before;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigprocmask(SIG_BLOCK, &endings, &before);
    int started = start_sandbox(sandbox);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return started < 0 ? -1 : name_connect(name);
}

/* With what is this client's own, and not the sandbox's. */
static char *open_line(const struct settings *settings, const struct opening *opening, bool keeps_order)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_open_object(out, "open");
    json_put_int(out, "protocol", PROTOCOL);
    json_put_bool(out, "kernel", settings->kernel);
    json_put_verbatim(out, "concurrency", keeps_order ? "1" : "null");
    json_put_value(out, "tools", opening->tools);
    json_close_object(out);
    json_close_object(out);
    return json_end(out);
}

int launcher_open(struct named_link *link, struct sandbox *sandbox, struct opening *opening, bool keeps_order)
{
    scoped_str line = open_line(&sandbox->settings, opening, keeps_order);
    for (int attempt = 0; attempt < ATTEMPTS && (!attempt || link->events.ended) && !link->ready; attempt++) {
        if (attempt)
            close(link->events.fd);
        link->events =
            (struct line_reader){connect_or_start(link, sandbox, !opening->attach), .limit = 64 * MIB};
        if (link->events.fd < 0)
            return -1;
        link->ready = launcher_ask(link, line, opening);
    }
    if (!link->ready || (!opening->attach && likeness_check(&sandbox->settings, link->ready) < 0))
        return -1;
    if (opening->is_open_line)
        pass_on(link->ready);
    return 0;
}

static void copy(int from, int to)
{
    char chunk[16 << 10];
    ssize_t got;
    while (wait_readable(from, NEVER) > 0 &&
           ((got = read(from, chunk, sizeof chunk)) > 0 || (got < 0 && errno == EAGAIN)))
        if (got > 0 && write_all(to, chunk, (size_t)got) < 0)
            return;
}

struct input {
    int connection;
    struct buf unsent;
};

/* The end of a connection would cancel its requests, where the end of stdin lets them finish. */
static void *send_input(void *argument)
{
    static const char last[] = "\n{\"close\":\"after\"}\n";
    const struct input *input = argument;
    write_all(input->connection, input->unsent.data, input->unsent.len);
    copy(STDIN_FILENO, input->connection);
    write_all(input->connection, last, strlen(last));
    return NULL;
}

int launcher_relay(const struct named_link *link, struct buf unsent)
{
    static struct input input;
    pthread_t thread;
    input = (struct input){link->events.fd, unsent};
    signal(SIGPIPE, SIG_IGN);
    if ((errno = pthread_create(&thread, NULL, send_input, &input)))
        return fail("start a thread: %m");
    copy(link->events.fd, STDOUT_FILENO);
    return 0;
}
