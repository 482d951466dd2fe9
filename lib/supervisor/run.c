#include "supervisor/run.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/cores.h"
#include "base/packet.h"
#include "base/scratch_dir.h"
#include "base/waiter.h"
#include "cgroup/removal.h"
#include "spec/isolation.h"
#include "supervisor/evidence.h"
#include "supervisor/nested_fork.h"

void run_init(struct run *run, struct verdict *verdict, struct time_limits limits, int control, int answers)
{
    *run = (struct run){
        .verdict = verdict,
        .started = now(),
        .deadline = NEVER,
        .cpu_timeout = limits.cpu,
        .usual_cpu_timeout = limits.cpu,
        .cpu_due = NEVER,
        .child_status = -1,
        .status = -1,
        .status_peer = -1,
        .box = -1,
        .listener = -1,
        .root = -1,
        .pid_namespace = -1,
        .admission.hatch = -1,
        .broker = NO_BROKER,
        .program_status = -1,
        .cgroup = NO_CGROUP,
        .watchdog = {.caps = &verdict->caps, .top = getpid(), .stores.segments = -1, .due = NEVER},
        .own_disk = {.limit = verdict->caps.limit[CAP_DISK]},
        .measuring = -1,
        .scratch = -1,
        .queue.due = NEVER,
        .control = {.fd = control, .answers = answers, .waiting = control >= 0, .claimed_exit = -1},
    };
    diskwatch_join(&run->own_disk, &run->disk);
    if (limits.wall && control < 0)
        run_set_deadline(run, run->started, limits.wall);
}

void run_share_disk(struct run *run, struct diskwatch *watch)
{
    diskwatch_join(watch, &run->disk);
}

static bool can_be_excused(const struct run *run)
{
    return run->excused - RUN_PATIENCE < run->timeout;
}

void run_excuse(struct run *run, int64_t span)
{
    if (run->deadline == NEVER || run->verdict->fault || !can_be_excused(run))
        return;
    run->deadline += span;
    run->excused += span;
}

void run_set_deadline(struct run *run, int64_t started, int64_t timeout)
{
    run->started = started;
    run->timeout = timeout;
    run->excused = 0;
    run->cpu_due = run->cpu_timeout ? started : NEVER;
    run->deadline = started + MIN(timeout, NEVER / 2);
    run->queue = (struct queue_watch){.due = started + MIN(timeout / 4, 100 * MS)};
}

int run_open_status(struct run *run)
{
    int ends[2];
    if (status_create(ends) < 0)
        return -1;
    run->status = ends[0];
    run->status_peer = ends[1];
    return 0;
}

pid_t run_fork_chain(struct run *run)
{
    /* The child's end stays open here too. Closed with tickets unread, it would make the next receive fail.
     */
    if (run_open_status(run) < 0 || status_issue_tickets(run->status) < 0)
        return -1;
    pid_t supervisor = getpid();
    if ((run->child = fork()))
        return run->child < 0 ? fail("fork: %m") : run->child;
    close(run->status);
    status_adopt(run->status_peer);
    if (status_export() < 0 ||
        (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 && fail("tie the run to its supervisor: %m")))
        stage_fail();
    if (getppid() != supervisor)
        _exit(128 + SIGKILL);
    signals_release();
    return 0;
}

static void become_box(struct run *run)
{
    close(run->status);
    status_adopt(run->status_peer);
    /* Their lock, which keeps a sweep away, must end with the supervisor. */
    for (size_t i = 0; i < run->cgroup.dir_count; i++)
        close(run->cgroup.dirs[i].fd);
}

/* The other side of caps_await. */
static int send_caps(struct run *run)
{
    const struct cgroup *cgroup = &run->cgroup;
    struct packet packet = {.head = &run->verdict->caps, sizeof run->verdict->caps};
    int result = 0;
    while (!run->init_is_in_cgroup && result >= 0 && packet.fd_count < cgroup->dir_count) {
        result = openat(cgroup->dirs[packet.fd_count].fd, cgroup->driver->members_file, O_WRONLY | O_CLOEXEC);
        packet.fds[packet.fd_count++] = result;
    }
    /* A box that has failed already has said why. */
    if (result < 0 || (packet_send(run->status, &packet) < 0 && errno != EPIPE))
        result = fail("put the box in its cgroup: %m");
    packet_close_fds(&packet);
    return MIN(result, 0);
}

/* It keeps the recorded error. */
static pid_t undo_box(struct run *run, pid_t init)
{
    struct error cause = *error_recorded();
    if (init > 0 && kill(init, SIGKILL) == 0)
        waitpid(init, NULL, 0);
    fd_drop(&run->box);
    cgroup_remove(&run->cgroup);
    error_record(&cause);
    return -1;
}

/* A template's children pass through its cgroup on their way to their own. */
enum {
    CHILDREN_ON_THEIR_WAY = 32
};

pid_t run_fork_box(struct run *run, const struct cgroup_site *site, struct box_start how)
{
    struct caps *caps = &run->verdict->caps;
    /* In v1 no process can be born in a cgroup, so PID 1 stays outside, and begins while that is made. So
     * does a template's or a lasting box's, which must outlast a kill of all in it, and one that is made in a
     * template's PID namespace. */
    bool is_late = site->driver == &cgroup1_driver || (site->driver && how.kind != BOX_PLAIN),
         is_in_cgroup = false;
    bool has_init = !is_late || (how.kind == BOX_FORKED && !how.namespaces);
    const struct cgroup_wish wish = {true, how.kind == BOX_TEMPLATE ? CHILDREN_ON_THEIR_WAY : has_init,
                                     how.require_kernel};
    if (run_open_status(run) < 0 || (!is_late && cgroup_create(&run->cgroup, site, caps, wish) < 0))
        return -1;
    /* A forked box is mostly built ahead of its call. */
    (how.kind == BOX_FORKED ? assume_full_load : notice_load)();
    pid_t init = how.within ? fork_within(how.within, how.namespaces, &run->box)
                            : cgroup_fork(&run->cgroup, how.namespaces, &run->box, &is_in_cgroup);
    if (init == 0) {
        become_box(run);
        return 0;
    }
    fd_drop(&run->status_peer);
    if (init < 0) {
        int cause = errno;
        run->box = -1;
        error_set("%s: %s", how.namespaces ? "make the box's namespaces" : "start the box", strerror(cause));
        if (how.namespaces)
            isolation_explain(cause);
        return undo_box(run, init);
    }
    if (is_late)
        send_to_another_core(init);
    else if (!is_in_cgroup && run->cgroup.by_cap[CAP_PIDS] >= 0 && /* it was counted on being there */
             cgroup_limit_tasks(run->cgroup.by_cap[CAP_PIDS], caps->limit[CAP_PIDS]) < 0)
        return error_set("set the cgroup's pids cap: %m"), undo_box(run, init);
    run->init_is_in_cgroup = is_in_cgroup && !is_late;
    if ((is_late && cgroup_create(&run->cgroup, site, caps, wish) < 0) || send_caps(run) < 0)
        return undo_box(run, init);
    run->child = run->watchdog.top = run->disk.top = run->box_pid = init;
    run->child_is_box = true;
    watchdog_arm(&run->watchdog);
    return init;
}

static bool is_running(const struct run *run)
{
    return run->child_status < 0 && !run->stopping && !run->is_empty;
}

/* By a look at the volumes. */
static bool is_held_up(const struct run *run)
{
    return (run->disk.held_since || run->measuring >= 0) && can_be_excused(run);
}

int64_t run_watch(const struct run *run, struct pollfd fds[RUN_FDS])
{
    bool running = is_running(run);
    fds[RUN_STATUS] = (struct pollfd){run->status, POLLIN, 0};
    fds[RUN_LISTENER] = (struct pollfd){run->stopping ? -1 : run->listener, POLLIN, 0};
    fds[RUN_HATCH] = (struct pollfd){running ? run->admission.hatch : -1, POLLIN, 0};
    fds[RUN_OOM] = (struct pollfd){running ? run->cgroup.oom_events : -1, POLLIN, 0};
    fds[RUN_CONTROL] =
        (struct pollfd){running && control_has_room(&run->control) ? run->control.fd : -1, POLLIN, 0};
    fds[RUN_BOX] = (struct pollfd){run->box, POLLIN, 0};
    int64_t samples =
        MIN(MIN(run->queue.due, run->watchdog.due), MIN(run->cpu_due, diskwatch_due(&run->disk)));
    return running ? MIN(is_held_up(run) ? NEVER : run->deadline, samples) : NEVER;
}

/* A chain's command may go on after its box, and by then another process can have the pid. */
static void forget_box(struct run *run)
{
    run->box_pid = run->disk.top = 0;
    run->watchdog.top = getpid();
    fd_drop(&run->box);
}

bool run_reap(struct run *run, pid_t pid)
{
    int status;
    pid_t reaped;
    /* Added up here: RUSAGE_CHILDREN also has what this process waited for before the run. */
    for (struct rusage usage; (reaped = wait4(pid, &status, WNOHANG, &usage)) > 0;) {
        usage_add(&run->usage, &usage);
        if (reaped == run->child)
            run->child_status = status;
        if (reaped == run->box_pid)
            forget_box(run);
    }
    return reaped == 0;
}

static void take_reports(struct run *run)
{
    struct report report;
    char text[ERROR_MAX];
    int got = run->status >= 0;
    /* Bounded, so that a flood cannot hold off the deadline. */
    for (int taken = 0; got > 0 && taken < 1024 && (got = status_receive(run->status, &report, text)) > 0;
         taken++)
        evidence_from_report(run, &report);
    if (got < 0)
        fd_drop(&run->status);
}

void run_advance(struct run *run, struct pollfd fds[RUN_FDS], bool has_reaped)
{
    /* A command is read before the evidence that must precede it. */
    if (fds[RUN_CONTROL].revents) {
        control_read(run);
        poll(fds, RUN_CONTROL, 0);
    }
    if (fds[RUN_STATUS].revents || fds[RUN_BOX].revents || has_reaped)
        take_reports(run);
    if (fds[RUN_BOX].revents && !run->child_is_box)
        forget_box(run);
    if (fds[RUN_HATCH].revents && is_running(run))
        evidence_from_hatch(run);
    if (fds[RUN_OOM].revents)
        evidence_from_cgroup(run);
    if (fds[RUN_LISTENER].revents & POLLIN)
        evidence_from_listener(run);
    else if (fds[RUN_LISTENER].revents)
        fd_drop(&run->listener);
    if (run->is_empty && run->control.waiting && run->control.fd >= 0 && !fds[RUN_CONTROL].revents)
        control_read(run);
    control_obey(run);
    if (is_running(run))
        evidence_from_samples(run);
    if (is_running(run) && now() >= run->deadline && !is_held_up(run) && !control_ask_owner(run))
        evidence_from_deadline(run);
}

void run_kill_box(struct run *run)
{
    if (run->was_killed || !run->box_pid)
        return;
    run->was_killed = true;
    /* A walk would never catch up with a fork bomb. */
    pid_t program = run->broker.is_landlock ? proc_first_child(run->box_pid) : 0;
    if (program > 1 && getsid(program) == program)
        kill(-program, SIGSTOP);
    scoped_procs box = procs_from(run->box_pid);
    /* The kernel reaps a killed namespace itself, and drops the CPU time. Stop the clock, then read it. */
    for (size_t i = 1; i < box.count; i++)
        kill(box.items[i].pid, SIGSTOP);
    int64_t cpu = procs_cpu(&box);
    run->uncollected_cpu = MAX(run->uncollected_cpu, cpu);
    diskwatch_count(&run->disk);
    /* With no namespace they do not go with their init. Any that this misses comes to the supervisor. */
    for (size_t i = 1; run->broker.is_landlock && i < box.count; i++)
        kill(box.items[i].pid, SIGKILL);
    pidfd_signal(run->box, SIGKILL);
}

void run_free(struct run *run)
{
    int *const fds[] = {&run->status,          &run->status_peer, &run->box,
                        &run->listener,        &run->root,        &run->pid_namespace,
                        &run->admission.hatch, &run->measuring};
    for (size_t i = 0; i < COUNT(fds); i++)
        fd_drop(fds[i]);
    scratch_dir_remove(&run->scratch);
    broker_free(&run->broker);
    watchdog_free(&run->watchdog);
    procs_free(&run->control.paused);
    procs_free(&run->control.offspring.earlier);
    diskwatch_leave(&run->disk);
    diskwatch_free(&run->own_disk);
    if (run->call.lasting)
        call_free(run);
    lasting_free(run->lasting);
    free(run->failure.error);
}
