#include "supervisor/fleet.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/clock.h"
#include "base/host_policy.h"
#include "base/scratch_dir.h"
#include "base/session_root.h"
#include "base/spawn.h"
#include "base/waiter.h"
#include "cgroup/keeper.h"
#include "cgroup/removal.h"
#include "supervisor/evidence.h"
#include "supervisor/strays.h"
#include "supervisor/yard.h"

#define TRY_AGAIN MS

struct fleet_box {
    struct run run;
    struct verdict verdict;
    enum {
        RUNNING,
        JUDGED,   /* but for the last look at its volumes */
        ANSWERED, /* and it has yet to be reaped, or its cgroup removed */
    } phase;
    int64_t give_up; /* on its going; NEVER until it should */
    pid_t emptier;   /* which frees the files of its tmpfs, or 0 */
    uint64_t root_state;
    struct yard yard; /* a lasting box's */

    struct fleet_box *parent; /* the template that it was forked from, or NULL */
    struct {
        uint32_t number; /* 0 if the box is none */
        int orders;      /* the end that PID 1 of its children's boxes gets */
        size_t children; /* those boxes, which would go with its own PID 1 */
        uint64_t cgroup_namespace;
        bool has_processes; /* beside PID 1, when it was last told to end */
    } template;
};

int fleet_open(struct fleet *fleet, const struct settings *settings)
{
    *fleet = (struct fleet){
        .settings = settings, .site.parents = {-1, -1, -1}, .root = -1, .disk.limit = settings->disk};
    struct caps caps = settings_caps(settings);
    scoped_fd signals = signals_hold();
    if (signals < 0 || host_check_kernel() < 0 || cgroup_site_open(&fleet->site, &caps) < 0)
        return -1;
    if (settings_use_landlock(settings) && prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return fail("become a subreaper: %m");
    cgroup_site_sweep(&fleet->site, 0);
    return (fleet->keeper = keeper_start(&fleet->site)) < 0 ? -1 : 0;
}

/* A verdict is far smaller than the socket's buffer, and its reader asks for one at a time. */
static void answer(int control, const struct verdict *verdict)
{
    scoped_str line = verdict_json(verdict);
    send(control, line, strlen(line), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void fleet_refuse(const struct fleet *fleet, int control)
{
    struct verdict verdict = {.image = fleet->settings->image, .isolation = fleet->settings->isolation};
    verdict_not_started(&verdict);
    answer(control, &verdict);
    verdict_free(&verdict);
    close(control);
}

static struct run *run_of_thread(void *context, pid_t thread)
{
    const struct fleet *fleet = context;
    const struct call *call =
        fleet->lasting && thread ? call_of_thread(fleet->lasting->run.lasting, thread) : NULL;
    if (call)
        return call->run;
    bool has_pid_namespaces = !fleet->settings->persist && !settings_use_landlock(fleet->settings);
    uint64_t namespace = thread && has_pid_namespaces ? namespace_of(thread, "pid") : 0;
    for (size_t i = 0; namespace && i < fleet->count; i++)
        if (fleet->boxes[i] && fleet->boxes[i]->run.box_pid &&
            fleet->boxes[i]->run.admission.namespaces[NAMESPACE_pid] == namespace)
            return &fleet->boxes[i]->run;
    /* It is a template's own, or shows no namespace. A parent that ends during a walk cuts that short. */
    for (int walks = 0; walks < 3; walks++)
        for (pid_t pid = thread; pid > 1 && pid != getpid(); pid = proc_origin(pid).parent)
            for (size_t i = 0; i < fleet->count; i++)
                if (fleet->boxes[i] && fleet->boxes[i]->run.box_pid == pid)
                    return &fleet->boxes[i]->run;
    return NULL;
}

static int become_template(struct fleet_box *box, uint32_t number, int *orders)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail("make the template's socket: %m");
    box->template.number = number;
    box->template.has_processes = true;
    box->template.orders = ends[0];
    *orders = ends[1];
    return 0;
}

static int find_parent(const struct fleet *fleet, struct fleet_box *box, uint32_t number, int *orders)
{
    for (size_t i = 0; i < fleet->count; i++)
        if (fleet->boxes[i]->template.number == number)
            box->parent = fleet->boxes[i];
    struct fleet_box *parent = box->parent;
    if (!parent || parent->run.stopping || parent->run.listener < 0 ||
        (parent->run.pid_namespace < 0 && !parent->run.broker.is_landlock))
        return fail("the template has ended");
    watchdog_wake(&parent->run.watchdog);
    if (!parent->template.cgroup_namespace)
        parent->template.cgroup_namespace = namespace_of(parent->run.control.program, "cgroup");
    box->run.admission.templates_cgroup_namespace = parent->template.cgroup_namespace;
    *orders = parent->template.orders;
    /* A child inherits any protection that its template has had to do without. */
    strv_extend(&box->verdict.notes, parent->verdict.notes.items);
    box->run.broker.allows_setid = parent->run.broker.allows_setid;
    box->run.listener = fcntl(parent->run.listener, F_DUPFD_CLOEXEC, 3);
    return box->run.listener < 0 || !parent->template.cgroup_namespace ? fail("look at the template: %m") : 0;
}

static struct fleet_box *new_box(struct fleet *fleet, struct fleet_order order)
{
    const struct settings *settings = fleet->settings;
    struct fleet_box *box = xcalloc(1, sizeof *box);
    box->verdict = (struct verdict){
        .image = settings->image, .isolation = settings->isolation, .caps = settings_caps(settings)};
    box->give_up = NEVER;
    box->root_state = order.root_state;
    box->yard = NO_YARD;
    box->template.orders = -1;
    run_init(&box->run, &box->verdict, (struct time_limits){0}, order.control, order.control);
    if (!order.has_own_dirs && order.kind != BOX_TEMPLATE)
        run_share_disk(&box->run, &fleet->disk);
    box->run.control.is_from_cell = true;
    box->run.run_of_thread = order.template ? run_of_thread : NULL;
    box->run.context = fleet;
    return box;
}

/* With a `result` below 0, the box has not started, and the recorded error says why. */
static void enlist(struct fleet *fleet, struct fleet_box *box, int result)
{
    if (result >= 0) {
        *array_push(fleet->boxes, fleet->count) = box;
        if (box->parent)
            box->parent->template.children++;
        return;
    }
    fleet_refuse(fleet, box->run.control.answers);
    while (!yard_close(&box->yard))
        nap(TRY_AGAIN);
    fd_drop(&box->template.orders);
    run_free(&box->run);
    verdict_free(&box->verdict);
    free(box);
}

static struct fleet_box *living_lasting(const struct fleet *fleet)
{
    struct fleet_box *box = fleet->lasting;
    return box && box->run.box_pid && !box->run.stopping ? box : fail_null("the sandbox's box has ended");
}

/* Returns the PID namespace to make the box in, or 0 for this process's. */
static int prepare_place(struct fleet *fleet, struct fleet_box *box, struct fleet_order order, int *orders)
{
    if (order.kind == BOX_FORKED)
        return find_parent(fleet, box, order.template, orders) < 0 ? -1
                                                                   : MAX(0, box->parent->run.pid_namespace);
    if (order.has_yard)
        return yard_open(&box->yard) < 0 ? -1 : box->yard.namespace;
    if (order.kind != BOX_TEMPLATE)
        return 0;
    if (become_template(box, order.template, orders) < 0)
        return -1;
    return !fleet->settings->persist ? 0 : living_lasting(fleet) ? fleet->lasting->yard.namespace : -1;
}

bool fleet_fork(struct fleet *fleet, struct fleet_order order, int *orders)
{
    struct fleet_box *box = new_box(fleet, order);
    box->run.watchdog.is_resting = order.has_no_program;
    *orders = -1;
    int within = prepare_place(fleet, box, order, orders);
    struct box_start how = {order.namespaces, fleet->settings->require_limits, order.kind, within};
    pid_t init = within < 0 ? -1 : run_fork_box(&box->run, &fleet->site, how);
    if (init == 0)
        return true;
    if (order.kind == BOX_TEMPLATE)
        fd_drop(orders);
    if (init > 0 && order.kind == BOX_LASTING) {
        lasting_begin(&box->run);
        fleet->lasting = box;
    }
    enlist(fleet, box, init);
    return false;
}

void fleet_call(struct fleet *fleet, struct fleet_order order, const int *streams)
{
    struct fleet_box *box = new_box(fleet, order);
    int template = -1;
    bool has_place =
        living_lasting(fleet) && (!order.template || find_parent(fleet, box, order.template, &template) == 0);
    enlist(fleet, box,
           has_place ? call_start(&box->run, fleet->lasting->run.lasting, streams, template) : -1);
}

static bool has_orders(const struct fleet *fleet, const struct fleet_box *template)
{
    for (size_t i = 0; template->template.children && i < fleet->count; i++)
        if (fleet->boxes[i] && fleet->boxes[i]->parent == template && !fleet->boxes[i]->run.control.program)
            return true;
    return false;
}

/* A template that is to end keeps its PID 1 for as long as a box of its children's is there. Returns whether
 * it does, and then ends the rest of it. */
static bool outlast_children(struct fleet_box *box)
{
    struct run *run = &box->run;
    run->stopping |= run->program_status >= 0;
    if (!run->stopping || !box->template.children || !run->box_pid)
        return false;
    fd_drop(&box->template.orders);
    scoped_procs rest = procs_from(run->box_pid);
    for (size_t i = 1; i < rest.count; i++)
        kill(rest.items[i].pid, SIGKILL);
    box->template.has_processes = rest.count > 1;
    box->give_up = NEVER;
    return true;
}

/* Returns the pid of the child that does it, or 0. */
static pid_t remove_scratch_apart(struct run *run)
{
    int *dir = broker_has_leftovers(&run->broker) ? &run->broker.temporary : &run->scratch;
    pid_t child = *dir < 0 ? -1 : spawn(&(struct spawn){NO_STDIO, .kept = {*dir}});
    if (child == 0) {
        if (dir == &run->scratch)
            scratch_dir_remove(dir);
        else
            session_root_remove(*dir);
        _exit(0);
    }
    if (child > 0)
        fd_drop(dir);
    return MAX(0, child);
}

/* Returns whether nothing is left of a box that has been reaped. */
static bool clear_away(const struct fleet *fleet, struct fleet_box *box)
{
    if (!yard_close(&box->yard) ||
        (box->template.number && fleet->lasting && !yard_sweep(&fleet->lasting->yard)))
        return false;
    if (box->emptier && waitpid(box->emptier, NULL, WNOHANG) != 0)
        box->emptier = 0;
    if (!box->emptier)
        box->emptier = remove_scratch_apart(&box->run) ?: memory_stores_free_apart(&box->run.watchdog.stores);
    return !box->emptier && cgroup_try_remove(&box->run.cgroup);
}

/* Gives the verdict of a run that is over, as soon as that can be done. */
static void conclude(struct fleet_box *box, bool is_over, bool is_stuck)
{
    struct run *run = &box->run;
    if (box->phase == RUNNING && (is_over || is_stuck)) {
        if (!is_over)
            strv_add(&box->verdict.notes, RUN_STUCK_NOTE);
        if (!box->verdict.delivered)
            evidence_judge_ending(run);
        box->phase = box->verdict.delivered ? ANSWERED : JUDGED;
    }
    if (box->phase == JUDGED && evidence_from_volumes(run)) {
        evidence_conclude(run);
        answer(run->control.answers, &box->verdict);
        box->phase = ANSWERED;
    }
}

/* Until its admission, the init that a template has made is known only by being in the template's session. */
static bool is_init(void *context, pid_t child)
{
    const struct fleet *fleet = context;
    for (size_t i = 0; i < fleet->count; i++)
        if (fleet->boxes[i] && fleet->boxes[i]->run.box_pid == child)
            return true;
    pid_t session = getsid(child);
    for (size_t i = 0; i < fleet->count; i++) {
        const struct fleet_box *box = fleet->boxes[i];
        if (box && box->template.number && box->run.control.program == session && has_orders(fleet, box))
            return true;
    }
    return false;
}

/* For a box whose init has been reaped. Returns whether any process of it may be left. */
static bool has_strays(const struct fleet *fleet, struct run *run)
{
    if (run->builder && waitpid(run->builder, NULL, WNOHANG) != 0)
        run->builder = 0;
    /* An init exits as its program did only after it has ended them itself. */
    bool has_tidied = run->program_status >= 0 && WIFEXITED(run->child_status) &&
                      WEXITSTATUS(run->child_status) == exit_code_of(run->program_status);
    return run->builder || (run->broker.is_landlock && !has_tidied && strays_kill(is_init, (void *)fleet));
}

/* These two return whether it is gone. */

static bool advance_call(struct fleet_box *box, struct pollfd fds[RUN_FDS])
{
    struct run *run = &box->run;
    run_advance(run, fds, false);
    bool is_over = box->phase != RUNNING || call_is_over(run), is_stuck = now() > box->give_up;
    if (run->stopping)
        box->give_up = MIN(box->give_up, now() + RUN_PATIENCE);
    conclude(box, is_over, is_stuck);
    return box->phase == ANSWERED && (call_is_gone(run) || is_stuck);
}

static bool advance(const struct fleet *fleet, struct fleet_box *box, struct pollfd fds[RUN_FDS])
{
    struct run *run = &box->run;
    if (run->call.lasting)
        return advance_call(box, fds);
    if (fds[RUN_BOX].revents)
        run_reap(run, run->child);
    run->watchdog.has_orders = has_orders(fleet, box);
    run_advance(run, fds, false);
    if (run->lasting)
        lasting_advance(run->lasting);
    bool is_reaped = run->child_status >= 0 && !has_strays(fleet, run);
    if (box->template.number && outlast_children(box))
        return false;
    if (run->stopping && (!run->is_empty || box->template.number))
        run_kill_box(run);
    if (run->stopping || run->is_empty || run->child_status >= 0)
        box->give_up = MIN(box->give_up, now() + RUN_PATIENCE);
    bool is_stuck = now() > box->give_up;
    conclude(box, is_reaped || run->is_empty, is_stuck);
    bool has_calls = run->lasting && run->lasting->calls;
    return box->phase == ANSWERED && !has_calls && ((is_reaped && clear_away(fleet, box)) || is_stuck);
}

static int64_t watch(const struct fleet_box *box, struct pollfd fds[RUN_FDS])
{
    int64_t wake = run_watch(&box->run, fds);
    if (box->run.lasting || box->run.call.lasting)
        wake = MIN(wake, box->run.lasting ? lasting_due(box->run.lasting) : call_due(&box->run));
    if (box->template.children && box->run.stopping)
        return box->template.has_processes ? now() + TRY_AGAIN : NEVER;
    /* A run can be stopped by another that has the same listener, or be free to go once another has. */
    if (box->phase == JUDGED || (box->run.stopping && box->give_up == NEVER))
        return now();
    if (box->run.child_status >= 0)
        return now() + TRY_AGAIN;
    return MIN(wake, box->give_up);
}

static void forget(struct fleet *fleet, struct fleet_box *box)
{
    if (fleet->lasting == box)
        fleet->lasting = NULL;
    if (box->parent)
        box->parent->template.children--;
    for (size_t i = 0; box->template.children && i < fleet->count; i++)
        if (fleet->boxes[i] && fleet->boxes[i]->parent == box)
            fleet->boxes[i]->parent = NULL;
    fd_drop(&box->template.orders);
    fd_drop(&box->yard.namespace);
    cgroup_abandon(&box->run.cgroup);
    run_free(&box->run);
    close(box->run.control.answers);
    verdict_free(&box->verdict);
    free(box);
}

static bool has_news(const struct pollfd fds[RUN_FDS])
{
    for (int i = 0; i < RUN_FDS; i++)
        if (fds[i].revents)
            return true;
    return false;
}

static void take_root(struct fleet *fleet, struct fleet_box *box)
{
    if (box->run.root < 0)
        return;
    fd_drop(&fleet->root);
    fleet->root = fd_take(&box->run.root);
    fleet->root_state = box->root_state;
}

/* Returns whether `fd` is readable. */
static bool serve_round(struct fleet *fleet, int fd)
{
    size_t count = fleet->count, kept = 0;
    struct pollfd fds[count * RUN_FDS + 1];
    int64_t wakes[count + 1], wake = NEVER;
    for (size_t i = 0; i < count; i++) {
        wakes[i] = watch(fleet->boxes[i], &fds[i * RUN_FDS]);
        wake = MIN(wake, wakes[i]);
    }
    fds[count * RUN_FDS] = (struct pollfd){fd, POLLIN, 0};
    struct timespec span = to_timespec(wake - now());
    ppoll(fds, COUNT(fds), wake == NEVER ? NULL : &span, NULL);
    for (size_t i = 0; i < count; i++) {
        struct fleet_box *box = fleet->boxes[i];
        bool is_gone =
            (has_news(&fds[i * RUN_FDS]) || now() >= wakes[i]) && advance(fleet, box, &fds[i * RUN_FDS]);
        take_root(fleet, box);
        if (is_gone) {
            fleet->boxes[i] = NULL;
            forget(fleet, box);
        }
    }
    for (size_t i = 0; i < count; i++)
        if (fleet->boxes[i])
            fleet->boxes[kept++] = fleet->boxes[i];
    fleet->count = kept;
    return fds[count * RUN_FDS].revents;
}

void fleet_serve(struct fleet *fleet, int fd)
{
    while (!serve_round(fleet, fd))
        continue;
}

void fleet_close(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->count; i++) {
        struct fleet_box *box = fleet->boxes[i];
        verdict_blame(&box->verdict, FAULT_KILLED, SIGKILL, NULL, "its sandbox was closed");
        box->run.stopping = true;
        box->give_up = MIN(box->give_up, now() + RUN_PATIENCE);
        if (box->run.broker.is_landlock)
            run_kill_box(&box->run);
        else if (box->run.box >= 0)
            pidfd_signal(box->run.box, SIGKILL);
    }
    while (fleet->count)
        serve_round(fleet, -1);
    for (int64_t give_up = now() + RUN_PATIENCE;
         settings_use_landlock(fleet->settings) && strays_kill(is_init, fleet) && now() < give_up;)
        nap(TRY_AGAIN);
    keeper_dismiss(fleet->keeper);
    diskwatch_free(&fleet->disk);
    fd_drop(&fleet->root);
}
