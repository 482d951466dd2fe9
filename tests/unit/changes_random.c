/* Random operations under overlapping marks, against an oracle that reads every file at each begin and end.
 * SEEDS in the environment asks for more runs. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "tracking.h"
#include "workspace/walk.h"

enum {
    STEPS = 500,
    RACE_STEPS = 200,
    MARKS = 4,
    HELD = 3
};

struct sighting {
    char *path, *state;
    int64_t size;
};

struct picture {
    struct sighting *files;
    size_t count;
};

struct game {
    struct rig *rig;
    unsigned short random[3];
    struct tracker_mark *marks[MARKS];
    struct picture before[MARKS];
    int held[HELD];
    size_t changes_seen;
    bool failed;
};

static int add_sighting(const struct walk_entry *entry, void *context)
{
    struct picture *picture = context;
    const struct stat *info = &entry->info;
    if (!S_ISREG(info->st_mode))
        return 0;
    struct buf state = {0};
    buf_printf(&state, "%ju %jd.%ld %jd.%ld ", (uintmax_t)info->st_ino, (intmax_t)info->st_ctim.tv_sec,
               info->st_ctim.tv_nsec, (intmax_t)info->st_mtim.tv_sec, info->st_mtim.tv_nsec);
    CHECK(!info->st_size || read_file(entry->dir, entry->name, &state, 4096) == 0);
    *array_push(picture->files, picture->count) =
        (struct sighting){xstrdup(entry->path), state.data, info->st_size};
    return 0;
}

static int sighting_order(const void *a, const void *b)
{
    return strcmp(((const struct sighting *)a)->path, ((const struct sighting *)b)->path);
}

static struct picture take_picture(int dir)
{
    struct picture picture = {0};
    CHECK(walk_tree(&(struct walk){.root = dir, .visit = add_sighting, .context = &picture}, "") == 0);
    if (picture.count)
        qsort(picture.files, picture.count, sizeof *picture.files, sighting_order);
    return picture;
}

static void picture_free(struct picture *picture)
{
    for (size_t i = 0; i < picture->count; i++) {
        free(picture->files[i].path);
        free(picture->files[i].state);
    }
    free(picture->files);
    *picture = (struct picture){0};
}

static unsigned pick(struct game *game, unsigned choices)
{
    return (unsigned)(nrand48(game->random) >> 8) % choices;
}

/* The oracle opens every file, which makes the tracker look at it. So it comes after the tracker's answer,
 * and the tracker is often left to settle before it begins. */
static void toggle_mark(struct game *game, unsigned slot)
{
    struct picture *before = &game->before[slot];
    if (!game->marks[slot]) {
        *before = take_picture(game->rig->dir);
        if (pick(game, 3))
            settle(game->rig);
        game->marks[slot] = tracker_begin(game->rig->tracker);
        return;
    }
    scoped_str actual = ended(game->rig->tracker, game->marks[slot]);
    struct picture after = take_picture(game->rig->dir);
    scoped_buf expected = {0};
    buf_add(&expected, "", 0);
    for (size_t i = 0; i < after.count; i++) {
        const struct sighting *file = &after.files[i], *old = NULL;
        if (before->count)
            old = bsearch(file, before->files, before->count, sizeof *file, sighting_order);
        if (old && str_is(old->state, file->state))
            continue;
        buf_printf(&expected, "%c%s:%" PRId64 " ", old ? '~' : '+', file->path, file->size);
        game->changes_seen++;
    }
    CHECK_TEXT(actual, expected.data);
    game->failed |= !str_is(actual, expected.data);
    game->marks[slot] = NULL;
    picture_free(before);
    picture_free(&after);
}

struct place {
    int dir;
    char path[8];
};

/* There are so few names that operations meet. Directories are mostly a and b, and files x, y and z. */
static struct place pick_place(struct game *game, bool for_dir)
{
    struct place place = {.dir = pick(game, 6) ? game->rig->dir : game->rig->outside};
    char *end = place.path;
    for (unsigned depth = pick(game, for_dir ? 2 : 3); depth; depth--) {
        *end++ = "ab"[pick(game, 2)];
        *end++ = '/';
    }
    *end = pick(game, 12) == 0 ? "ax"[pick(game, 2)] : for_dir ? "ab"[pick(game, 2)] : "xyz"[pick(game, 3)];
    return place;
}

static int open_place(const struct place *place, int flags)
{
    return openat(place->dir, place->path, flags | O_NOFOLLOW | O_CLOEXEC, 0644);
}

static void write_letter(struct game *game, int fd)
{
    char letter = (char)('a' + pick(game, 26));
    off_t size = lseek(fd, 0, SEEK_END);
    CHECK(fd < 0 || pwrite(fd, &letter, 1, pick(game, 2) ? size : 0) == 1);
}

static void write_through_mapping(struct game *game, int fd)
{
    char letter = (char)('a' + pick(game, 26));
    char *map = lseek(fd, 0, SEEK_END) > 0 ? mmap(NULL, 1, PROT_WRITE, MAP_SHARED, fd, 0) : MAP_FAILED;
    if (map != MAP_FAILED) {
        *map = letter;
        munmap(map, 1);
    }
}

/* Without a watch on each file, a new link from outside is the one thing that goes unseen. */
static bool may_link(const struct game *game, const struct place *from, const struct place *to)
{
    const struct rig *rig = game->rig;
    return rig->level == WATCH_ALL_FILES || rig->level == WATCH_NOTHING || from->dir == rig->outside ||
           to->dir == rig->dir;
}

/* Many of these fail, for want of a file or of a parent, and that is as good as any other outcome. */
static void operate(struct game *game)
{
    unsigned kind = pick(game, 24);
    struct place place = pick_place(game, kind < 6), other = pick_place(game, kind < 5);
    int *held = &game->held[pick(game, HELD)];
    scoped_fd fd = -1;
    switch (kind) {
    case 0 ... 2:
        mkdirat(place.dir, place.path, 0755);
        break;
    case 3:
        renameat(place.dir, place.path, other.dir, other.path);
        break;
    case 4:
        if (pick(game, 3) == 0)
            remove_tree(place.dir, place.path);
        break;
    case 5:
    case 6:
        renameat2(place.dir, place.path, other.dir, other.path, pick(game, 2) ? RENAME_EXCHANGE : 0);
        break;
    case 7 ... 12:
        write_letter(game, fd = open_place(&place, O_WRONLY | O_CREAT | (pick(game, 4) ? 0 : O_TRUNC)));
        break;
    case 13:
        unlinkat(place.dir, place.path, 0);
        break;
    case 14:
    case 15:
        if (!may_link(game, &place, &other) || linkat(place.dir, place.path, other.dir, other.path, 0) < 0)
            break;
        if (pick(game, 2))
            write_letter(game, fd = open_place(&other, O_WRONLY));
        if (pick(game, 2))
            unlinkat(other.dir, other.path, 0);
        break;
    case 16:
        fd = open_place(&place, O_PATH);
        chmod(fd_link(fd).path, pick(game, 2) ? 0700 : 0755);
        break;
    case 17:
        utimensat(place.dir, place.path, NULL, AT_SYMLINK_NOFOLLOW);
        break;
    case 18:
        if (symlinkat("nowhere", place.dir, place.path) == 0 && pick(game, 2))
            unlinkat(place.dir, place.path, 0);
        break;
    case 19:
    case 20:
        fd_drop(held);
        *held = open_place(&place, O_RDWR);
        break;
    case 21:
        write_letter(game, *held);
        break;
    default:
        write_through_mapping(game, *held);
    }
}

/* Another process changes the tree while the tracker is in the middle of reading it. */
static void race(struct game *game)
{
    fflush(stdout);
    pid_t writer = fork();
    if (writer == 0) {
        for (int i = 0; i < RACE_STEPS; i++)
            operate(game);
        _exit(0);
    }
    int status = -1;
    while (writer > 0 && waitpid(writer, &status, WNOHANG) == 0)
        idle(game->rig->tracker);
    CHECK(status == 0);
}

/* So many records that the log is compacted while marks are open. */
static void churn(const struct rig *rig)
{
    scoped_fd dir = make_dirs(rig->dir, "padding/churn", 0755);
    put_many(dir, "", 300);
    idle(rig->tracker);
    CHECK(remove_tree(rig->dir, "padding/churn") == 0);
}

static void play(enum watch_level level, unsigned short seed)
{
    scoped_rig rig = rig_make(level);
    struct game game = {.rig = &rig, .random = {1, seed, 1}, .held = {-1, -1, -1}};
    for (int i = 0; i < 100; i++)
        operate(&game);
    settle(&rig);
    for (int step = 0; step < STEPS && !game.failed; step++) {
        unsigned kind = pick(&game, 40);
        if (kind < 4)
            toggle_mark(&game, pick(&game, MARKS));
        else if (kind == 4)
            tracker_drain(rig.tracker);
        else if (kind == 5)
            idle(rig.tracker);
        else if (kind == 6 && pick(&game, 4) == 0)
            race(&game);
        else if (kind == 7 && pick(&game, 6) == 0)
            churn(&rig);
        else
            operate(&game);
    }
    for (unsigned slot = 0; slot < MARKS; slot++)
        if (game.marks[slot])
            toggle_mark(&game, slot);
    for (size_t i = 0; i < HELD; i++)
        fd_drop(&game.held[i]);
    CHECK(game.changes_seen > 0);
    if (game.failed)
        printf("# at level %d, with seed %u\n", level, seed);
}

TEST(random_operations_under_overlapping_marks_agree_with_reading_every_file)
{
    const char *asked = getenv("SEEDS");
    long seeds = asked ? strtol(asked, NULL, 10) : 3;
    for (long seed = 0; seed < seeds; seed++)
        for (enum watch_level level = 0; level <= WATCH_NOTHING; level++)
            play(level, (unsigned short)seed);
}
