/* What a tool's description says of the sandbox behind it. */
#include "base/path.h"
#include "base/units.h"
#include "text/model_excerpt.h"
#include "text/model_text.h"

enum {
    LISTED = 12
};

static bool is_package(const char *word)
{
    size_t name = strspn(word, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@/._+-[],'\"");
    return word[0] != '-' && !strchr(word, ':') && (word[name] != '=' || word[name + 1] == '=');
}

/* A set-up command says what is installed, but any other word of it may be a password or token. */
static char *without_secrets(const char *command)
{
    static const char *const joints[] = {"&&", "||", ";", "|", NULL};
    static const char *const verbs[] = {"install", "add", NULL};
    static const char *const harmless[] = {"apk",
                                           "apt",
                                           "apt-get",
                                           "conda",
                                           "dnf",
                                           "gem",
                                           "micromamba",
                                           "npm",
                                           "pip",
                                           "pip3",
                                           "python",
                                           "python3",
                                           "uv",
                                           "update",
                                           "-m",
                                           "-y",
                                           "-q",
                                           "-g",
                                           "-U",
                                           "--upgrade",
                                           "--no-cache",
                                           "--no-cache-dir",
                                           "--no-install-recommends",
                                           NULL};
    scoped_buf shown = {0};
    scoped_str words = xstrdup(command);
    buf_add(&shown, "", 0);
    bool is_installing = false, is_value = false, was_hidden = false;
    for (char *rest = words, *word; (word = strsep(&rest, " \t\n"));) {
        bool ends_line = rest && command[rest - words - 1] == '\n';
        bool is_known = str_in(word, joints) || str_in(word, verbs) || str_in(word, harmless);
        bool is_shown = is_known || (is_installing && !is_value && is_package(word));
        if (*word && (is_shown || !was_hidden))
            buf_printf(&shown, "%s%s", shown.len ? " " : "", is_shown ? word : "…");
        is_installing = (is_installing || str_in(word, verbs)) && !ends_line && !strpbrk(word, "&|;");
        if (*word) {
            is_value = !is_known && word[0] == '-' && !strchr(word, '=');
            was_hidden = !is_shown;
        }
    }
    return model_phrase(shown.data, 300);
}

static void describe_image(const struct settings *settings, struct buf *text)
{
    scoped_str image = model_phrase(settings->image, 200);
    if (settings_use_landlock(settings))
        buf_printf(text,
                   "The sandbox is a confined Linux process with the programs and libraries of the user's "
                   "machine. The user's other files cannot be read.");
    else if (str_is(image, "host"))
        buf_printf(text,
                   "The sandbox is a Linux container from the image host: the programs and libraries of the "
                   "user's machine, without the home folder.");
    else
        buf_printf(text, "The sandbox is a Linux container from the image %s.", image);
    if (settings->setup) {
        scoped_str setup = without_secrets(settings->setup);
        buf_printf(text, " It was set up with `%s`.", setup);
    }
}

#define LASTING                                                                                              \
    "So do /tmp, the home, and processes that are left in the background, such as a server that a later "    \
    "call reaches on localhost"

static const char *what_else_lasts(const struct settings *settings)
{
    if (settings->persist)
        return settings->kernel ? LASTING ", and Python's variables and imports."
                                : LASTING ", but not a call's variables or its directory.";
    if (settings->kernel)
        return "So do Python's variables and imports.";
    if (settings_use_landlock(settings))
        return "Nothing else does: every call has new variables, processes and $TMPDIR.";
    return "Nothing else does: every call has new variables, processes and /tmp.";
}

static const char *where_else_to_write(const struct settings *settings)
{
    if (settings_use_landlock(settings))
        return "There is no /workspace, and /tmp is closed: use relative paths, and $TMPDIR for temporary "
               "files. Nothing else can be written.";
    if (settings->persist)
        return settings->writable ? "Changes anywhere else last too, until the sandbox ends."
                                  : "The rest is read-only.";
    if (settings->writable)
        return "Changes anywhere else are thrown away.";
    if (settings->project)
        return "Apart from /tmp and the home, which are thrown away, the rest is read-only.";
    return "Apart from /tmp, the rest is read-only.";
}

static void describe_state(const struct settings *settings, struct buf *text)
{
    scoped_str workspace = model_phrase(settings_workspace_in_box(settings), 300);
    bool has_no_path = settings_use_landlock(settings) && !settings->project;
    buf_printf(text, " Code starts in %s, whose files last from call to call. %s",
               has_no_path ? "the workspace, its working directory" : workspace, what_else_lasts(settings));
    const char *heading = settings_use_landlock(settings) ? " Also open to the code: " : " Also mounted: ";
    size_t listed = 0;
    for (size_t i = 0; i < settings->volumes.count && listed < LISTED; i++) {
        const struct volume *volume = &settings->volumes.items[i];
        scoped_str target = model_phrase(volume->target, 100);
        buf_printf(text, "%s%s (%s)", listed++ ? ", " : heading, target,
                   !volume->source     ? "scratch space"
                   : volume->read_only ? "read-only"
                   : volume->is_draft  ? "a draft"
                                       : "writable and kept");
    }
    buf_printf(text, "%s %s", listed ? "." : "", where_else_to_write(settings));
    if (settings->persist)
        buf_printf(text,
                   " What a process prints after its call has ended is dropped, so send that to a file.");
}

/* It does not depend on a search, as the user may add a repository or a .env at any time. */
static void describe_guards(const struct settings *settings, struct buf *text)
{
    bool has_draft = settings->draft, has_real = settings->workspace && !settings->draft,
         writes_real = has_real, writes_git = settings->allow_git_writes;
    each_item (volume, &settings->volumes) {
        bool is_real = volume->source && !volume->is_draft;
        has_draft |= volume->is_draft;
        has_real |= is_real;
        writes_real |= is_real && !volume->read_only;
        writes_git |= is_real && !volume->read_only &&
                      (volume->writable_git || str_is(path_base(volume->target), ".git"));
    }
    if (has_real)
        buf_printf(text, " The user's credentials, such as a .env file, %s.",
                   settings_use_landlock(settings) ? "cannot be read" : "appear empty");
    if ((writes_real && !writes_git && !settings_use_landlock(settings)) ||
        settings->of_project.has_git_elsewhere)
        buf_printf(text, " The user's .git directories are read-only, so git can show but not commit; leave "
                         "that to the user.");
    if (has_draft)
        buf_printf(
            text,
            " You work in a draft: the user's real files stay as they are until the user has reviewed and "
            "applied your changes%s. The user's credentials, such as a .env file, are left out of it.",
            settings->of_project.has_git_elsewhere ? "" : ", commits included");
    if (settings->of_project.venv)
        buf_printf(text, " The project's virtual environment is active.");
    scoped_str note = settings->of_project.note ? model_phrase(settings->of_project.note, 400) : NULL;
    if (note)
        buf_printf(text, " Note that %s.", note);
}

static void describe_limits(const struct settings *settings, struct buf *text)
{
    buf_printf(text, " Limits: %s a call", duration_label(settings->timeout).text);
    if (settings->cpu_timeout)
        buf_printf(text, ", %s of CPU time", duration_label(settings->cpu_timeout).text);
    if (settings->memory)
        buf_printf(text, ", %s of memory", size_label(settings->memory).text);
    if (settings->cpus)
        buf_printf(text, ", %g CPU cores", (double)settings->cpus / 1000);
    if (settings->pids)
        buf_printf(text, ", %lld processes and threads", (long long)settings->pids);
    if (settings->disk)
        buf_printf(text, ", %s of new files over all calls", size_label(settings->disk).text);
    buf_printf(text, ".%s",
               settings->persist && settings->memory ? " All running processes share that memory." : "");
}

static void describe_network(const struct settings *settings, struct buf *text)
{
    const struct strv *hosts = &settings->egress;
    if (settings->host_network) {
        buf_printf(text, " The network is open, and what pip installs is kept for later calls.");
    } else if (!hosts->count) {
        buf_printf(text, " There is no network, so nothing can be downloaded or installed.");
    } else if (strv_has(hosts, "*")) {
        buf_printf(text, " The network is an HTTP proxy that reaches every public host, and what pip "
                         "installs is kept for later calls.");
    } else {
        buf_printf(text,
                   " The network is an HTTP proxy that reaches only these hosts and their subdomains: ");
        for (size_t i = 0; i < hosts->count && i < LISTED; i++)
            buf_printf(text, "%s%s", i ? ", " : "", hosts->items[i]);
        if (hosts->count > LISTED)
            buf_printf(text, " and %zu more", hosts->count - LISTED);
        buf_printf(text, ". If they include a package index, what pip installs is kept for later calls.");
    }
    if (settings_use_landlock(settings) && !settings->host_network)
        buf_printf(text, " No TCP port can be listened on, not even on localhost.");
    if (settings->persist && settings->writable && settings_have_network(settings))
        buf_printf(text, " So is what the system's package manager, such as apt-get, installs.");
}

static void describe_tools(const struct settings *settings, const struct json *tools, struct buf *text)
{
    buf_printf(
        text,
        "\n\nThe code can call the application's tools, which run outside the sandbox: after `from "
        "kern import tools`, as plain functions%s. Arguments and results are JSON values, and a "
        "failure raises kern.ToolError. The time in a tool is not counted. The tools are:",
        settings->kernel ? "" : ", or in JavaScript after `const { tools } = require(\"kern\")`, with await");
    json_each (tool, tools) {
        buf_printf(text, "\n\ntools.%s%s", tool->key, json_get_text(tool, "signature") ?: "(...)");
        scoped_str doc = xstrdup(json_get_text(tool, "doc") ?: "");
        for (char *rest = *doc ? doc : NULL, *line; (line = strsep(&rest, "\n"));)
            buf_printf(text, "\n%s%s", *line ? "    " : "", line);
    }
}

char *model_describe(const struct settings *settings, const struct json *tools)
{
    struct buf text = {0};
    describe_image(settings, &text);
    describe_state(settings, &text);
    describe_guards(settings, &text);
    describe_limits(settings, &text);
    describe_network(settings, &text);
    if (json_first(tools))
        describe_tools(settings, tools, &text);
    return text.data;
}
