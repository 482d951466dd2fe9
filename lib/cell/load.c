#include "cell/load.h"

#include <sched.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/procs.h"

/* After so much CPU time a box holds no other back, or two endless loops would hold up everything. */
#define TURN SECOND
#define BUSY_PAUSE (2 * MS)
#define LONGEST_BUSY_PAUSE (8 * MS)
#define LONGEST_PAUSE (100 * MS)

size_t load_seats(const struct settings *settings)
{
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
    int64_t share = settings->cpus ? MIN(settings->cpus, 1000) : 1000;
    /* One more, so that no core stands idle between a box's falling asleep and the look that finds it so. */
    return (size_t)(cores * 1000 / share + 1);
}

static void look(struct box_load *load, pid_t init)
{
    scoped_procs procs = procs_from(init);
    bool was_asleep = load->is_asleep, is_first = !load->pause;
    load->is_asleep = !procs_are_busy(&procs);
    if (!load->is_asleep || is_first) {
        int64_t cpu = procs_cpu(&procs);
        load->first_cpu = is_first ? cpu : load->first_cpu;
        load->has_had_its_turn = cpu - load->first_cpu > TURN;
    }
    load->pause = is_first || load->is_asleep != was_asleep ? BUSY_PAUSE : load->pause + load->pause / 2;
    load->pause = MIN(load->pause, load->is_asleep ? LONGEST_PAUSE : LONGEST_BUSY_PAUSE);
}

bool load_takes_seat(struct box_load *load, pid_t init, int64_t *look_again)
{
    if (load->has_had_its_turn)
        return false;
    if (now() >= load->next_look) {
        /* The first call only sets the time: a box that has just been given its work may not have woken yet.
         */
        if (init && load->next_look)
            look(load, init);
        load->next_look = now() + MAX(load->pause, BUSY_PAUSE);
    }
    *look_again = MIN(*look_again, load->next_look);
    return !load->is_asleep && !load->has_had_its_turn;
}
