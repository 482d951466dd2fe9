#include "text/model_advice.h"

#include <signal.h>

#include "spec/guard_words.h"
#include "spec/wording.h"

enum {
    NOTES_SHOWN = 8,
    HOSTS_SHOWN = 10
};

#define hint(into, ...) excerpt_mark(into, "[sandbox hint] " __VA_ARGS__)

static const char *fault_type(const struct situation *situation)
{
    return json_get_text(json_get(situation->verdict, "fault"), "type");
}

static bool failed(const struct situation *situation)
{
    return fault_type(situation) || json_get_count(situation->verdict, "exit_code") != 0;
}

static bool in_kernel(const struct situation *situation)
{
    return situation->settings->kernel && situation->language && situation->language->can_wait;
}

static bool is_landlocked(const struct situation *situation)
{
    return settings_use_landlock(situation->settings);
}

static const char *workspace(const struct situation *situation)
{
    return settings_workspace_in_box(situation->settings);
}

static const char *find_any(const char *text, const char *const *phrases)
{
    for (const char *found; *phrases; phrases++)
        if ((found = strstr(text, *phrases)))
            return found + strlen(*phrases);
    return NULL;
}

/* What follows one of the phrases in the error output; or in stdout, where a failing script may have put it.
 */
static const char *complaint(const struct situation *situation, const char *const *phrases)
{
    const char *found = find_any(situation->err, phrases);
    return found || !failed(situation) ? found : find_any(situation->out, phrases);
}

static bool looks_like_server(const struct situation *situation)
{
    const char *const *signs =
        LIST("Serving HTTP", "erving on ", "istening on ", "istening at", "unning on http", "unning at http",
             "development server", "ready to accept connections", "Ready to accept connections",
             "serve_forever", "Local:  ");
    return complaint(situation, signs);
}

static void advise_on_server(const struct situation *situation, struct excerpt *into)
{
#define NEVER_ENDS "This looks like a server, which never ends, so the sandbox stopped it at the deadline. "
    if (situation->process_tool)
        hint(into, NEVER_ENDS "Start it with %s, and it runs on beside your other calls.",
             situation->process_tool);
    else if (situation->settings->persist)
        hint(into, NEVER_ENDS "Start it in the background, as in `COMMAND >/tmp/log 2>&1 &`, and later calls "
                              "reach it on localhost.");
    else
        hint(into, NEVER_ENDS "Start it in the background, and use it within the same call.");
}

static void advise_on_deadline(const struct situation *situation, struct excerpt *into)
{
#define AT_DEADLINE                                                                                          \
    "The sandbox stopped the code at its deadline. Look for an endless loop or wait. If the work just "      \
    "takes longer, "
    if (looks_like_server(situation))
        advise_on_server(situation, into);
    else if (situation->process_tool)
        hint(into, AT_DEADLINE "or is a server, run it with %s, which has no deadline.",
             situation->process_tool);
    else if (situation->timeout_argument)
        hint(into, AT_DEADLINE "pass a larger %s, or split it into calls that save their progress in files.",
             situation->timeout_argument);
    else
        hint(into,
             AT_DEADLINE "split it into calls that save their progress in files. Only the user can raise %s.",
             WORD(timeout));
}

static void advise_on_fault(const struct situation *situation, struct excerpt *into)
{
    const char *type = fault_type(situation);
    if (str_is(type, "oom") && situation->settings->persist)
        hint(into,
             "The sandbox stopped the code at its memory limit, which counts all running processes together. "
             "Stop those that you no longer need, and hold less at once: work in chunks, and use smaller "
             "types. "
             "Only the user can raise %s.",
             WORD(memory));
    else if (str_is(type, "oom"))
        hint(into,
             "The sandbox stopped the code at its memory limit. Hold less at once: work in chunks, %s. Only "
             "the user can raise %s.",
             is_landlocked(situation)
                 ? "and use smaller types"
                 : "use smaller types, and keep large files out of /tmp, which counts as memory",
             WORD(memory));
    if (str_is(type, "disk_full"))
        hint(into,
             "The sandbox stopped the code at its disk limit, which counts all calls together. Delete the "
             "files that you no longer need, and write less. Only the user can raise %s.",
             WORD(disk));
    if (str_is(type, "escape_blocked"))
        hint(into,
             "No setting allows that system call, so trying again will not help. Do the task without it.");
    if (str_is(type, "exec_failed"))
        hint(into,
             "The program did not start, so none of the code ran. Use another program or language, or ask "
             "the user %s.",
             is_landlocked(situation) ? "to install this one" : "for an image that has this one");
    if (str_is(type, "startup_failed"))
        hint(into, "The sandbox did not start, so none of the code ran, and changing the code will not help. "
                   "Show the user this message.");
    if (str_is(json_get_text(json_get(situation->verdict, "fault"), "setting"), KEY(cpu_timeout)))
        hint(into,
             "The sandbox stopped the code at its limit on CPU time. Look for an endless loop, or a faster "
             "way. Only the user can raise %s.",
             WORD(cpu_timeout));
    else if (str_is(type, "timeout"))
        advise_on_deadline(situation, into);
    if (str_is(type, "killed") && !situation->is_background)
        hint(into, "The code did not end by itself. Unless it killed its own process or started too many, "
                   "run it again.");

    int64_t signal = json_get_count(situation->verdict, "signal");
    if (!type && signal > 0 && signal < NSIG)
        hint(into, "The program died of a signal (%s). The sandbox did not stop it.", strsignal((int)signal));
}

static void advise_on_state(const struct situation *situation, struct excerpt *into)
{
    const struct json *lost = json_get(situation->verdict, "state_lost");
    const struct settings *settings = situation->settings;
    bool is_lost = lost && lost->type == JSON_TRUE;
    if (is_lost && settings->persist && in_kernel(situation))
        hint(into,
             "Python was restarted: all variables and imports are gone, and so are the processes that it "
             "had started. Define and start them again. The files are kept.");
    else if (is_lost && settings->persist)
        hint(into,
             "The sandbox was restarted, which ended every process that was running then%s. Start again "
             "what you still need. The files in %s are kept.",
             settings->kernel ? ", and Python's variables with them" : "", workspace(situation));
    else if (is_lost)
        hint(into,
             "Python was restarted: all variables and imports are gone, so define them again. The files in "
             "%s are kept.",
             workspace(situation));
    else if (in_kernel(situation) && str_is(fault_type(situation), "timeout"))
        hint(into, "The variables are kept, as they were when the code was interrupted.");
    else if (!in_kernel(situation) && situation->language &&
             str_is(json_get_text(json_get(situation->verdict, "error"), "name"),
                    situation->language->undefined_error))
        hint(into,
             "Every call starts a new interpreter. If an earlier call defined or imported that name, do so "
             "again; only files %s%s carry over.",
             settings->persist ? "and background processes" : "in ",
             settings->persist ? "" : workspace(situation));
}

/* Where the two differ, for the modules that models import most. */
static const char *package_of(const char *module)
{
    static const char *const pairs[][2] = {
        {"PIL", "pillow"},
        {"bs4", "beautifulsoup4"},
        {"cv2", "opencv-python-headless"},
        {"dateutil", "python-dateutil"},
        {"docx", "python-docx"},
        {"dotenv", "python-dotenv"},
        {"fitz", "pymupdf"},
        {"pptx", "python-pptx"},
        {"skimage", "scikit-image"},
        {"sklearn", "scikit-learn"},
        {"yaml", "pyyaml"},
        {"Crypto", "pycryptodome"},
        {"Bio", "biopython"},
        {"jwt", "pyjwt"},
        {"mpl_toolkits", "matplotlib"},
    };
    for (size_t i = 0; i < COUNT(pairs); i++)
        if (str_is(module, pairs[i][0]))
            return pairs[i][1];
    return module;
}

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* The command that installs what is missing, or NULL. Only a plain name gets into it. A dotted one is left
 * alone, as its package is there already. */
static char *install_command(const struct situation *situation)
{
    const char *name = complaint(situation, LIST("No module named '", "No module named "));
    size_t len = name ? strspn(name, NAME_LETTERS) : 0;
    if (len && len < 64 && strchr("'\n", name[len])) {
        scoped_str module = xstrndup(name, len);
        return xasprintf("pip install %s", package_of(module));
    }
    name = complaint(situation, LIST("Cannot find module '", "Cannot find package '"));
    len = name && !strchr("./-", *name) ? strspn(name, NAME_LETTERS "@/.-") : 0;
    if (!len || len >= 64 || name[len] != '\'')
        return NULL;
    size_t scope = *name == '@' ? strcspn(name, "/'") : 0;
    scope += name[scope] == '/';
    return xasprintf("npm install %.*s", (int)(scope + strcspn(name + scope, "/'")), name);
}

static void advise_on_missing(const struct situation *situation, struct excerpt *into)
{
    const struct settings *settings = situation->settings;
    scoped_str here = install_command(situation);
    bool lacks_command = complaint(situation, LIST(": command not found", ": not found\n"));
    if (complaint(situation, LIST("No module named 'IPython'")))
        hint(into,
             "IPython is not installed, but `display` is built in and needs no import. It takes figures, "
             "frames and PIL images, or with raw=True, a dict such as {\"text/html\": text}.");
    else if (complaint(situation, LIST("No module named 'kern'", "Cannot find module 'kern'",
                                       "Cannot find package 'kern'")))
        hint(into, "Do not install that module. It is there only if the application gives tools, and only in "
                   "the Python or JavaScript code that you send, not in a program that this starts.");
    else if (here && settings->host_network)
        hint(into, "That module is not installed. Run `%s` as a shell command; later calls will have it.",
             here);
    else if (here && settings->egress.count)
        hint(into,
             "That module is not installed. Try `%s` as a shell command; later calls will have it. It works "
             "if the package index is among the allowed hosts, which the user sets with %s.",
             here, WORD(egress));
    else if (here && settings->setup)
        hint(into,
             "That module is not installed, and with no network you cannot install it. Do "
             "without it, or ask the user to add `%s` to %s.",
             here, WORD(setup));
    else if (here)
        hint(into,
             "That module is not installed, and with no network you cannot install it. Do "
             "without it, or ask the user to set %s to `%s`.",
             WORD(setup), here);
    else if (!settings->host_network && !settings->egress.count &&
             complaint(situation, LIST("externally-managed-environment", "No matching distribution found")))
        hint(into,
             "With no network, pip cannot install anything, not even in a virtual environment. Do "
             "without the package, or ask the user to install it with %s.",
             WORD(setup));
    else if (lacks_command && settings->persist && settings->writable && settings_have_network(settings))
        hint(into, "A command is missing from this image. Try its package manager, as in `apt-get update && "
                   "apt-get install -y PACKAGE`; later calls will have it.");
    else if (lacks_command && is_landlocked(situation))
        hint(into,
             "A command is missing, and you cannot install system packages. Use another, or ask the user "
             "to install it.");
    else if (lacks_command)
        hint(into,
             "A command is missing from this image, where you cannot install system packages. Use "
             "another, or ask the user for an image or a %s that has it.",
             WORD(setup));
}

static void advise_on_network(const struct situation *situation, struct excerpt *into)
{
    const struct settings *settings = situation->settings;
    const char *const *signs =
        LIST("Temporary failure in name resolution", "Temporary failure resolving",
             "Name or service not known", "Could not resolve host", "Network is unreachable",
             "unable to resolve host", "EAI_AGAIN", "ENETUNREACH", "ENOTFOUND");
    scoped_buf hosts = {0};
    size_t count = 0;
    json_each (host, json_get(situation->verdict, "egress_denied")) {
        scoped_str name = model_phrase(json_text(host), 80);
        if (count++ < HOSTS_SHOWN)
            buf_printf(&hosts, "%s\"%s\"", hosts.len ? ", " : "", name);
    }
    if (count > HOSTS_SHOWN)
        buf_printf(&hosts, " and %zu more", count - HOSTS_SHOWN);
    if (count) {
        excerpt_mark(into, "[sandbox note] The code was refused a connection to %s.", hosts.data);
        hint(into,
             "Trying a refused host again will not help. Do without it, or ask the user to add it to "
             "%s.",
             WORD(egress));
    } else if (settings->host_network ||
               !(find_any(situation->err, signs) || find_any(situation->out, signs))) {
        return; /* stdout counts even after success: such errors are often caught and printed */
    } else if (settings->egress.count) {
        hint(into,
             "There is no DNS and no direct connection. The allowed hosts are reached only through the HTTP "
             "proxy in $HTTPS_PROXY.");
    } else {
        hint(into,
             "The sandbox has no network, so trying again will not help. Work with the files that you "
             "have, or ask the user to allow the host with %s.",
             WORD(egress));
    }
}

/* The description has said it all once. Returns whether a guard explains why something is read-only. */
static bool advise_on_guards(const struct situation *situation, struct excerpt *into)
{
    const struct volumes *volumes = &situation->settings->volumes;
    scoped_strv notes = {0};
    scoped_str output = xasprintf("%s\n%s", situation->out, situation->err);
    bool was_refused = complaint(
        situation, LIST("Read-only file system", "read-only file system", "resource busy", "kern hides"));
    if (was_refused)
        guard_notes(volumes, TOPIC_READ_ONLY | TOPIC_HIDDEN, output, &notes);
    else if (failed(situation))
        guard_notes(volumes, TOPIC_HIDDEN, situation->err, &notes);
    bool is_explained = was_refused && notes.count;
    if (complaint(situation, LIST("not a git repository")))
        guard_notes(volumes, TOPIC_MISSING_GIT, NULL, &notes);
    for (size_t i = 0; i < notes.count; i++) {
        scoped_str text = model_phrase(notes.items[i], 600);
        excerpt_mark(into, "[sandbox note] %s", text);
    }
    return is_explained;
}

static bool has_draft(const struct volumes *volumes)
{
    for (size_t i = 0; i < volumes->count; i++)
        if (volumes->items[i].is_draft)
            return true;
    return false;
}

/* Whether a line of the complaint has one phrase of each list. */
static bool complains_in_one_line(const struct situation *situation, const char *const *some,
                                  const char *const *others)
{
    scoped_str output = xasprintf("%s\n%s", situation->err, failed(situation) ? situation->out : "");
    for (char *rest = output, *line; (line = strsep(&rest, "\n"));)
        if (find_any(line, some) && find_any(line, others))
            return true;
    return false;
}

/* Under Landlock a port, a process's own /proc and a closed file all give EACCES. */
static void advise_on_landlock(const struct situation *situation, struct excerpt *into)
{
    const char *const *denied = LIST("Permission denied", "permission denied"),
                      *const *missing = LIST("No such file or directory", "no such file or directory",
                                             "Directory nonexistent");
    bool is_denied = complaint(situation, denied);
    if (is_denied && !situation->settings->host_network &&
        complaint(situation, LIST(".bind(", "to bind on", "bind: ", "bind()", "listen EACCES")))
        hint(into,
             "No port can be listened on here, not even on localhost. Call the server's code directly, as "
             "a test client does, or use a Unix socket in $TMPDIR.");
    else if (complains_in_one_line(situation, denied, LIST("/proc/", "uv_resident_set_memory")))
        hint(into, "Only the first process of a call can read its own files in /proc. Run that code directly "
                   "in a call of its own, or in a shell, start it with exec.");
    else if (is_denied || complains_in_one_line(situation, missing, LIST("'/workspace", " /workspace")))
        hint(into,
             "The code can write only in %s and in $TMPDIR, and read little else. There is no /workspace, "
             "and /tmp is closed.",
             workspace(situation));
    else if (!in_kernel(situation) && complains_in_one_line(situation, missing, LIST("/tmp/")) &&
             !complains_in_one_line(situation, missing, LIST("/workspace/"))) /* a private one lies in /tmp */
        hint(into,
             "/tmp is closed, and every call starts with a new, empty $TMPDIR. Keep files for later calls in "
             "%s.",
             workspace(situation));
}

static void advise_on_files(const struct situation *situation, struct excerpt *into)
{
    const char *place = workspace(situation);
    bool lasts = situation->settings->persist, has_mounts = !is_landlocked(situation);
    const char *missing =
        complaint(situation, LIST("No such file or directory: '", "no such file or directory, open '"));
    bool is_guarded = advise_on_guards(situation, into);
    if (!is_guarded && !has_mounts)
        advise_on_landlock(situation, into);
    else if (!is_guarded && !situation->settings->writable &&
             complaint(situation, LIST("Read-only file system", "read-only file system")))
        hint(into, "That path is read-only in the sandbox. Write in %s, or in /tmp %s.", place,
             lasts ? "or the home" : "for this call alone");
    if (has_draft(&situation->settings->volumes) &&
        complaint(situation, LIST("cross-device link", "Cross-device link")))
        hint(into, "In a draft, a directory that was there before cannot be renamed in one step. Use mv or "
                   "shutil.move, which copy it, and then git add.");
    if (has_mounts && complaint(situation, LIST("No space left on device", "no space left on device")))
        hint(into, "%s held in memory. Put large files in %s.",
             lasts ? "/dev/shm is small, as it is" : "/tmp and /dev/shm are small, as they are", place);
    /* Under Landlock the workspace may itself lie in a home, and what is missing is not merely out of sight.
     */
    if (missing && (str_after(missing, place) || !has_mounts))
        missing = NULL;
    if (missing && str_after(missing, "/tmp/") && !in_kernel(situation) && !lasts)
        hint(into, "Every call starts with an empty /tmp. Keep files for later calls in %s.", place);
    else if (missing &&
             (str_after(missing, "/home/") || str_after(missing, "/Users/") || str_after(missing, "/mnt/")))
        hint(
            into,
            "The sandbox does not see the user's own folders. Ask the user to put the file in the workspace, "
            "which is %s here.",
            place);
    bool wants_input = !situation->is_background && complaint(situation, LIST("EOF when reading a line"));
    if (wants_input && situation->process_tool)
        hint(into,
             "Stdin is at its end. Put the input in the code or in a file, or run the program with %s and "
             "then write to it.",
             situation->process_tool);
    else if (wants_input)
        hint(into,
             "Nobody can type an answer, as stdin is at its end. Put the input in the code or in a file.");
}

/* These notes name a setting as their remedy, and a model cannot change one. */
static void advise_on_note(const char *note, struct excerpt *into)
{
    if (strstr(note, " killed as the call ended; "))
        hint(into,
             "No process outlasts its call here. Start it, use it and wait for it within one call. Only the "
             "user can set %s.",
             WORD(persist));
    if (str_after(note, "what an earlier call had left running was ended"))
        hint(into,
             "That was a background process, and not this call. If you still need it, remove the cause and "
             "start it again. Only the user can raise a limit.");
}

static void add_notes(const struct situation *situation, struct excerpt *into)
{
    size_t count = 0;
    json_each (note, json_get(situation->verdict, "notes")) {
        scoped_str text = model_phrase(json_text(note), 400);
        if (count++ >= NOTES_SHOWN)
            continue;
        excerpt_mark(into, "[sandbox note] %s", text);
        advise_on_note(text, into);
    }
    if (count > NOTES_SHOWN)
        excerpt_mark(into, "[sandbox note] %zu more notes are left out.", count - NOTES_SHOWN);
}

void model_advise(const struct situation *situation, struct excerpt *into)
{
    advise_on_fault(situation, into);
    advise_on_state(situation, into);
    advise_on_missing(situation, into);
    advise_on_network(situation, into);
    advise_on_files(situation, into);
    add_notes(situation, into);
}
