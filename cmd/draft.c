#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "applets.h"
#include "base/fd.h"
#include "base/id_map.h"
#include "base/path.h"
#include "base/spawn.h"
#include "base/spelling.h"
#include "draft/apply.h"
#include "draft/pager.h"
#include "draft/patch.h"
#include "guard/lookout.h"
#include "workspace/workspace.h"

struct draft_options {
    bool json, all, force, no_binary;
};

static const struct opt options[] = {
    OPT(struct draft_options, json, "json", 0, NULL, opt_flag, "ls: print a line of JSON for each change"),
    OPT(struct draft_options, all, "all", 0, NULL, opt_flag, "ls: print the folders that have a draft"),
    OPT(struct draft_options, no_binary, "no-binary", 0, NULL, opt_flag,
        "diff: only name the binary files that differ"),
    OPT(struct draft_options, force, "force", 0, NULL, opt_flag,
        "apply: also replace files that have changed in the folder"),
    {0},
};

static void print_change(const struct draft *draft, const struct draft_entry *entry, const char *why_withheld,
                         bool json)
{
    mode_t mode = entry->drafted.mode ?: entry->real.mode;
    scoped_str spelled = name_spell(entry->path, !json);
    scoped_str path = xasprintf("%s%s", spelled, S_ISDIR(mode) ? "/" : "");
    if (!json) {
        printf("%-8s %s%s%s%s\n", entry_change(draft, entry), path, why_withheld ? " (withheld: " : "",
               why_withheld ?: "", why_withheld ? ")" : "");
        return;
    }
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_text(out, "path", path);
    json_put_int(out, "size", S_ISDIR(mode) ? 0 : entry->drafted.size);
    json_put_text(out, "change", entry_change(draft, entry));
    json_put_text(out, "withheld", why_withheld);
    json_close_object(out);
    scoped_str line = json_end(out);
    fputs(line, stdout);
}

static int list(const struct draft *draft, const struct strv *paths, const struct draft_options *given)
{
    scoped_entries entries = {0};
    if (entries_read(draft, READ_THOROUGHLY, &entries) < 0)
        return -1;
    scoped_treatments treatments = review(draft, &entries);
    for (size_t i = 0; i < entries.count; i++)
        if (treatments[i].is_listed && entry_is_among(&entries.items[i], paths))
            print_change(draft, &entries.items[i], treatments[i].why, given->json);
    scoped_str git = given->json || paths->count ? NULL : draft_git_summary(&entries, treatments);
    if (git)
        puts(git);
    return entries.is_partial ? fail("the list is incomplete: %s", last_error()) : 0;
}

static int diff(const struct draft *draft, const struct strv *paths, const struct draft_options *given)
{
    if (!isatty(STDOUT_FILENO))
        return draft_write_patch(draft, paths, given->no_binary, stdout);
    FILE *patch = tmpfile();
    if (!patch)
        return fail("make a temporary file: %m");
    int result = draft_write_patch(draft, paths, true, patch) < 0 ? -1 : page_patch(patch);
    fclose(patch);
    return result;
}

static char *joined(const struct strv *lines)
{
    struct buf text = {0};
    for (size_t i = 0; i < lines->count; i++)
        buf_printf(&text, "\n  %s", lines->items[i]);
    return text.data;
}

static int apply(const struct draft *draft, const struct strv *paths, const struct draft_options *given)
{
    scoped_strv conflicts = {0};
    scoped_strv left = {0};
    int result = draft_apply(draft, paths, given->force, &conflicts, &left);
    scoped_str lines = joined(result < 0 ? &conflicts : &left);
    if (lines)
        fprintf(stderr, "kern-draft: %s:%s\n",
                result < 0 ? last_error() : "these stay in the draft until you name them, or discard it",
                lines);
    return lines && result < 0 ? 1 : result;
}

static int discard(const struct draft *draft, const struct strv *paths, const struct draft_options *given)
{
    (void)given;
    return draft_discard(draft, paths);
}

static const struct verb {
    const char *name;
    int (*act)(const struct draft *draft, const struct strv *paths, const struct draft_options *given);
    const char *options[3];
} verbs[] = {{"ls", list, {"json", "all"}},
             {"diff", diff, {"no-binary"}},
             {"apply", apply, {"force"}},
             {"discard", discard, {NULL}}};

static const struct verb *check_usage(const struct strv *words, const struct opt_uses *used)
{
    for (const struct verb *verb = verbs; words->count && verb < verbs + COUNT(verbs); verb++) {
        if (!str_is(verb->name, words->items[0]))
            continue;
        for (size_t i = 0; i < used->count; i++)
            if (!str_in(used->items[i].option->name, verb->options))
                usage_error("--%s does not go with %s", used->items[i].option->name, verb->name);
        return verb;
    }
    usage_error("say what to do: ls, diff, apply or discard");
}

static int list_folders(void)
{
    scoped_strv folders = {0};
    if (drafts_list(&folders) < 0)
        return -1;
    strv_sort(&folders);
    for (size_t i = 0; i < folders.count; i++)
        puts(folders.items[i]);
    return 0;
}

static int read_paths(const struct draft *draft, char *const *words, struct strv *paths)
{
    for (; *words; words++) {
        char *path = workspace_locate(draft->folder, *words);
        if (!path)
            return fail("'%.300s' does not lie in %s; give paths from there, as kern draft ls does", *words,
                        draft->folder);
        strv_add_owned(paths, path);
    }
    return 0;
}

/* Nothing is to be done for a folder that has no draft, but a mistyped one must not pass for that. */
static int do_without(const char *folder, char *const *paths)
{
    struct stat info;
    scoped_strv folders = {0};
    scoped_str real = path_absolute(folder);
    drafts_list(&folders);
    for (size_t i = 0; real && i < folders.count; i++) /* its own may have been made just now */
        if (path_within(real, folders.items[i]) && !str_is(real, folders.items[i]))
            return fail("%s has no draft, but lies in %s, which has; name that, and then any paths in it",
                        folder, folders.items[i]);
    if (stat(folder, &info) < 0 || !S_ISDIR(info.st_mode) || *paths)
        return fail("%s has no draft; kern draft ls --all lists the folders that have one", folder);
    say("%s has no draft", real);
    return 0;
}

/* Code may have closed its files to their owner. In a user namespace, the owner can read them all the same.
 */
static void gain_access(void)
{
    scoped_fd proc = open("/proc", O_PATH | O_CLOEXEC);
    struct ids own = {geteuid(), getegid()};
    /* A host's policy can let a process in and then refuse it its ids, and there is no way back. */
    int status = -1;
    pid_t trial = own.uid ? spawn(&(struct spawn){NO_STDIO, .kept = {proc}}) : -1;
    if (trial == 0)
        _exit(enter_user_namespace(proc, own) < 0);
    if (trial > 0 && waitpid(trial, &status, 0) == trial && !status)
        enter_user_namespace(proc, own);
}

static int act(const struct verb *verb, struct draft *draft, char *const *words,
               const struct draft_options *given)
{
    scoped_strv paths = {0};
    if (guards_search(draft->folder, &draft->guards) < 0 || read_paths(draft, words, &paths) < 0)
        return -1;
    return verb->act(draft, &paths, given);
}

static int draft_main(char **args)
{
    struct draft_options given = {0};
    struct opt_uses used = {0};
    struct draft draft;
    scoped_strv words = opt_parse_mixed(&draft_applet, args, &given, &used);
    const struct verb *verb = check_usage(&words, &used);
    if (given.all)
        return list_folders();
    const char *folder = words.count > 1 ? words.items[1] : ".";
    char *const *paths = words.items + (words.count > 1 ? 2 : 1);
    /* A write then fails, and is cleaned up. */
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    int result = draft_open(&draft, folder, false);
    if (result <= 0)
        return result < 0 ? -1 : do_without(folder, paths);
    gain_access();
    result = act(verb, &draft, paths, &given);
    draft_close(&draft);
    return result == 0 && fflush(stdout) != 0 && errno != EPIPE ? fail("write to stdout: %m") : result;
}

const struct applet draft_applet = {
    .name = "kern-draft",
    .operands = "ls|diff|apply|discard [DIR [PATH...]]",
    .summary = "See what code has changed in a folder's draft, and apply or discard it.",
    .groups = (const struct opt_group[]){{"Options", options, 0}, {0}},
    .main = draft_main,
};
