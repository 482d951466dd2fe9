#include "doctor/trial.h"

#include <sched.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/units.h"
#include "image/helper_box.h"

/* Gives a watchdog its time. To return from here is to have got past the cap. */
static int await_end(void)
{
    nap(5 * SECOND);
    return 1;
}

static int idle(void)
{
    return getppid() != 1;
}

static int fill_memory(void)
{
    void *pages = mmap(NULL, 64 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages != MAP_FAILED)
        memset(pages, 1, 64 * MIB);
    return await_end();
}

static int fork_many(void)
{
    for (int i = 0; i < 16; i++) {
        pid_t child = fork();
        if (child < 0)
            return errno != EAGAIN;
        if (child == 0)
            _exit(await_end());
    }
    return await_end();
}

static int fill_disk(void)
{
    scoped_str block = xcalloc(1, MIB);
    scoped_fd file = open(TRIAL_VOLUME "/filler", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    for (int i = 0; i < 16; i++, nap(50 * MS))
        if (write_all(file, block, MIB) < 0)
            return 1;
    return 1;
}

/* With no filter, this is EBADF. */
static int call_forbidden(void)
{
    return setns(-1, 0) == 0 || errno != EPERM;
}

static int write_root(void)
{
    return create_file(AT_FDCWD, "/written", 0600, "", 0) < 0;
}

int trial_act(const char *name)
{
    static const struct {
        const char *name;
        int (*act)(void);
    } acts[] = {{"idle", idle},      {"memory", fill_memory},     {"pids", fork_many},
                {"disk", fill_disk}, {"seccomp", call_forbidden}, {"overlay", write_root}};
    for (size_t i = 0; i < COUNT(acts); i++)
        if (str_is(name, acts[i].name))
            return acts[i].act();
    return fail("there is no trial called %s", name);
}

static struct json *run_chain(char *act, char *const *caps, char *const *box)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_null("make a pipe: %m");
    scoped_fd answer = ends[0];
    scoped_fd null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    scoped_str number = xasprintf("%d", ends[1]);
    scoped_strv chain = {0};
    strv_extend(&chain,
                (char *[]){"kern-verdict", "--timeout", "30", "--verdict-fd", number, "kern-cgroup", NULL});
    strv_extend(&chain, caps);
    strv_add(&chain, "kern-ns");
    strv_extend(&chain, box);
    strv_extend(&chain, (char *[]){"kern-seccomp", "kern-doctor", "--trial", act, NULL});
    pid_t pid = helper_box_start(&chain, null, -1, ends[1]);
    close(ends[1]);
    if (pid < 0)
        return NULL;
    scoped_buf line = {0};
    int got = read_all(answer, &line, MIB), code = helper_box_wait(pid);
    return got < 0 || !line.len ? fail_null("a box ended with exit code %d and no verdict", code)
                                : json_parse(line.data, line.len);
}

struct trial trial_run(char *act, char *const *caps, char *const *box)
{
    struct json *verdict = run_chain(act, caps, box);
    if (!verdict)
        return (struct trial){NULL, "startup_failed", last_error(), 1};
    const struct json *fault = json_get(verdict, "fault");
    const char *message = json_get_text(fault, "message");
    if (!message)
        message = json_text(json_first(json_get(verdict, "notes")));
    return (struct trial){verdict, json_get_text(fault, "type"), message ? message : "",
                          (int)json_get_count(verdict, "exit_code")};
}

void trial_free(struct trial *trial)
{
    json_free(trial->verdict);
}
