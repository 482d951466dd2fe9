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
    /* Landlock lets no box list the host's root. */
    return getppid() != 1 && open("/", O_RDONLY | O_CLOEXEC) >= 0;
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
    scoped_fd file = open("filler", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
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

static struct json *run_box(char *act, struct settings *settings)
{
    struct helper_box box;
    if (!settings->root_dir)
        settings_give(settings, SETTING(image_dir), "host");
    if (helper_box_start(&box, settings, "kern-doctor", (char *[]){"--trial", act, NULL}, false) < 0)
        return NULL;
    close(box.output);
    return helper_box_finish(&box) ?: fail_null("a box ended with no verdict");
}

struct trial trial_run(char *act, struct settings *settings)
{
    struct json *verdict = run_box(act, settings);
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
