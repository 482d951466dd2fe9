#include <signal.h>
#include <stdio.h>

#include <unistd.h>

#include "applets.h"
#include "base/fd.h"
#include "base/json.h"
#include "base/spelling.h"
#include "base/units.h"
#include "draft/call.h"
#include "workspace/box_view.h"
#include "workspace/file_access.h"
#include "workspace/file_entries.h"
#include "workspace/json_errors.h"
#include "workspace/snapshot.h"

#define DEFAULT_MAX_SIZE (16 * GIB)
#define VERBS "read, write, edit, list, stat, dir, realpath, mkdir, remove, snapshot or restore"

struct files_options {
    struct read_bounds bounds;
    int64_t max_size;
    struct input_end end;
    bool json, allow_protected, project, draft, json_errors;
    const char *session, *box;
};

static int opt_line_count(const char *text, void *dest)
{
    return parse_count(text, INT64_MAX / 4, dest);
}

static int opt_line_number(const char *text, void *dest)
{
    return opt_line_count(text, dest) < 0 ? -1 : *(int64_t *)dest ? 0 : fail("the first line is 1");
}

static const struct opt options[] = {
    OPT(struct files_options, bounds.max_bytes, "max-bytes", 0, "N", opt_size,
        "read: fail, printing nothing, if the file is larger"),
    OPT(struct files_options, bounds.first_line, "offset", 0, "N", opt_line_number,
        "read: start at line N (1)"),
    OPT(struct files_options, bounds.lines, "limit", 0, "N", opt_line_count, "read: print at most N lines"),
    OPT(struct files_options, end.size, "size", 0, "N", opt_size,
        "write: write nothing unless the input has exactly this length"),
    OPT(struct files_options, end.confirm_fd, "confirm-fd", 0, "N", opt_fd,
        "write: write nothing unless a byte comes on this fd after the input"),
    OPT(struct files_options, json, "json", 0, NULL, opt_flag, "list: print a line of JSON for each file"),
    OPT(struct files_options, max_size, "max-size", 0, "SIZE", opt_size,
        "snapshot, restore: fail if the files add up to more (16G)"),
    OPT(struct files_options, allow_protected, "allow-protected", 0, NULL, opt_flag,
        "also reach credential files, and write under .git"),
    OPT(struct files_options, project, "project", 0, NULL, opt_flag,
        "let PATH start with the workspace's own path"),
    OPT(struct files_options, draft, "draft", 0, NULL, opt_flag,
        "work in the workspace's draft, and leave the real one"),
    OPT(struct files_options, session, "session", 0, "DIR", opt_text,
        "act for that sandbox, from which its own files are not hidden"),
    OPT(struct files_options, box, "box", 0, "SOCKET", opt_text,
        "take any path of that lasting sandbox, with its view and rights"),
    OPT(struct files_options, json_errors, "json-errors", 0, NULL, opt_flag,
        "print a failure as a line of JSON, with its errno"),
    {0},
};

static int read_one(const struct workspace *workspace, const char *path, const struct files_options *given)
{
    return file_read(workspace, path, given->bounds, STDOUT_FILENO);
}

static int write_one(const struct workspace *workspace, const char *path, const struct files_options *given)
{
    return file_write(workspace, path, given->end, STDIN_FILENO);
}

static int edit_one(const struct workspace *workspace, const char *path, const struct files_options *given)
{
    (void)given;
    scoped_buf input = {0};
    struct replacement replacement;
    if (read_all(STDIN_FILENO, &input, EDITED_MAX) < 0)
        return fail("read the replacement from stdin: %m");
    scoped_json object = json_parse(input.data, input.len);
    int count = replacement_read(object, &replacement) < 0 ? -1 : file_edit(workspace, path, &replacement);
    scoped_str line = xasprintf("%d", count);
    return count < 0 ? -1 : print_result(line);
}

static void print_file(const struct change *file, bool json)
{
    /* A name is the code's own choice, and could drive a terminal. */
    scoped_str path = name_spell(file->path, !json);
    if (!json) {
        puts(path);
        return;
    }
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_text(out, "path", path);
    json_put_int(out, "size", file->size);
    json_close_object(out);
    scoped_str line = json_end(out);
    fputs(line, stdout);
}

static int list(const struct workspace *workspace, const char *subdir, const struct files_options *given)
{
    __attribute__((cleanup(changes_free))) struct changes files = {0};
    if (file_list(workspace, subdir ? subdir : "", &files) < 0)
        return -1;
    for (size_t i = 0; i < files.count; i++)
        print_file(&files.items[i], given->json);
    if (fflush(stdout) != 0 || ferror(stdout))
        return fail("write to stdout: %m");
    return files.incomplete ? fail_explained("the list is incomplete: %s", last_error()) : 0;
}

static int stat_one(const struct workspace *workspace, const char *path, const struct files_options *given)
{
    (void)given;
    return file_stat(workspace, path, STDOUT_FILENO);
}

static int dir(const struct workspace *workspace, const char *path, const struct files_options *given)
{
    (void)given;
    return file_dir(workspace, path ? path : "", STDOUT_FILENO);
}

static int resolve(const struct workspace *workspace, const char *path, const struct files_options *given)
{
    (void)given;
    return file_realpath(workspace, path, STDOUT_FILENO);
}

static int make_dir(const struct workspace *workspace, const char *path, const struct files_options *given)
{
    (void)given;
    return file_make_dir(workspace, path);
}

static int remove_one(const struct workspace *workspace, const char *path, const struct files_options *given)
{
    (void)given;
    return file_remove(workspace, path);
}

static int snapshot(const struct workspace *workspace, const char *dest, const struct files_options *given)
{
    return snapshot_save(workspace, dest, given->max_size);
}

static int restore(const struct workspace *workspace, const char *source, const struct files_options *given)
{
    return snapshot_restore(workspace, source, given->max_size);
}

static const struct verb {
    const char *name, *operand;
    int (*act)(const struct workspace *workspace, const char *operand, const struct files_options *given);
    bool writes;
    const char *options[4];
} verbs[] = {
    {"read", "PATH", read_one, false, {"max-bytes", "offset", "limit"}},
    {"write", "PATH", write_one, true, {"size", "confirm-fd"}},
    {"edit", "PATH", edit_one, true, {NULL}},
    {"list", "[SUBDIR]", list, false, {"json"}},
    {"stat", "PATH", stat_one, false, {NULL}},
    {"dir", "[PATH]", dir, false, {NULL}},
    {"realpath", "PATH", resolve, false, {NULL}},
    {"mkdir", "PATH", make_dir, true, {NULL}},
    {"remove", "PATH", remove_one, true, {NULL}},
    {"snapshot", "DEST", snapshot, false, {"max-size"}},
    {"restore", "SRC", restore, true, {"max-size"}},
};

static const struct verb *check_usage(const struct strv *words, const struct opt_uses *used)
{
    if (!words->count)
        usage_error("say what to do: " VERBS);
    for (const struct verb *verb = verbs; verb < verbs + COUNT(verbs); verb++) {
        if (!str_is(verb->name, words->items[0]))
            continue;
        if (words->count > 3 || words->count < (verb->operand[0] == '[' ? 2 : 3))
            usage_error("usage: kern files %s WORKSPACE %s", verb->name, verb->operand);
        for (size_t i = 0; i < used->count; i++) {
            const char *option = used->items[i].option->name;
            if (!str_in(option, verb->options) &&
                !str_in(option, LIST("allow-protected", "project", "draft", "session", "box", "json-errors")))
                usage_error("--%s does not go with %s", option, verb->name);
        }
        return verb;
    }
    usage_error("unknown command '%s'; expected " VERBS, words->items[0]);
}

struct call {
    const struct verb *verb;
    const char *operand;
    const struct files_options *given;
};

static int act_here(const struct workspace *workspace, const void *context)
{
    const struct call *call = context;
    return call->verb->act(workspace, call->operand, call->given);
}

static int act(const struct workspace *workspace, const struct call *call)
{
    return call->given->box ? box_view_run(call->given->box, call->given->end.confirm_fd, act_here, call)
                            : act_here(workspace, call);
}

/* The draft's view has its guards in it. */
static int act_in_draft(const struct workspace *workspace, const struct call *call)
{
    struct draft draft;
    struct draft_call writing = {0};
    int result = draft_open(&draft, workspace->path, true) < 0 ? -1
                 : call->verb->writes                          ? draft_call_begin(&writing, &draft)
                                                               : draft_refresh(&draft);
    if (result == 0)
        result = act(&(struct workspace){draft.view, workspace->path, workspace->is_project, .lookout = NULL},
                     call);
    draft_call_end(&writing, NULL);
    draft_close(&draft);
    return result;
}

static int open_and_act(const char *path, const struct call *call)
{
    const struct files_options *given = call->given;
    bool claims = call->verb->writes && given->session;
    /* A box has its own guards, so there the search serves only to tell what the call has made. */
    bool needs_no_search = given->allow_protected || given->draft || (given->box && !claims);
    scoped_workspace workspace = {.root = -1};
    if (workspace_open(&workspace, path, given->session, needs_no_search) < 0)
        return -1;
    workspace.is_project = given->project;
    if (given->draft)
        return act_in_draft(&workspace, call);
    int result = act(&workspace, call);
    if (result == 0 && claims)
        workspace_claim(&workspace);
    return result;
}

/* Bad usage ends the parsing, perhaps before that option is reached. */
static bool asks_for_json_errors(char **args)
{
    while (*args && !str_in(*args, LIST("--", "--json-errors")))
        args++;
    return str_is(*args, "--json-errors");
}

static int files_main(char **args)
{
    struct files_options given = {.bounds = {.max_bytes = -1, .first_line = 1, .lines = -1},
                                  .end = {.size = -1, .confirm_fd = -1},
                                  .max_size = DEFAULT_MAX_SIZE};
    struct opt_uses used = {0};
    say_through(asks_for_json_errors(args) ? json_error_print : NULL);
    scoped_strv words = opt_parse_mixed(&files_applet, args, &given, &used);
    const struct verb *verb = check_usage(&words, &used);
    say_through(NULL); /* warnings stay plain */
    if (verb->act == snapshot || verb->act == restore)
        given.box = NULL;
    signal(SIGXFSZ, SIG_IGN); /* the write then fails, and is cleaned up */
    int result = open_and_act(words.items[1], &(struct call){verb, words.items[2], &given});
    if (result < 0 && given.json_errors)
        say_through(json_error_print);
    return result;
}

const struct applet files_applet = {
    .name = "kern-files",
    .operands = "read|write|edit|list|stat|dir|realpath|mkdir|remove|snapshot|restore WORKSPACE [PATH]",
    .summary = "Reach the files of a workspace or a lasting sandbox safely.",
    .groups = (const struct opt_group[]){{"Options", options, 0}, {0}},
    .main = files_main,
};
