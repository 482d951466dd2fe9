#include "sandbox/preparer.h"

#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/fd.h"
#include "base/units.h"
#include "image/helper_box.h"
#include "setup/entrypoint.h"
#include "spec/wording.h"

/* The child leaves this at the start of a file, and after it the Entrypoint's variables, or what a failed
 * set-up printed. */
struct answer {
    bool is_written, has_base;
    char location[PATH_MAX]; /* "" if it failed */
    struct error error;
};

static void give_up(struct preparer *preparer, const char *output)
{
    const struct error *error = error_recorded();
    preparer->failure = xasprintf("%s%s%s", error->text, *output ? "\n" : "", output);
    snprintf(preparer->setting, sizeof preparer->setting, "%s",
             *error->setting ? error->setting : KEY(image));
}

/* `found` is the image, if that is in the store. */
static _Noreturn void prepare(struct sandbox *sandbox, const char *found, int file, bool keeps_output)
{
    struct answer answer = {.is_written = true};
    if (keeps_output && lseek(file, sizeof answer, SEEK_SET) > 0) {
        sandbox->wanted.setup.output = file;
        say_as(NULL);
    }
    sandbox->wanted.setup.announces = !sandbox->settings.quiet;
    const char *location = found ?: obtain_make(&sandbox->wanted, &answer.has_base);
    scoped_buf variables = {0};
    if (location && entrypoint_applies(location, &sandbox->settings))
        entrypoint_variables(location, &sandbox->settings, &variables);
    if (variables.len && pwrite(file, variables.data, variables.len, sizeof answer) != (ssize_t)variables.len)
        _exit(1);
    snprintf(answer.location, sizeof answer.location, "%s", location ? location : "");
    answer.error = *error_recorded();
    _exit(pwrite(file, &answer, sizeof answer, 0) != sizeof answer);
}

static int start_child(struct preparer *preparer, struct sandbox *sandbox, const char *found)
{
    int ends[2];
    scoped_fd file = memfd_create("answer", MFD_CLOEXEC);
    if (file < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail("make a pipe: %m");
    scoped_fd ours = ends[0];
    scoped_fd theirs = ends[1];
    pid_t pid = helper_fork((struct spawn){{SPAWN_NULL, SPAWN_NULL, theirs}, .kept = {file}});
    if (pid < 0)
        return fail("fork: %m");
    if (pid == 0)
        prepare(sandbox, found, file, preparer->keeps_output);
    preparer->pid = pid;
    preparer->talk = (struct line_reader){.fd = fd_take(&ours), .limit = MIB};
    preparer->answer = fd_take(&file);
    return 0;
}

void preparer_start(struct preparer *preparer, struct sandbox *sandbox)
{
    scoped_str location = NULL;
    free(str_take(&preparer->failure));
    if (obtain_find(&sandbox->wanted, &location) < 0 ||
        (location && !entrypoint_applies(location, &sandbox->settings)
             ? sandbox_use_image(sandbox, location)
             : start_child(preparer, sandbox, location)) < 0)
        give_up(preparer, "");
}

static int collect(struct preparer *preparer)
{
    fd_drop(&preparer->talk.fd);
    buf_free(&preparer->talk.pending);
    int code = helper_wait(preparer->pid);
    preparer->pid = 0;
    return code;
}

static void conclude(struct preparer *preparer, struct sandbox *sandbox)
{
    struct answer answer = {0};
    scoped_buf output = {0};
    scoped_fd file = preparer->answer;
    int code = collect(preparer);
    if (lseek(file, 0, SEEK_SET) < 0 || read(file, &answer, sizeof answer) != sizeof answer ||
        !answer.is_written || read_all(file, &output, 4 * MIB) < 0) {
        error_set("preparing %s ended with exit code %d", sandbox->settings.image, code);
        give_up(preparer, "");
    } else if (!*answer.location) {
        preparer->in_setup = answer.has_base;
        output.data[output.len - (output.len > 0)] = '\0'; /* its last newline */
        error_record(&answer.error);
        give_up(preparer, output.data);
    } else if (sandbox_use_image(sandbox, answer.location) < 0) {
        give_up(preparer, "");
    } else {
        for (size_t at = 0; at < output.len; at += strlen(output.data + at) + 1)
            strv_add(&sandbox->entry_variables, output.data + at);
    }
    if (preparer->failure)
        strv_free(&sandbox->warnings);
}

void preparer_advance(struct preparer *preparer, struct sandbox *sandbox,
                      void (*tell)(void *context, char *line), void *context)
{
    char *line;
    size_t len;
    enum line_status status;
    line_fill(&preparer->talk);
    while ((status = line_next(&preparer->talk, &line, &len)) != LINE_NONE && status != LINE_END) {
        if (status != LINE_READY)
            continue;
        const char *warning = strstr(line, "warning: ");
        if (warning)
            strv_add(&sandbox->warnings, warning + strlen("warning: "));
        tell(context, line);
    }
    if (status == LINE_END)
        conclude(preparer, sandbox);
}

void preparer_stop(struct preparer *preparer)
{
    if (preparer->pid) {
        kill(preparer->pid, SIGTERM);
        collect(preparer);
    }
}
