#include "supervisor/call.h"

#include <signal.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/packet.h"
#include "base/waiter.h"
#include "spec/call_order.h"
#include "supervisor/evidence.h"

#define KILL_AGAIN MS
#define LOOK_AGAIN (100 * MS)

/* A leaf serves one call after another, as making one costs a third of a brief command. */
static struct cgroup_leaf *take_leaf(struct call *call)
{
    struct lasting *lasting = call->lasting;
    struct cgroup_leaf made;
    while (call->leaf < lasting->leaf_count && lasting->leaves[call->leaf].is_taken)
        call->leaf++;
    if (call->leaf == lasting->leaf_count) {
        if (cgroup_leaf_open(&made, &lasting->box->cgroup, call->leaf) < 0)
            return NULL;
        array_push(lasting->leaves, lasting->leaf_count)->leaf = made;
    }
    lasting->leaves[call->leaf].is_taken = true;
    return &lasting->leaves[call->leaf].leaf;
}

static int send_order(const struct run *run, const struct cgroup_leaf *leaf, const int *streams, int template)
{
    struct call_order order = {template >= 0           ? WITH_TEMPLATE
                               : leaf->birthplace >= 0 ? WITH_BIRTHPLACE
                                                       : WITH_NO_MORE};
    struct packet packet = {.head = &order, sizeof order, .fd_count = CALL_DOORS};
    memcpy(packet.fds, streams, CALL_STATUS * sizeof *streams);
    packet.fds[CALL_STATUS] = run->status_peer;
    for (size_t i = 0; i < leaf->doors.count; i++)
        packet.fds[packet.fd_count++] = leaf->doors.fds[i];
    if (order.last != WITH_NO_MORE)
        packet.fds[packet.fd_count++] = template >= 0 ? template : leaf->birthplace;
    return packet_send(run->call.lasting->box->status, &packet) < 0
               ? fail("the sandbox's box has ended, or takes no call: %m")
               : 0;
}

int call_start(struct run *run, struct lasting *lasting, const int *streams, int template)
{
    struct run *box = lasting->box;
    struct call *call = &run->call;
    *call = (struct call){lasting, run, lasting->calls, {box->box_pid, .is_call = true}, .namespace = -1};
    lasting->calls = call;
    run->disk.call = &call->family;
    run->disk.top = run->box_pid = box->box_pid;
    run->child_is_box = true;
    run->verdict->caps = box->verdict->caps;
    run->forks_refused_before = box->counted.forks_refused;
    each_item (note, &box->verdict->notes)
        evidence_add_once(&run->verdict->notes, *note);
    const struct cgroup_leaf *leaf = take_leaf(call);
    if (!leaf || run_open_status(run) < 0 || send_order(run, leaf, streams, template) < 0)
        return -1;
    fd_drop(&run->status_peer);
    watchdog_hurry(&box->watchdog);
    return 0;
}

void call_take_program(struct run *run, pid_t pid, pid_t pid_in_box, int namespace)
{
    struct call *call = &run->call;
    struct stat info;
    call->family.program = pid;
    call->family.mark = fstat(namespace, &info) == 0 ? info.st_ino : 0;
    call->pid_in_box = pid_in_box;
    call->namespace = namespace;
    /* The box's watchdog cannot tell whose pages they are, and the calls of one template share them. */
    struct watchdog *watchdog = &call->lasting->box->watchdog;
    watchdog->inherited = MAX(watchdog->inherited, run->watchdog.inherited);
}

struct call *call_of_thread(const struct lasting *lasting, pid_t thread)
{
    uint64_t mark = namespace_of(thread, "cgroup");
    struct call *call = lasting->calls;
    while (call && call->family.program != thread && (!mark || call->family.mark != mark))
        call = call->next;
    return call;
}

void call_signal(struct run *run, int signal)
{
    pid_t program = run->call.family.program;
    /* A request to end goes to the whole job, as from a terminal: a shell would wait for its child first. */
    bool to_job = signal_asks_to_end(signal);
    run->call.sent_signal = signal;
    if (program && (!to_job || kill(-program, signal) < 0))
        kill(program, signal);
}

void call_consult_cgroup(struct run *run)
{
    struct lasting *lasting = run->call.lasting;
    struct run *box = lasting->box;
    run->watchdog.most_mapped = box->watchdog.most_mapped;
    run->watchdog.most_tasks = MAX(run->watchdog.most_tasks, box->watchdog.last_tasks);
    if (!box->cgroup.driver)
        return;
    run->counted.forks_refused = box->counted.forks_refused = cgroup_forks_refused(&box->cgroup);
    if (cgroup_leaf_has_lost_one(&lasting->leaves[run->call.leaf].leaf, &box->cgroup) &&
        (lasting->has_run_out |= cgroup_out_of_memory(&box->cgroup)))
        evidence_blame_cap(run, CAP_MEMORY);
}

void call_add_news(const struct run *run, struct verdict *verdict)
{
    strv_extend(&verdict->notes, run->call.lasting->news.items);
    strv_free(&run->call.lasting->news);
}

/* A process that forks and exits over and over is gone before a signal finds it, but its group is not. Until
 * it has a session, the program is in PID 1's. */
static struct procs stop_groups(const void *context)
{
    const struct family *family = context;
    struct procs found = procs_of(*family);
    for (size_t i = 1; i < found.count; i++) {
        pid_t group = proc_origin(found.items[i].pid).group;
        if (group > 1 && group != family->top)
            kill(-group, SIGSTOP);
    }
    return found;
}

/* A filter's listener hangs up when the last process under it has been reaped. */
static bool is_filter_in_use(const struct run *run)
{
    struct pollfd listener = {run->listener, 0, 0};
    return run->call.has_own_listener && run->listener >= 0 && poll(&listener, 1, 0) == 0;
}

/* Returns whether any was left. */
static bool kill_family(struct run *run)
{
    fd_drop(&run->admission.hatch); /* a template's child that waits there gives up */
    if (!run->was_killed && run->call.family.mark) {
        scoped_procs family = procs_of(run->call.family);
        run->uncollected_cpu = procs_cpu(&family) + run->usage_so_far.cpu;
        for (size_t i = 1; i < family.count; i++) {
            struct process_usage usage;
            proc_usage(family.items[i].pid, &usage);
            run->watchdog.peak = MAX(run->watchdog.peak, usage.largest_resident - run->watchdog.inherited);
        }
        diskwatch_count(&run->disk);
        run->was_killed = true;
    }
    return procs_kill(stop_groups, &run->call.family) || is_filter_in_use(run);
}

/* PID 1 has hung up with no word of the program's end. If there was a program, the box is ending. Its own
 * verdict goes first, so that kern-cell knows of the loss when it gets this one. */
static void take_loss(struct run *run)
{
    const struct run *box = run->call.lasting->box;
    if (run->call.family.mark && run->call.family.top) {
        run->stopping = true;
        return;
    }
    if (run->call.family.mark)
        verdict_blame(run->verdict, FAULT_KILLED, SIGKILL, NULL, "the sandbox's box has ended%s%s",
                      box->verdict->fault ? ": " : "", box->verdict->fault ? box->verdict->message : "");
    else if (!run->failure.error)
        verdict_blame(run->verdict, FAULT_STARTUP_FAILED, 0, NULL,
                      "the sandbox's box did not start the call");
    run->program_status = SIGKILL;
    run->is_empty = true;
}

bool call_is_over(struct run *run)
{
    if (run->status < 0 && !run->is_empty)
        take_loss(run);
    if (run->is_empty && !run->stopping && !run->verdict->delivered)
        call_consult_cgroup(run);
    return !(run->stopping && kill_family(run)) && run->is_empty;
}

/* It runs on with no program, no deadline and no owner. */
static void linger(struct run *run)
{
    run->call.is_lingering = true;
    run->is_empty = run->verdict->delivered = false;
    run->control.fd = -1;
    run->deadline = run->cpu_due = run->queue.due = NEVER;
    verdict_clear(run->verdict);
    diskwatch_begin(&run->disk, 0);
}

/* A walk can miss a process while PID 1 adopts it, and the next then finds it. */
static bool finds_processes(struct family family)
{
    for (int walks = 0; walks < 2; walks++) {
        scoped_procs found = procs_of(family);
        if (found.count > 1)
            return true;
    }
    return false;
}

/* The last of them is reaped as an orphan, so only that calls for another look. */
static bool has_processes(struct run *run)
{
    struct call *call = &run->call;
    if (!call->has_left_others || !call->family.top)
        return false;
    if (call->has_own_listener)
        return is_filter_in_use(run);
    if (call->is_lingering && now() < call_due(run))
        return true;
    call->orphan_reports = call->lasting->orphan_reports;
    call->next_look = now() + LOOK_AGAIN;
    return finds_processes(call->family);
}

bool call_is_gone(struct run *run)
{
    struct call *call = &run->call;
    if (run->stopping ? kill_family(run) : has_processes(run)) {
        if (!run->stopping && !call->is_lingering)
            linger(run);
        return false;
    }
    if (call->is_lingering)
        call_consult_cgroup(run);
    if (call->is_lingering && run->verdict->fault && call->family.top) {
        scoped_str note = xasprintf("what an earlier call had left running was ended as %s: %s",
                                    fault_name(run->verdict->fault), run->verdict->message);
        evidence_add_once(&call->lasting->news, note);
    }
    return true;
}

int64_t call_due(const struct run *run)
{
    const struct call *call = &run->call;
    if (run->stopping || !call->family.top)
        return now() + KILL_AGAIN;
    return call->is_lingering && !call->has_own_listener &&
                   call->orphan_reports != call->lasting->orphan_reports
               ? call->next_look
               : NEVER;
}

void call_free(struct run *run)
{
    struct call *call = &run->call;
    struct lasting *lasting = call->lasting;
    struct call **place = &lasting->calls;
    while (*place != call)
        place = &(*place)->next;
    *place = call->next;
    fd_drop(&call->namespace);
    if (run->verdict->fault == FAULT_DISK_FULL)
        lasting->orphan_overruns = 0;
    if (call->leaf < lasting->leaf_count) {
        /* A second victim's end must not be held against the next call. */
        if (run->verdict->fault)
            cgroup_leaf_has_lost_one(&lasting->leaves[call->leaf].leaf, &lasting->box->cgroup);
        lasting->leaves[call->leaf].is_taken = false;
    }
    lasting->box->watchdog.inherited = 0;
    for (const struct call *other = lasting->calls; other; other = other->next)
        lasting->box->watchdog.inherited =
            MAX(lasting->box->watchdog.inherited, other->run->watchdog.inherited);
}
