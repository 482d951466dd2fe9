#include "supervisor/diskwatch.h"

#include <linux/magic.h>
#include <sys/param.h>
#include <sys/statfs.h>

#include "base/clock.h"
#include "base/units.h"
#include "spec/caps.h"

/* About as fast as a process can fill the page cache. */
#define WRITE_BYTES_PER_MS (2 * MIB)
/* How long a box, or its verdict, waits for a look. */
#define PATIENCE (10 * SECOND)
/* How often the counters are read under a small cap, whatever free space says. */
#define ROUTINE (100 * MS)
/* Files are stamped by a clock that is up to this far behind. */
#define TICK (10 * MS)
/* fallocate stamps its file as it begins, and may go on reserving space for this long. */
#define LONGEST_CALL SECOND

enum {
    /* A look is due after this fraction of the cap, which bounds what can be put down to the wrong party. */
    FRACTION = 32,
    /* Unless the cap is at stake, looks take at most this fraction of the time. */
    DUTY = 20,
    FIRST_TRIES = 6,
    /* A look at so many takes about a millisecond, and counts as free. */
    FEW_FILES = 500,
    /* A box that has done less than this fraction of an equal share is spared. */
    SHARE = 8
};

#define each_writer(writer, watch)                                                                           \
    for (struct disk_writer * (writer) = (watch)->writers; (writer); (writer) = (writer)->next)

void diskwatch_join(struct diskwatch *watch, struct disk_writer *writer)
{
    *writer = (struct disk_writer){watch, .next = watch->writers};
    watch->writers = writer;
}

static struct disk_effort less(struct disk_effort a, struct disk_effort b)
{
    return (struct disk_effort){a.written - b.written, a.mapped - b.mapped, a.cpu - b.cpu};
}

static void raise_figure(int64_t *own, int64_t *total, int64_t seen)
{
    *total += MAX(0, seen - *own);
    *own = MAX(*own, seen);
}

static struct family family_of(const struct disk_writer *writer)
{
    return writer->call ? *writer->call : (struct family){.top = writer->top};
}

/* Returns whether the figures are whole: those of a process that is ending show only once it is reaped. */
static bool count(struct disk_writer *writer)
{
    struct diskwatch *watch = writer->watch;
    struct disk_effort *own = &writer->effort;
    struct process_usage usage = writer->ended;
    if (!writer->has_begun || !watch->volumes.count)
        return true;
    scoped_procs procs = writer->top ? procs_of(family_of(writer)) : (struct procs){0};
    struct count_flaws flaws = procs_add_writes(&procs, &usage);
    int64_t written = MAX(usage.bytes_written, watch->is_off_disk ? usage.bytes_passed : 0);
    /* A fall shows that a child has gone, and taken its counters with it. */
    int64_t hidden_cpu = flaws.is_hidden ? llabs(usage.cpu - writer->cpu_seen) : 0;
    writer->cpu_seen = usage.cpu;
    watch->has_hidden_effort |= hidden_cpu > 0;
    raise_figure(&own->written, &watch->effort.written, written);
    raise_figure(&own->mapped, &watch->effort.mapped,
                 watch->is_off_disk ? usage.page_faults * sysconf(_SC_PAGESIZE) : 0);
    raise_figure(&own->cpu, &watch->effort.cpu, MAX(usage.cpu, own->cpu + hidden_cpu + flaws.is_running));
    return !flaws.is_in_flux && procs.count != 1;
}

void diskwatch_count(struct disk_writer *writer)
{
    count(writer);
}

static bool count_all(struct diskwatch *watch)
{
    bool is_whole = true;
    watch->counted_at = now();
    each_writer (writer, watch)
        is_whole &= count(writer);
    return is_whole;
}

/* Returns by how much it has fallen. */
static int64_t sample_free_space(struct diskwatch *watch)
{
    bool is_busy = false;
    int64_t total = 0;
    each_writer (writer, watch) {
        is_busy |= writer->is_busy;
        watch->busy_samples += writer->is_busy && !writer->awaited_look;
    }
    for (size_t i = 0; i < watch->volumes.count; i++) {
        struct watched_volume *volume = &watch->volumes.items[i];
        int64_t fall = volume->free < 0 ? 0 : volume->free - disk_free(volume->fd);
        volume->free -= fall;
        watch->fallen += is_busy ? MAX(0, fall) : watch->has_size ? llabs(fall) : 0;
        watch->net_fall += is_busy ? fall : 0;
        total += fall;
    }
    return total;
}

/* How much may have been added since the last look. Space that others free hides a fall, but not a write. */
static int64_t unseen(const struct diskwatch *watch)
{
    int64_t written = watch->effort.written - watch->last.effort.written;
    /* Off a disk, that figure also has all that goes through pipes. */
    bool is_telling = !watch->is_off_disk || disk_cap_is_small(watch->limit);
    return MAX(watch->fallen - watch->last.fallen, is_telling ? written : 0);
}

static bool is_at_stake(const struct diskwatch *watch)
{
    return unseen(watch) > MAX(0, watch->limit - watch->grown);
}

static bool is_stale(const struct diskwatch *watch)
{
    return unseen(watch) > watch->limit / FRACTION;
}

/* Then there is no need to rely on free space. */
static bool is_cheap(const struct diskwatch *watch)
{
    return disk_cap_is_small(watch->limit) && !watch->last_cost;
}

static void schedule(struct diskwatch *watch)
{
    int64_t milliseconds = (watch->limit - watch->grown - unseen(watch)) / WRITE_BYTES_PER_MS, least = 20;
    each_writer (writer, watch)
        least = writer->is_busy ? 1 : least;
    /* Of several runs that are due at once, only the first takes a step. */
    watch->due = now() + (watch->look ? MS / 20 : MAX(least, MIN(milliseconds, 250)) * MS);
}

static bool is_on_disk(int fd)
{
    struct statfs info = {0};
    fstatfs(fd, &info);
    uint32_t type = (uint32_t)info.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == F2FS_SUPER_MAGIC;
}

/* Each box of a sandbox may bring a directory of its own. */
static void forget_removed(struct watched_volumes *volumes)
{
    size_t kept = 0;
    for (size_t i = 0; i < volumes->count; i++) {
        struct stat info;
        if (fstat(volumes->items[i].fd, &info) == 0 && S_ISDIR(info.st_mode) && !info.st_nlink)
            close(volumes->items[i].fd);
        else
            volumes->items[kept++] = volumes->items[i];
    }
    volumes->count = kept;
}

void diskwatch_add(struct diskwatch *watch, int fd, int64_t free)
{
    struct watched_volume added = {fd, .free = free};
    fstat(fd, &added.identity);
    for (size_t i = 0; i < watch->volumes.count; i++) {
        const struct stat *known = &watch->volumes.items[i].identity;
        if (same_file(known, &added.identity)) {
            close(fd);
            return;
        }
    }
    if (!watch->look)
        forget_removed(&watch->volumes);
    for (size_t i = 0; i < watch->volumes.count; i++)
        if (watch->volumes.items[i].identity.st_dev == added.identity.st_dev &&
            watch->volumes.items[i].free >= 0)
            added.free = -1;
    if (!watch->volumes.count)
        watch->settled.wall_time = clock_read(CLOCK_REALTIME) - SECOND;
    watch->is_off_disk |= !is_on_disk(fd);
    *array_push(watch->volumes.items, watch->volumes.count) = added;
    schedule(watch);
}

void diskwatch_begin(struct disk_writer *writer, int64_t late)
{
    struct diskwatch *watch = writer->watch;
    int64_t counted = watch->net_fall, fall = sample_free_space(watch);
    /* It may have reserved that much already. Only a look can tell, by when the files were changed. */
    if (!watch->has_size && watch->net_fall == counted && fall > watch->limit / FRACTION) {
        watch->fallen += fall;
        watch->net_fall += fall;
        watch->settled.wall_time = clock_read(CLOCK_REALTIME) - late - TICK;
        watch->settled.effort = watch->effort;
    }
    writer->has_begun = writer->is_busy = true;
    schedule(watch);
    if (is_stale(watch))
        watch->due = now();
}

static void hold(struct disk_writer *writer)
{
    if (writer->held_since || !writer->top || writer->is_blamed)
        return;
    count(writer);
    if (writer->effort.written == writer->answered_for.written)
        return;
    writer->held = procs_pause(family_of(writer));
    writer->held_since = now();
}

static void release_all(struct diskwatch *watch)
{
    each_writer (writer, watch) {
        if (writer->is_blamed)
            continue;
        writer->time_lost += writer->held_since ? now() - writer->held_since : 0;
        writer->held_since = 0;
        procs_resume(&writer->held);
    }
}

static void begin_look(struct diskwatch *watch, bool holds_writers, bool seeks_holes)
{
    disk_look_free(watch->look);
    watch->look = disk_look_new(&watch->volumes, watch->settled.wall_time, seeks_holes);
    watch->looks_begun++;
    watch->holds_writers = holds_writers;
    int64_t lag = TICK;
    each_writer (writer, watch) {
        lag = writer->is_busy && !writer->awaited_look ? LONGEST_CALL : lag;
        if (holds_writers)
            hold(writer);
        count(writer);
        writer->effort_at_look = writer->effort;
        scoped_procs procs =
            writer->top && writer->has_begun ? procs_of(family_of(writer)) : (struct procs){0};
        disk_look_add_deleted(watch->look, &procs);
    }
    watch->begun = (struct disk_mark){
        watch->effort,      watch->fallen, watch->net_fall, now(), clock_read(CLOCK_REALTIME) - lag,
        watch->busy_samples};
}

/* Since the settled look, whoever made it. */
static int64_t change_in_size(const struct diskwatch *watch)
{
    int64_t fall = watch->begun.net_fall - watch->settled.net_fall;
    int64_t change = watch->look->size - watch->settled_size;
    return !watch->has_size ? fall : watch->look->is_partial ? MAX(change, fall) : change;
}

static int64_t most_from_boxes(const struct diskwatch *watch)
{
    struct disk_effort done = less(watch->effort, watch->settled.effort);
    return watch->has_hidden_effort ? INT64_MAX
                                    : done.written + done.mapped + (done.cpu ? watch->look->unwritten : 0);
}

/* Whether the boxes' writes explain that growth. If not, all that is known is who has run. */
static bool is_written(const struct diskwatch *watch, int64_t grown)
{
    return watch->effort.written - watch->last.effort.written >= (grown - watch->grown) / 2;
}

/* A filesystem adds blocks of its own to a file some time after it was written, which is nobody's doing. */
static bool is_too_much(const struct diskwatch *watch, int64_t grown)
{
    int64_t slack = watch->found_over || !is_written(watch, grown) ? MIN(watch->limit / 16, MIB) : 0;
    return grown > MAX(watch->grown, MAX(watch->limit, watch->found_over) + slack);
}

static void blame(struct diskwatch *watch, bool by_writes)
{
    struct disk_effort all = less(watch->effort, watch->last.effort);
    int64_t boxes = 0;
    each_writer (writer, watch)
        boxes += writer->has_begun;
    each_writer (writer, watch) {
        struct disk_effort own = less(writer->effort, writer->answered_for);
        writer->is_blamed |= by_writes ? own.written * SHARE * boxes > all.written
                                       : own.cpu * SHARE * boxes > MAX(0, all.cpu - watch->cleared_cpu);
    }
}

static void conclude(struct diskwatch *watch)
{
    const struct disk_look *look = watch->look;
    bool is_whole = count_all(watch), was_idle = watch->busy_samples == watch->settled.busy_samples;
    int64_t change = change_in_size(watch), most = most_from_boxes(watch);
    int64_t grown = watch->settled_grown + MIN(change, most);
    /* The caller can clear away what the boxes have made, but gives them no room by removing its own files.
     */
    if (was_idle)
        grown = MAX(grown, MIN(0, watch->settled_grown));
    /* Otherwise what seems to be the caller's may yet turn out to be a box's. */
    bool is_final = is_whole || change <= most || was_idle;
    /* A walk can miss a file that is renamed meanwhile, and nobody would have written it when it is back. */
    is_final &= change >= 0 || was_idle || watch->effort.cpu == watch->begun.effort.cpu;
    bool is_over = is_too_much(watch, grown), has_raced = false;
    each_writer (writer, watch)
        has_raced |= writer->effort.written > writer->effort_at_look.written;
    /* What is moved during a walk can be counted twice. */
    if (is_over && (look->is_partial || (has_raced && look->steps > 1)) && !watch->holds_writers) {
        begin_look(watch, true, look->seeks_holes);
        return;
    }
    bool may_be_reserved =
        change > most && watch->effort.cpu > watch->settled.effort.cpu && !look->seeks_holes;
    if (may_be_reserved && !is_over) {
        begin_look(watch, watch->holds_writers, true);
        return;
    }
    if (is_over)
        blame(watch, is_written(watch, grown));
    watch->found_over = is_over ? grown : grown > watch->limit ? MIN(grown, watch->found_over) : 0;
    each_writer (writer, watch)
        if (writer->is_busy || writer->answered_for.cpu < writer->effort_at_look.cpu)
            writer->answered_for = writer->effort_at_look;
    if (!watch->has_size || (is_final && !may_be_reserved && !look->is_partial)) {
        watch->settled = watch->begun;
        watch->settled_size = look->size;
        watch->settled_grown = grown;
        watch->has_size = true;
        watch->has_hidden_effort = false;
    }
    watch->grown = grown;
    watch->cleared_cpu = 0;
    watch->last = watch->begun;
    watch->last_cost = look->files > FEW_FILES ? (int64_t)look->steps * DISK_LOOK_STEP : 0;
    watch->looks_done = watch->looks_begun;
    disk_look_free(watch->look);
    watch->look = NULL;
    release_all(watch);
}

/* The first look has only free space to say what went before it, so the two must be of one moment. */
static bool is_first_look_spoiled(struct diskwatch *watch)
{
    if (watch->has_size || watch->looks_begun >= FIRST_TRIES)
        return false;
    sample_free_space(watch);
    return watch->net_fall - watch->begun.net_fall > watch->limit / FRACTION;
}

static void step(struct diskwatch *watch)
{
    if (disk_look_step(watch->look)) {
        if (is_first_look_spoiled(watch))
            begin_look(watch, true, true);
        else
            conclude(watch);
        return;
    }
    if (disk_cap_is_small(watch->limit))
        count_all(watch);
    bool is_outrun = (disk_cap_is_small(watch->limit) && is_at_stake(watch)) ||
                     watch->grown + watch->net_fall - watch->last.net_fall > watch->limit ||
                     (!watch->has_size && watch->net_fall - watch->begun.net_fall > watch->limit / FRACTION);
    if (now() > watch->begun.time + PATIENCE)
        release_all(watch);
    else if (is_outrun)
        each_writer (writer, watch)
            hold(writer);
}

static bool wants_look(struct diskwatch *watch)
{
    each_writer (writer, watch)
        if (writer->awaited_look > watch->looks_begun)
            return true;
    bool is_routine = disk_cap_is_small(watch->limit) && now() > watch->counted_at + ROUTINE;
    bool is_rested = now() > watch->last.time + DUTY * watch->last_cost;
    if (!is_routine && !is_at_stake(watch) && !(is_stale(watch) && is_rested))
        return false;
    count_all(watch);
    /* While no box runs, a look only serves to set aside what the caller adds. */
    if (watch->effort.cpu == watch->last.effort.cpu)
        return watch->has_size && is_stale(watch) && is_rested;
    return is_at_stake(watch) || (is_rested && (is_stale(watch) || is_cheap(watch)));
}

void diskwatch_sample(struct diskwatch *watch)
{
    sample_free_space(watch);
    if (!watch->look && wants_look(watch))
        begin_look(watch, false, false);
    if (watch->look)
        step(watch);
    schedule(watch);
}

int64_t diskwatch_due(const struct disk_writer *writer)
{
    const struct diskwatch *watch = writer->watch;
    if (writer->is_blamed || writer->time_lost ||
        (writer->awaited_look && writer->awaited_look <= watch->looks_done))
        return now();
    return watch->volumes.count && (writer->has_begun || writer->awaited_look) ? watch->due : NEVER;
}

/* One that is under way has passed files that may have changed since. */
static void ask_for_look(struct disk_writer *writer)
{
    writer->awaited_look = writer->watch->looks_begun + 1;
    writer->give_up = now() + PATIENCE;
}

static bool has_had_look(struct disk_writer *writer)
{
    struct diskwatch *watch = writer->watch;
    if (writer->awaited_look > watch->looks_done)
        diskwatch_sample(watch);
    if (writer->awaited_look > watch->looks_done && now() < writer->give_up)
        return false;
    writer->awaited_look = 0;
    return true;
}

bool diskwatch_measure(struct disk_writer *writer)
{
    struct diskwatch *watch = writer->watch;
    if (!writer->awaited_look && watch->volumes.count) {
        sample_free_space(watch);
        if (!watch->has_size || is_stale(watch) || is_at_stake(watch) || is_cheap(watch))
            ask_for_look(writer);
    }
    return has_had_look(writer);
}

bool diskwatch_settle(struct disk_writer *writer)
{
    struct diskwatch *watch = writer->watch;
    if (!writer->awaited_look && writer->is_busy && watch->volumes.count) {
        if (sample_free_space(watch) || !writer->top || disk_cap_is_small(watch->limit))
            count(writer);
        if (is_at_stake(watch) || is_cheap(watch))
            ask_for_look(writer);
    }
    if (!has_had_look(writer))
        return false;
    writer->is_busy = false;
    watch->cleared_cpu += writer->effort.cpu - writer->answered_for.cpu;
    writer->answered_for = writer->effort;
    return true;
}

void diskwatch_leave(struct disk_writer *writer)
{
    struct disk_writer **place = &writer->watch->writers;
    writer->top = 0;
    writer->watch->busy_samples += writer->is_busy;
    count(writer);
    while (*place != writer)
        place = &(*place)->next;
    *place = writer->next;
    procs_free(&writer->held);
}

void diskwatch_free(struct diskwatch *watch)
{
    disk_look_free(watch->look);
    for (size_t i = 0; i < watch->volumes.count; i++)
        close(watch->volumes.items[i].fd);
    free(watch->volumes.items);
}
