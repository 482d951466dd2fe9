#include "image/bytecode.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "image/helper_box.h"

/* All in the image's directory. */
#define RESULT "bytecode"
#define DRAFT "bytecode.new"
#define NOTHING_TO_DO "bytecode.none"
#define LOCK "image.json"

#define FILE_MAX (64 * MIB)
#define TOTAL_MAX (4 * GIB)

__asm__(
    ".pushsection .rodata\ncompile_script: .incbin \"lib/image/compile_bytecode.py\"\n.byte 0\n.popsection");
extern const char compile_script[] __attribute__((visibility("hidden")));

/* The one that a run would get. */
static char *find_python(int root, const struct image_config *config)
{
    const char *search = strv_after(&config->env, "PATH=");
    scoped_str dirs = xstrdup(search ? search : "/usr/local/bin:/usr/bin:/bin");
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));) {
        scoped_str path = xasprintf("%s/python3", dir);
        scoped_fd found = open_in_root(root, path, O_PATH);
        if (found >= 0)
            return str_take(&path);
    }
    return NULL;
}

/* A directory here lends its mode to the image's own. */
static int mirror_dirs(int root, int draft, const char *dir)
{
    scoped_buf prefix = {0};
    while (path_next_prefix(dir, &prefix)) {
        struct stat info;
        if (fstatat(root, prefix.data, &info, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(info.st_mode))
            return 0;
        if (mkdirat(draft, prefix.data, (info.st_mode & 01777) | S_IRWXU) < 0 && errno != EEXIST)
            return -1;
    }
    return 1;
}

/* The box chooses the names, so it may add only a .pyc, in the __pycache__ of a directory of the image. */
static int store_file(int root, int draft, const char *name, const char *code, size_t len)
{
    scoped_str path = path_clean(name);
    scoped_str cache = path_parent(path);
    scoped_str package = path_parent(cache);
    if (!str_is(path_base(cache), "__pycache__") || !str_is(strrchr(path, '.'), ".pyc"))
        return 0;
    int in_image = mirror_dirs(root, draft, package);
    if (in_image <= 0)
        return in_image;
    return (mkdirat(draft, cache, 0755) < 0 && errno != EEXIST) ||
                   create_file(draft, path, 0644, code, len) < 0
               ? -1
               : 1;
}

enum received {
    NOTHING,
    SOME,
    NONSENSE,
    NO_ROOM
};

static enum received receive(FILE *from, int root, int draft)
{
    enum received so_far = NOTHING;
    char head[4200];
    for (int64_t total = 0;;) {
        size_t used = 0;
        for (int byte; used < sizeof head - 1 && (byte = getc(from)) > 0;)
            head[used++] = (char)byte;
        head[used] = '\0';
        if (!used)
            return so_far;
        char *name;
        int64_t len = strtoll(head, &name, 10);
        if (len <= 0 || len > FILE_MAX || (total += len + 4 * KIB) > TOTAL_MAX || *name++ != ' ')
            return NONSENSE;
        scoped_str code = xcalloc((size_t)len, 1);
        int result =
            fread(code, (size_t)len, 1, from) == 1 ? store_file(root, draft, name, code, (size_t)len) : 0;
        /* These two come of the name. Any other error is the store's, and may pass. */
        if (result < 0 && errno != EEXIST && errno != ENAMETOOLONG)
            return NO_ROOM;
        if (result > 0)
            so_far = SOME;
    }
}

/* Whether the image is the cause, so that another try would end the same way. */
static bool is_final(const struct json *verdict)
{
    const char *fault = json_get_text(json_get(verdict, "fault"), "type");
    return verdict && !str_is(fault, "startup_failed") && !str_is(fault, "killed");
}

static void compile(int dir, int root, char *location, char *python)
{
    struct helper_box box;
    struct settings settings = {0};
    settings_give(&settings, SETTING(timeout), "30m");
    settings_give(&settings, SETTING(memory), "1G");
    settings_give(&settings, SETTING(pids), "16");
    settings_give(&settings, SETTING(image_dir), location);
    char *const program[] = {python, "-I", "-Wignore", "-c", (char *)compile_script, NULL};
    scoped_fd draft = remove_tree(dir, DRAFT) < 0 ? -1 : make_dirs(dir, DRAFT, 0755);
    FILE *from = draft < 0 || helper_box_start(&box, &settings, NULL, program, false) < 0
                     ? NULL
                     : fdopen(box.output, "r");
    if (!from)
        return;
    enum received received = receive(from, root, draft);
    fclose(from);
    scoped_json verdict = helper_box_finish(&box);
    bool whole = received == SOME && json_get_count(verdict, "exit_code") == 0;
    if (whole && syncfs(dir) == 0 && renameat(dir, DRAFT, dir, RESULT) == 0)
        return;
    remove_tree(dir, DRAFT);
    if (received == NONSENSE || (!whole && received != NO_ROOM && is_final(verdict)))
        create_file(dir, NOTHING_TO_DO, 0644, "", 0);
}

void bytecode_start(const char *location, const struct image_dir *image)
{
    int dir = image->lock;
    if (!image->stored || !image->rootfs || image->bytecode || faccessat(dir, NOTHING_TO_DO, F_OK, 0) == 0)
        return;
    scoped_fd lock = openat(dir, LOCK, O_RDONLY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_EX | LOCK_NB) < 0 || faccessat(dir, RESULT, F_OK, 0) == 0)
        return;
    scoped_fd root = openat(dir, "rootfs", O_PATH | O_CLOEXEC);
    scoped_str python = find_python(root, &image->config);
    if (!python) {
        create_file(dir, NOTHING_TO_DO, 0644, "", 0);
        return;
    }
    /* Twice forked, and in its own session, so that it is no part of the run and holds nothing of the
     * caller's. */
    pid_t middle =
        helper_fork((struct spawn){NO_STDIO, {dir, lock, root}, "kern-bytecode", .own_session = true});
    if (middle) {
        if (middle > 0)
            helper_wait(middle);
        return;
    }
    if (chdir("/") < 0 || fork() != 0)
        _exit(0);
    umask(0);
    setpriority(PRIO_PROCESS, 0, 19);
    compile(dir, root, xstrdup(location), python);
    _exit(0);
}
