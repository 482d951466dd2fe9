#include "draft/entries.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/xattr.h>

#include "base/path.h"
#include "base/stir.h"
#include "base/strmap.h"
#include "base/units.h"
#include "git/index.h"
#include "guard/search.h"
#include "spec/draft_link.h"

#define TABLE "bases"
/* It is no file's stamp, so the entry stays in conflict. */
#define BASE_UNKNOWN 1

enum {
    WAS_SAME = 1 << 0,
    DID_MASK = 1 << 1
};

struct row {
    uint64_t base, drafted;
    unsigned flags;
    const char *text; /* the whole of it */
    bool is_met;
};

struct reader {
    const struct draft *draft;
    enum reading reading;
    int changes, folder;
    int64_t since;
    struct buf old_table, table;
    struct row *rows;
    size_t row_count;
    struct strmap row_numbers;
    struct draft_entries *entries;
};

static void load_table(struct reader *reader)
{
    const struct buf *text = &reader->old_table;
    read_regular(reader->draft->dir, TABLE, &reader->old_table, SIZE_MAX);
    for (size_t at = 0; at < text->len; at += strlen(text->data + at) + 1) {
        char *rest = text->data + at;
        struct row row = {.text = rest};
        row.base = strtoull(rest, &rest, 16);
        row.drafted = strtoull(rest, &rest, 16);
        row.flags = (unsigned)strtoul(rest, &rest, 16);
        if (*rest != ' ')
            continue;
        strmap_put(&reader->row_numbers, rest + 1)->number = (int64_t)reader->row_count;
        *array_push(reader->rows, reader->row_count) = row;
    }
}

static int save_table(struct reader *reader)
{
    int dir = reader->draft->dir;
    for (size_t i = 0; reader->entries->is_partial && i < reader->row_count; i++)
        if (!reader->rows[i].is_met)
            buf_add(&reader->table, reader->rows[i].text, strlen(reader->rows[i].text) + 1);
    const struct buf *table = &reader->table, *old = &reader->old_table;
    if (table->len == old->len && (!table->len || memcmp(table->data, old->data, table->len) == 0))
        return 0;
    unlinkat(dir, TABLE ".new", 0);
    if (create_file(dir, TABLE ".new", 0600, table->data, table->len) < 0 ||
        renameat(dir, TABLE ".new", dir, TABLE) < 0)
        return fail("write %s/" TABLE ": %m", reader->draft->path);
    return 0;
}

static void pass_over(const struct reader *reader, const char *path)
{
    if (is_missing(errno))
        return;
    if (!reader->entries->is_partial)
        error_set("read %.300s in the draft of %s: %m", path, reader->draft->folder);
    reader->entries->is_partial = true;
}

/* Even "git status" writes the index anew, so that goes by what is staged in it. */
static uint64_t stamp_of_index(int dir, const char *path)
{
    scoped_buf file = {0};
    bool is_index = str_is(path_base(path), "index") && is_in_dot_git(path);
    return is_index && read_regular(dir, "index", &file, GIB) == 0 ? git_index_digest(&file) : 0;
}

static struct file_state state_of(const struct reader *reader, int dir, const char *path)
{
    struct stat info;
    if (dir < 0)
        return (struct file_state){0};
    if (fstatat(dir, path_base(path), &info, AT_SYMLINK_NOFOLLOW) < 0)
        return pass_over(reader, path), (struct file_state){0};
    uint64_t stamp = S_ISDIR(info.st_mode) ? stir(0, info.st_mode & 0777) : stamp_of_index(dir, path) ?: stir_status(0, &info);
    return (struct file_state){info.st_mode, info.st_size, change_time(&info), from_timespec(info.st_mtim),
                               stamp};
}

static bool have_same_bytes(int one, int other)
{
    static char chunks[2][1 << 16];
    ssize_t len;
    while ((len = read(one, chunks[0], sizeof chunks[0])) > 0)
        if (read(other, chunks[1], (size_t)len) != len || memcmp(chunks[0], chunks[1], (size_t)len) != 0)
            return false;
    return len == 0;
}

const struct guard *entry_cover(const struct draft *draft, const struct draft_entry *entry)
{
    const struct guard *guard = guards_find(&draft->guards, entry->path);
    return guard && guard_hides(guard) ? guard : NULL;
}

/* But for the setuid and setgid bits. `dirs` hold the drafted one and the real one. */
static bool are_equal(const struct reader *reader, const struct draft_entry *entry, const int dirs[2])
{
    const struct file_state *drafted = &entry->drafted, *real = &entry->real;
    const struct guard *cover = entry_cover(reader->draft, entry);
    const char *name = path_base(entry->path);
    if (cover && !guard_has_stand_in(cover) && !drafted->mode)
        return true;
    if ((drafted->mode ^ real->mode) & (S_IFMT | 0777))
        return false;
    if (drafted->stamp == real->stamp)
        return true;
    if (S_ISLNK(drafted->mode)) {
        char targets[2][PATH_MAX + 1] = {"", ""};
        return readlinkat(dirs[0], name, targets[0], PATH_MAX) > 0 &&
               readlinkat(dirs[1], name, targets[1], PATH_MAX) > 0 && str_is(targets[0], targets[1]);
    }
    scoped_buf text = {0};
    if (cover && guard_has_stand_in(cover) && read_regular(dirs[0], name, &text, cover->text.len) == 0 &&
        text.len == cover->text.len && memcmp(text.data, cover->text.data, text.len) == 0)
        return true;
    if (!S_ISREG(drafted->mode) || drafted->size != real->size)
        return false;
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    scoped_fd ours = openat(dirs[0], name, flags);
    scoped_fd theirs = openat(dirs[1], name, flags);
    return have_same_bytes(ours, theirs);
}

/* For a path that is touched for the first time. */
static uint64_t first_base(const struct reader *reader, const struct file_state *real, bool was_masked)
{
    bool has_changed_meanwhile =
        real->changed >= reader->since && real->changed <= clock_read(CLOCK_REALTIME);
    /* What appears beneath a directory that the draft had removed is the host's, however old it looks. */
    return was_masked ? 0 : has_changed_meanwhile && !S_ISDIR(real->mode) ? BASE_UNKNOWN : real->stamp;
}

static void compare(const struct reader *reader, struct draft_entry *entry, const struct row *row,
                    const int dirs[2])
{
    bool is_as_it_was = row && row->drafted == entry->drafted.stamp,
         was_same = is_as_it_was && row->flags & WAS_SAME;
    bool host_has_changed_it = entry->real.stamp != entry->base;
    if (is_as_it_was && !host_has_changed_it && reader->reading == READ_QUICKLY) {
        entry->is_same = was_same;
    } else if (are_equal(reader, entry, dirs)) {
        entry->is_same = true;
        entry->base = entry->real.stamp;
    } else {
        entry->is_same = was_same && host_has_changed_it && entry->drafted.mode;
    }
}

static bool is_opaque(int dir, const char *name)
{
    char value = 0;
    scoped_str path = path_join(fd_link(dir).path, name);
    return lgetxattr(path, OPAQUE_ATTRIBUTE, &value, 1) == 1 && value == 'y';
}

/* What a directory is read with. */
struct place {
    const char *path;
    bool is_drafted, is_real; /* whether each side has a directory there */
    bool masks, did_mask;
};

/* Returns whether it masked a directory at the last reading. */
static bool read_entry(struct reader *reader, const struct place *place, struct draft_entry *entry,
                       const int dirs[2])
{
    entry->drafted = state_of(reader, dirs[0], entry->path);
    entry->real = state_of(reader, dirs[1], entry->path);
    entry->is_stored = entry->drafted.mode;
    if (S_ISCHR(entry->drafted.mode)) /* a whiteout, by which an overlay notes that a file is removed */
        entry->drafted = (struct file_state){0};
    entry->masks = S_ISDIR(entry->real.mode) && (place->masks || !S_ISDIR(entry->drafted.mode) ||
                                                 is_opaque(dirs[0], path_base(entry->path)));
    const struct strmap_entry *number = strmap_find(&reader->row_numbers, entry->path);
    struct row *row = number ? &reader->rows[number->number] : NULL;
    entry->base = row ? row->base : first_base(reader, &entry->real, place->did_mask);
    compare(reader, entry, row, dirs);
    buf_printf(&reader->table, "%" PRIx64 " %" PRIx64 " %x %s", entry->base, entry->drafted.stamp,
               (entry->is_same ? WAS_SAME : 0) | (entry->masks ? DID_MASK : 0), entry->path);
    buf_add(&reader->table, "", 1);
    if (row)
        row->is_met = true;
    return row && row->flags & DID_MASK;
}

static int open_side(const struct reader *reader, int root, const char *path, bool is_listed,
                     struct strv *names)
{
    int dir = open_resolved(root, path, O_PATH | O_DIRECTORY);
    scoped_dir listing = dir >= 0 && is_listed ? dir_open(dir, ".") : NULL;
    if (dir < 0 || (is_listed && !listing))
        pass_over(reader, path);
    for (struct dirent *entry; (entry = dir_next(listing));)
        strv_add(names, entry->d_name);
    return dir;
}

/* It holds no fd while it goes deeper, as the code chooses how deep that is. */
static void read_dir(struct reader *reader, const struct place *place)
{
    scoped_strv names = {0};
    int dirs[2] = {place->is_drafted ? open_side(reader, reader->changes, place->path, true, &names) : -1,
                   place->is_real ? open_side(reader, reader->folder, place->path, place->masks, &names)
                                  : -1};
    struct {
        struct draft_entry entry;
        bool did_mask;
    } *found = xcalloc(names.count + 1, sizeof *found), *end = found;
    strv_sort(&names);
    for (size_t i = 0; i < names.count; i++) {
        if ((i && str_is(names.items[i], names.items[i - 1])) || str_is(names.items[i], UNFINISHED))
            continue;
        end->entry.path = path_join(place->path, names.items[i]);
        end->did_mask = read_entry(reader, place, &end->entry, dirs);
        end++;
    }
    fd_drop(&dirs[0]);
    fd_drop(&dirs[1]);
    for (__typeof__(found) next = found; next < end; next++) {
        const struct draft_entry *entry = &next->entry;
        struct draft_entries *entries = reader->entries;
        size_t index = entries->count;
        *array_push(entries->items, entries->count) = *entry;
        if (S_ISDIR(entry->drafted.mode) || entry->masks)
            read_dir(reader, &(struct place){entry->path, S_ISDIR(entry->drafted.mode),
                                             S_ISDIR(entry->real.mode), entry->masks, next->did_mask});
        entries->items[index].end = entries->count;
    }
    free(found);
}

int entries_read(const struct draft *draft, enum reading reading, struct draft_entries *entries)
{
    struct stat time = {0};
    entries_free(entries);
    /* One process at a time reads the table and writes it. */
    scoped_fd lock = lock_file(draft->dir, TABLE ".lock", LOCK_EX);
    scoped_fd changes = lock < 0 ? -1 : openat(draft->dir, DRAFT_CHANGES, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (changes < 0)
        return fail("open the draft %s: %m", draft->path);
    scoped_fd folder = open_restricted(AT_FDCWD, draft->folder, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
    fstatat(draft->dir, WRITING_LOCK, &time, 0);
    struct reader reader = {draft, reading, changes, folder, from_timespec(time.st_mtim), .entries = entries};
    load_table(&reader);
    read_dir(&reader, &(struct place){"", .is_drafted = true, .is_real = folder >= 0});
    /* The folder may only be on a drive that is not mounted, so what is known of it is kept. */
    if (folder < 0 && entries->count) {
        error_set("%s is gone; put it back there, or discard its draft", draft->folder);
        entries->is_partial = true;
    }
    int result = folder < 0 ? 0 : save_table(&reader);
    buf_free(&reader.old_table);
    buf_free(&reader.table);
    free(reader.rows);
    strmap_free(&reader.row_numbers);
    return result;
}

void entries_free(struct draft_entries *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        free(entries->items[i].path);
    free(entries->items);
    *entries = (struct draft_entries){0};
}

void entries_note_time(const struct draft *draft, int64_t time)
{
    utimensat(draft->dir, WRITING_LOCK, (struct timespec[]){to_timespec(time), to_timespec(time)}, 0);
}
