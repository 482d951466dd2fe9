#include "named/sign.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/units.h"
#include "named/names.h"
#include "supervisor/memory_use.h"

#define FILE_NAME "kern-sign"

struct json_out *sign_begin(const struct settings *settings)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_int(out, "pid", getpid());
    json_put_text(out, "name", settings->name);
    json_put_text(out, "image", settings->image);
    json_put_bool(out, "persist", settings->persist);
    json_open_array(out, "ports");
    return out;
}

void sign_end(struct json_out *out)
{
    static int file = -1;
    json_close_array(out);
    json_close_object(out);
    scoped_str line = json_end(out);
    __attribute__((unused)) scoped_fd old = file;
    if ((file = memfd_create(FILE_NAME, MFD_CLOEXEC)) >= 0)
        write_all(file, line, strlen(line));
}

/* Code in a box could put up one too, and is passed over. */
static bool may_have_sign(pid_t pid)
{
    char status[4096];
    return proc_read(pid, "status", status, sizeof status) > 0 && str_after(status, "Name:\tkern") &&
           keyed_number(status, "Uid:") == getuid() && proc_depth(pid) == proc_depth(getpid());
}

static struct json *read_sign(pid_t pid)
{
    scoped_dir fds = may_have_sign(pid) ? proc_list(pid, "fd") : NULL;
    for (struct dirent *entry; fds && (entry = dir_next(fds));) {
        char target[64] = "";
        if (readlinkat(dirfd(fds), entry->d_name, target, sizeof target - 1) < 0 ||
            !str_after(target, "/memfd:" FILE_NAME " "))
            continue;
        /* A child has its parent's for a moment. */
        struct json *sign = json_parse_file(dirfd(fds), entry->d_name, MIB);
        if (json_get_count(sign, "pid") == pid)
            return sign;
        json_free(sign);
    }
    return NULL;
}

/* Templates have capabilities, and code has none. */
static bool runs_code(pid_t pid)
{
    char status[4096];
    return proc_read(pid, "status", status, sizeof status) > 0 && !str_after(status, "Name:\tkern-init\n") &&
           strstr(status, "\nCapPrm:\t0000000000000000\n") && !strstr(status, "\nState:\tZ") &&
           proc_depth(pid) > proc_depth(getpid());
}

static void measure(struct listed *listed)
{
    scoped_procs procs = procs_from(listed->pid);
    struct memory_tally tally = {0};
    each_item (proc, &procs)
        if (runs_code(proc->pid)) {
            listed->processes++;
            memory_count(&tally, proc, &(struct fd_memory){0});
        }
    listed->memory = tally.private + tally.shared;
    listed->age = clock_read(CLOCK_BOOTTIME) - proc_origin(listed->pid).born;
}

static int oldest_first(const void *a, const void *b)
{
    int64_t first = ((const struct listed *)a)->age, second = ((const struct listed *)b)->age;
    return (first < second) - (first > second);
}

struct listing signs_find(void)
{
    struct listing found = {0};
    scoped_dir all = dir_open(AT_FDCWD, "/proc");
    for (struct dirent *entry; (entry = dir_next(all));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct json *sign = pid > 0 ? read_sign(pid) : NULL;
        if (!sign)
            continue;
        /* One of another store's cannot be reached by its name from here. */
        const char *name = json_get_text(sign, "name");
        struct listed *listed = array_push(found.items, found.count);
        *listed = (struct listed){pid, sign, .name = name && name_holder(name) == pid ? name : NULL};
        measure(listed);
    }
    if (found.count)
        qsort(found.items, found.count, sizeof *found.items, oldest_first);
    return found;
}

void listing_free(struct listing *listing)
{
    each_item (listed, listing)
        json_free(listed->sign);
    free(listing->items);
}
