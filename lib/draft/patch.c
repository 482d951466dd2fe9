/* Both versions of each changed file are laid out as a/PATH and b/PATH in a scratch directory, for git to
 * compare. It never runs in the folder or the draft, whose settings could make it run a program. */
#include "draft/patch.h"

#include <limits.h>
#include <linux/openat2.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/spelling.h"
#include "base/utf8.h"
#include "draft/review.h"
#include "git/program.h"
#include "guard/search.h"
#include "spec/draft_link.h"

/* Git takes a larger file for binary, and one with a NUL near its start. */
enum {
    TEXT_MAX = 512 << 20,
    SNIFFED = 8000
};

/* A hidden file is compared with what the code saw of it. */
static int copy_version(int root, const char *path, mode_t mode, const struct guard *cover, int scratch,
                        const char *side)
{
    if ((!S_ISREG(mode) && !S_ISLNK(mode)) || (cover && !guard_has_stand_in(cover)))
        return 0;
    char target[PATH_MAX + 1] = "";
    const char *name = path_base(path);
    scoped_str parent = path_parent(path);
    scoped_fd top = openat(scratch, side, O_PATH | O_CLOEXEC);
    scoped_fd dir = make_dirs(top, parent, 0700);
    scoped_fd source =
        dir < 0 ? -1
                : open_resolved(root, path,
                                S_ISLNK(mode) ? O_PATH | O_NOFOLLOW : O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (source < 0)
        return -1;
    if (S_ISLNK(mode))
        return readlinkat(source, "", target, PATH_MAX) < 0 ? -1 : symlinkat(target, dir, name);
    scoped_fd copy = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600 | (mode & 0100));
    return copy < 0 ? -1
           : cover  ? write_all(copy, cover->text.data, cover->text.len)
                    : copy_rest(source, copy);
}

/* A patch is UTF-8, so that it passes through any program as text. Git encodes what it is told is binary. */
static void mark_if_not_utf8(int scratch, const char *side, const char *path, struct buf *attributes)
{
    scoped_buf text = {0};
    scoped_str copy = path_join(side, path);
    if (read_regular(scratch, copy, &text, TEXT_MAX) == 0 &&
        !memchr(text.data, '\0', MIN(text.len, SNIFFED)) && utf8_valid(text.data, text.len) < text.len)
        git_pattern_add(attributes, copy, " -diff");
}

static const char *ref_name(const struct draft_entry *entry)
{
    const char *ref = strstr(entry->path, ".git/refs/");
    if (!ref || S_ISDIR(entry->drafted.mode | entry->real.mode))
        return NULL;
    ref += strlen(".git/refs/");
    return str_after(ref, "heads/") ?: ref;
}

char *draft_git_summary(const struct draft_entries *entries, const struct treatment *treatments)
{
    scoped_buf refs = {0};
    bool has_data = false;
    for (size_t i = 0; i < entries->count; i++) {
        const char *ref = treatments[i].as == TREAT_AS_GIT_DATA ? ref_name(&entries->items[i]) : NULL;
        scoped_str shown = ref ? name_spell(ref, true) : NULL;
        has_data |= treatments[i].as == TREAT_AS_GIT_DATA;
        if (shown)
            buf_printf(&refs, "%s%s%s", refs.len ? ", " : "", shown,
                       entries->items[i].drafted.mode ? "" : " (packed or removed)");
    }
    if (!has_data)
        return NULL;
    return refs.len ? xasprintf("git's data has changed too, with the refs %s", refs.data)
                    : xstrdup("git's data has changed too");
}

static int lay_out(const struct draft *draft, const struct strv *paths, int scratch, struct buf *preface,
                   struct buf *attributes)
{
    scoped_entries entries = {0};
    if (entries_read(draft, READ_THOROUGHLY, &entries) < 0 || entries.is_partial)
        return -1;
    scoped_fd changes = openat(draft->dir, DRAFT_CHANGES, O_PATH | O_CLOEXEC);
    scoped_fd folder = open_restricted(AT_FDCWD, draft->folder, O_PATH, RESOLVE_NO_SYMLINKS);
    scoped_treatments treatments = review(draft, &entries);
    scoped_str git = paths->count ? NULL : draft_git_summary(&entries, treatments);
    if (git)
        buf_printf(preface, "# %s\n", git);
    for (size_t i = 0; i < entries.count; i++) {
        const struct draft_entry *entry = &entries.items[i];
        const struct guard *cover = entry_cover(draft, entry);
        if (treatments[i].as == TREAT_AS_NOTHING || !entry_is_among(entry, paths))
            continue;
        bool is_shown = strv_has(paths, entry->path) || (!cover && !is_in_dot_git(entry->path));
        scoped_str path = treatments[i].why && treatments[i].is_listed ? name_spell(entry->path, true) : NULL;
        if (path)
            buf_printf(preface, "# withheld%s: %s (%s)\n", is_shown ? "" : ", and not shown", path,
                       treatments[i].why);
        if (is_shown && (copy_version(folder, entry->path, entry->real.mode, cover, scratch, "a") < 0 ||
                         copy_version(changes, entry->path, entry->drafted.mode, NULL, scratch, "b") < 0))
            return fail("copy %.300s to compare it: %m", entry->path);
        for (const char *const *side = LIST("a", "b"); attributes && *side; side++)
            mark_if_not_utf8(scratch, *side, entry->path, attributes);
    }
    return 0;
}

/* For a file that only one side has, git names that side twice: "diff --git b/PATH b/PATH". */
static void mend_heading(char *line, size_t len)
{
    char *first = (char *)str_after(line, "diff --git ");
    if (!first)
        return;
    char *second = first + (len - (size_t)(first - line)) / 2;
    first[*first == '"'] = 'a';
    second[*second == '"'] = 'b';
}

static int compare_sides(const char *scratch, bool is_for_reading, FILE *out)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail("make a pipe: %m");
    pid_t git = git_start(scratch, false,
                          LIST("-c", "core.attributesFile=attributes", "diff", "--no-index", "--no-prefix",
                               "--no-renames", "--no-ext-diff", "--no-textconv",
                               is_for_reading ? "--patch" : "--binary", "--", "a", "b"),
                          ends[1]);
    close(ends[1]);
    FILE *in = fdopen(ends[0], "r");
    scoped_str line = NULL;
    size_t room = 0;
    for (ssize_t len; in && !ferror(out) && (len = getline(&line, &room, in)) > 0;) {
        mend_heading(line, (size_t)len);
        fwrite(line, 1, (size_t)len, out);
    }
    if (in ? fclose(in) : close(ends[0]))
        return fail("read the patch: %m");
    int code = git < 0 ? 0 : git_finish(git);
    if (fflush(out) != 0 || ferror(out))
        return errno == EPIPE ? 0 : fail("write the patch: %m");
    return git < 0 ? -1 : code > 1 ? fail("git diff ended with exit code %d", code) : 0;
}

int draft_write_patch(const struct draft *draft, const struct strv *paths, bool is_for_reading, FILE *out)
{
    scoped_buf preface = {0};
    scoped_buf attributes = {0};
    scoped_git_scratch scratch = git_scratch_make();
    scoped_fd dir = scratch ? open(scratch, O_PATH | O_CLOEXEC) : -1;
    if (dir < 0 || mkdirat(dir, "a", 0700) < 0 || mkdirat(dir, "b", 0700) < 0)
        return scratch ? fail("make a directory in %s: %m", scratch) : -1;
    if (lay_out(draft, paths, dir, &preface, is_for_reading ? NULL : &attributes) < 0)
        return -1;
    if (create_file(dir, "attributes", 0600, attributes.data, attributes.len) < 0)
        return fail("write to %s: %m", scratch);
    fputs(preface.data ?: "", out);
    return compare_sides(scratch, is_for_reading, out);
}
