#include "supervisor/relay.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/clock.h"
#include "base/fd.h"

struct pump {
    enum relay_kind kind;
    int from, to;
};

/* A process has one stdio, so there is one of each. */
static int drain[2] = {-1, -1}; /* every output pump holds a copy of the write end */
static struct pump keys = {.from = -1, .to = -1}, offset = {.from = -1};
static struct termios cooked;
static bool is_raw;
static atomic_int write_error;

struct pump_job {
    struct pump pump;
    int running;
};

static void *run_pump(void *argument)
{
    struct pump_job *job = argument;
    struct pump *pump = &job->pump;
    char chunk[64 << 10], last = '\n';
    for (;;) {
        ssize_t got = read(pump->from, chunk, sizeof chunk);
        if (got < 0 && (errno == EINTR || (errno == EAGAIN && wait_readable(pump->from, NEVER) > 0)))
            continue;
        if (got <= 0)
            break;
        last = chunk[got - 1];
        if (write_all(pump->to, chunk, (size_t)got) < 0) {
            if (pump->kind == RELAY_OUTPUT && errno != EPIPE && errno != ECONNRESET)
                write_error = errno;
            /* The pty hangs up only when its last fd is closed, and the other pump has one. */
            if (pump->kind == RELAY_OUTPUT && isatty(pump->from) && keys.to >= 0)
                dup2(pump->to, keys.to);
            break;
        }
    }
    if (pump->kind == RELAY_KEYS) {
        /* A terminal has no end, only a key for it, which in mid-line just sends the line. */
        write_all(pump->to, "\4\4", last == '\n' ? 1 : 2);
    } else {
        close(pump->from);
        close(pump->to);
    }
    fd_drop(&job->running);
    free(job);
    return NULL;
}

int relay_start(enum relay_kind kind, int from, int to)
{
    struct pump pump = {kind, from, to};
    if (kind == RELAY_OFFSET) {
        offset = pump;
        return 0;
    }
    if (kind == RELAY_KEYS) {
        keys = pump;
        relay_terminal(true);
    }
    int running = -1;
    if (kind == RELAY_OUTPUT && ((drain[0] < 0 && pipe2(drain, O_CLOEXEC) < 0) ||
                                 (running = fcntl(drain[1], F_DUPFD_CLOEXEC, 0)) < 0))
        return fail("relay the box's output: %m");
    struct pump_job *job = xcalloc(1, sizeof *job);
    *job = (struct pump_job){pump, running};
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 256 << 10);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    errno = pthread_create(&thread, &attributes, run_pump, job);
    if (!errno)
        return 0;
    fd_drop(&job->running);
    free(job);
    return fail("start a thread to relay stdio: %m");
}

void relay_resize(void)
{
    struct winsize size;
    if (keys.from >= 0 && ioctl(keys.from, TIOCGWINSZ, &size) == 0)
        ioctl(keys.to, TIOCSWINSZ, &size);
}

void relay_terminal(bool raw)
{
    if (keys.from < 0 || raw == is_raw || (raw && tcgetattr(keys.from, &cooked) < 0))
        return;
    struct termios mode = cooked;
    if (raw)
        cfmakeraw(&mode);
    tcsetattr(keys.from, TCSANOW, &mode);
    is_raw = raw;
}

bool relay_drained(int64_t span)
{
    fd_drop(&drain[1]);
    return drain[0] < 0 || wait_readable(drain[0], span) > 0;
}

int relay_finish(void)
{
    relay_terminal(false);
    if (offset.from >= 0)
        lseek(offset.to, lseek(offset.from, 0, SEEK_CUR), SEEK_SET);
    return write_error;
}
