#include <signal.h>
#include <stdio.h>

#include <unistd.h>

#include "applets.h"
#include "base/json.h"
#include "base/spelling.h"
#include "base/units.h"
#include "workspace/file_access.h"
#include "workspace/snapshot.h"

#define DEFAULT_MAX_SIZE (16 * GIB)

struct files_options {
    int64_t max_bytes, max_size;
    struct input_end end;
    bool json, allow_protected;
};

static const struct opt options[] = {
    OPT(struct files_options, max_bytes, "max-bytes", 0, "N", opt_size,
        "read: fail, printing nothing, if the file is larger"),
    OPT(struct files_options, end.size, "size", 0, "N", opt_size,
        "write: write nothing unless the input has exactly this length"),
    OPT(struct files_options, end.confirm_fd, "confirm-fd", 0, "N", opt_fd,
        "write: write nothing unless a byte comes on this fd after the input"),
    OPT(struct files_options, json, "json", 0, NULL, opt_flag, "list: print a line of JSON for each file"),
    OPT(struct files_options, max_size, "max-size", 0, "SIZE", opt_size,
        "snapshot, restore: fail if the files add up to more (16G)"),
    OPT(struct files_options, allow_protected, "allow-protected", 0, NULL, opt_flag,
        "also reach credential files, and write under .git"),
    {0},
};

static int read_one(const struct workspace *workspace, const char *path, const struct files_options *given)
{
    return file_read(workspace, path, given->max_bytes, STDOUT_FILENO);
}

static int write_one(const struct workspace *workspace, const char *path, const struct files_options *given)
{
    return file_write(workspace, path, given->end, STDIN_FILENO);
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
    return files.incomplete ? fail("the list is incomplete: %s", last_error()) : 0;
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
    const char *options[3];
} verbs[] = {
    {"read", "PATH", read_one, {"max-bytes"}}, {"write", "PATH", write_one, {"size", "confirm-fd"}},
    {"list", "[SUBDIR]", list, {"json"}},      {"snapshot", "DEST", snapshot, {"max-size"}},
    {"restore", "SRC", restore, {"max-size"}},
};

static const struct verb *check_usage(const struct strv *words, const struct opt_uses *used)
{
    if (!words->count)
        usage_error("say what to do: read, write, list, snapshot or restore");
    for (const struct verb *verb = verbs; verb < verbs + COUNT(verbs); verb++) {
        if (!str_is(verb->name, words->items[0]))
            continue;
        if (words->count > 3 || words->count < (verb->operand[0] == '[' ? 2 : 3))
            usage_error("usage: kern files %s WORKSPACE %s", verb->name, verb->operand);
        for (size_t i = 0; i < used->count; i++) {
            const char *option = used->items[i].option->name;
            if (!str_in(option, verb->options) && !str_is(option, "allow-protected"))
                usage_error("--%s does not go with %s", option, verb->name);
        }
        return verb;
    }
    usage_error("unknown command '%s'; expected read, write, list, snapshot or restore", words->items[0]);
}

static int files_main(char **args)
{
    struct files_options given = {
        .max_bytes = -1, .end = {.size = -1, .confirm_fd = -1}, .max_size = DEFAULT_MAX_SIZE};
    struct opt_uses used = {0};
    scoped_strv words = opt_parse_mixed(&files_applet, args, &given, &used);
    const struct verb *verb = check_usage(&words, &used);
    signal(SIGXFSZ, SIG_IGN); /* the write then fails, and is cleaned up */
    scoped_workspace workspace = {.root = -1};
    if (workspace_open(&workspace, words.items[1], given.allow_protected) < 0)
        return -1;
    return verb->act(&workspace, words.items[2], &given);
}

const struct applet files_applet = {
    .name = "kern-files",
    .operands = "read|write|list|snapshot|restore WORKSPACE [PATH]",
    .summary = "Read, write, list, snapshot and restore a workspace safely.",
    .groups = (const struct opt_group[]){{"Options", options, 0}, {0}},
    .main = files_main,
};
