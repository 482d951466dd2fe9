#include "supervisor/lasting.h"

#include <signal.h>
#include <sys/param.h>

#include "base/clock.h"
#include "supervisor/evidence.h"

#define ASKING_PAUSE (2 * MS)
/* The kernel writes a long report before it kills. */
#define ASKING_MAX SECOND

enum {
    ORPHAN_OVERRUNS_MAX = 3
};

#define each_call(call, lasting) for (struct call * (call) = (lasting)->calls; (call); (call) = (call)->next)

void lasting_begin(struct run *box)
{
    box->lasting = xcalloc(1, sizeof *box->lasting);
    *box->lasting = (struct lasting){box, .next_asking = NEVER};
    /* It answers for what the processes that PID 1 has adopted wrote before they ended. */
    box->disk.top = 0;
    box->disk.has_begun = true;
}

static void ask_for_victim(struct lasting *lasting)
{
    each_call (call, lasting)
        call_consult_cgroup(call->run);
    lasting->next_asking = now() < lasting->ask_until ? now() + ASKING_PAUSE : NEVER;
}

/* The proxy knows only the box. */
static void share_refusals(struct lasting *lasting)
{
    struct strv *denied = &lasting->box->verdict->egress_denied;
    each_item (host, denied)
        each_call (call, lasting)
            evidence_add_once(&call->run->verdict->egress_denied, *host);
    strv_free(denied);
}

void lasting_advance(struct lasting *lasting)
{
    share_refusals(lasting);
    if (now() >= lasting->next_asking)
        ask_for_victim(lasting);
    each_call (call, lasting)
        call->family.top = call->run->box_pid = lasting->box->box_pid;
}

int64_t lasting_due(const struct lasting *lasting)
{
    return lasting->next_asking;
}

static int64_t weigh(const struct proc *proc, enum cap cap, struct fd_memory *fds)
{
    if (cap == CAP_PIDS)
        return proc->threads;
    struct memory_use use = memory_estimate(&(struct procs){(struct proc[]){{0}, *proc}, 2});
    int64_t before = fds->memfds + fd_memory_buffers(fds);
    fd_memory_add(fds, proc);
    return use.private + use.shared + fds->memfds + fd_memory_buffers(fds) - before;
}

/* What is in no call's namespace, as far as can be seen, is weighed by itself. */
static void end_largest(struct lasting *lasting, enum cap cap)
{
    scoped_procs box = procs_from(lasting->box->box_pid);
    struct fd_memory fds = {0};
    struct call *largest = NULL;
    int64_t most = 0, total = cap == CAP_MEMORY ? memory_stored(&lasting->box->watchdog.stores) : 0;
    pid_t stray = 0;
    each_call (call, lasting)
        call->weight = cap == CAP_MEMORY ? -call->run->watchdog.inherited : 0;
    for (size_t i = 1; i < box.count; i++) {
        struct call *call = call_of_thread(lasting, box.items[i].thread);
        int64_t weight = weigh(&box.items[i], cap, &fds);
        total += weight;
        if (call)
            weight = call->weight += weight;
        if (weight > most) {
            most = weight;
            largest = call;
            stray = box.items[i].pid;
        }
    }
    strmap_free(&fds.seen);
    if (total <= lasting->box->verdict->caps.limit[cap]) /* the culprit has ended by itself */
        return;
    if (largest)
        evidence_blame_cap(largest->run, cap);
    else if (stray)
        kill(stray, SIGKILL);
    else /* files in memory have filled it */
        evidence_blame_cap(lasting->box, cap);
}

/* The calls are blamed by themselves for what their living processes write. Brief orphans cannot be traced to
 * one, so if those go on writing, every call has to end. The processes of a call that is killed become
 * orphans too, but they pass the cap only once more. */
static void shed_writers(struct lasting *lasting)
{
    struct disk_writer *orphans = &lasting->box->disk;
    orphans->is_blamed = false;
    orphans->answered_for = orphans->effort;
    lasting->orphan_overruns++;
    each_call (call, lasting)
        lasting->orphan_overruns = call->run->disk.is_blamed ? 0 : lasting->orphan_overruns;
    if (lasting->orphan_overruns < ORPHAN_OVERRUNS_MAX)
        return;
    lasting->orphan_overruns = 0;
    each_call (call, lasting)
        call->run->disk.is_blamed = true;
}

void lasting_shed(struct lasting *lasting, enum cap cap)
{
    struct run *box = lasting->box;
    bool is_relief_near = !box->box_pid;
    if (cap == CAP_DISK) {
        shed_writers(lasting);
    } else if (!caps_watched(&box->verdict->caps, cap)) {
        lasting->has_run_out = true;
        lasting->next_asking = now();
        lasting->ask_until = now() + ASKING_MAX;
    } else {
        each_call (call, lasting)
            is_relief_near |= call->run->stopping;
        if (!is_relief_near)
            end_largest(lasting, cap);
        watchdog_start_over(&box->watchdog);
    }
}

void lasting_free(struct lasting *lasting)
{
    if (!lasting)
        return;
    for (size_t i = 0; i < lasting->leaf_count; i++)
        cgroup_leaf_close(&lasting->leaves[i].leaf);
    free(lasting->leaves);
    strv_free(&lasting->news);
    free(lasting);
}
