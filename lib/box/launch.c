#include "box/launch.h"

#include <linux/close_range.h>
#include <linux/keyctl.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/privileges.h"
#include "base/procs.h"
#include "base/state.h"
#include "base/waiter.h"
#include "box/environment.h"
#include "box/forked.h"
#include "box/lasting_init.h"
#include "box/runtime_hints.h"
#include "box/streams.h"
#include "mirrors/mirrors.h"
#include "net/egress.h"
#include "net/network.h"
#include "rootfs/rootfs.h"
#include "spec/guard_words.h"
#include "spec/isolation.h"

bool box_process_limit_binds(void)
{
    struct rlimit saved;
    if (getrlimit(RLIMIT_NPROC, &saved) < 0 ||
        setrlimit(RLIMIT_NPROC, &(struct rlimit){1, saved.rlim_max}) < 0)
        return false;
    pid_t probe = fork();
    if (probe == 0)
        _exit(0);
    bool refused = probe < 0 && errno == EAGAIN;
    if (probe > 0)
        waitpid(probe, NULL, 0);
    return setrlimit(RLIMIT_NPROC, &saved) == 0 && refused;
}

/* Inside the new user namespace, it counts only this box's tasks. A template has none of its own. */
static int limit_processes(struct box_spec *spec)
{
    struct caps *caps = &spec->caps;
    if (!caps_watched(caps, CAP_PIDS) || spec->kind == BOX_TEMPLATE ||
        spec->process_limit == NPROC_IS_IGNORED ||
        (spec->process_limit == NPROC_UNTRIED && !box_process_limit_binds()))
        return 0;
    /* In a lasting box each program sets it, so that PID 1 can start one however full the box is. */
    if (spec->kind != BOX_LASTING && caps_limit_processes(caps, 0) < 0)
        return fail("limit the number of processes: %m");
    caps->holder[CAP_PIDS] = HELD_BY_RLIMIT;
    return caps_report(caps, CAP_PIDS, -1);
}

int box_cut_ties(int proc)
{
    struct rlimit core;
    if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS && errno != EPERM)
        status_note("the box shares the caller's session keyring (%m); kern-seccomp keeps it out of reach");
    /* A limit of exactly 1 also keeps the kernel from piping a core to the host's crash handler. */
    if (getrlimit(RLIMIT_CORE, &core) < 0 ||
        setrlimit(RLIMIT_CORE, &(struct rlimit){core.rlim_max > 0, core.rlim_max > 0}) < 0)
        return fail("turn off core dumps: %m");
    /* When memory runs out, here or on the host, the kernel takes the box before the processes that watch it.
     */
    if (write_small(proc, "self/oom_score_adj", "1000") < 0)
        status_note("the box is not first in line for the host's OOM killer (%m)");
    return 0;
}

static int show_segments(const struct caps *caps)
{
    scoped_fd list = caps_watched(caps, CAP_MEMORY) ? open("/proc/sysvipc/shm", O_RDONLY | O_CLOEXEC) : -1;
    return list < 0 ? 0 : status_send((struct report){.kind = REPORT_SEGMENTS, .fds = {list}, .fd_count = 1});
}

static struct ids ids_of(const struct identity *identity)
{
    return (struct ids){(unsigned)identity->uid, (unsigned)identity->gid};
}

/* The first steps that need capabilities are where a host's policy shows. */
static int take_namespaces(const struct box_spec *spec, const struct identity *identity, int proc)
{
    const char *hostname = spec->settings->hostname;
    if (spec->root_source == ROOT_OWN && map_ids(proc, ids_of(identity), spec->caller) < 0)
        error_set("map the user: %m");
    else if (setsid() < 0 || sethostname(hostname, strlen(hostname)) < 0)
        error_set("start the box's session: %m");
    else
        return 0;
    return isolation_explain(errno);
}

static int take_caps(struct box_spec *spec)
{
    return spec->awaits_caps && caps_await(&spec->caps, &spec->doors) < 0 ? -1 : show_segments(&spec->caps);
}

/* A template stays in the supervisor's, which gives it power over the boxes of its children. That takes in
 * their PID 1 as soon as it is in one of its own, unless it is undumpable. But then it cannot write its id
 * maps, so the supervisor does that through the child. */
static int settle_user_namespace(const struct box_spec *spec, const struct identity *identity, int proc)
{
    if (spec->kind == BOX_TEMPLATE)
        return getpid() != 1 && prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ? fail("become a subreaper: %m")
                                                                     : forked_offer_pid_namespace(proc);
    if (spec->kind == BOX_FORKED
            ? prctl(PR_SET_DUMPABLE, 0) < 0 || unshare(CLONE_NEWUSER) < 0
            : spec->root_source != ROOT_OWN && enter_user_namespace(proc, ids_of(identity)) < 0) {
        error_set("make the box's user namespace: %m");
        return isolation_explain(errno);
    }
    /* A nested one would have every capability again. The limit belongs to this user namespace. */
    if (write_small(proc, "sys/user/max_user_namespaces", "0") < 0)
        status_note("nested user namespaces are not capped (%m); kern-seccomp refuses them");
    return 0;
}

/* After this, nothing in the box can trace PID 1, read its memory or take its fds. */
static int disarm(enum box_kind kind)
{
    chain_retitle("kern-init");
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 ||
        syscall(SYS_close_range, 3, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return fail("protect PID 1: %m");
    if (status_seal() < 0)
        return -1;
    /* The program's process needs this one for its cgroup namespace. Both drop it before the gate opens, but
     * for a template, which needs these two to join namespaces. */
    return kind == BOX_TEMPLATE
               ? privileges_hand_down(CAP_TO_MASK(CAP_SYS_ADMIN) | CAP_TO_MASK(CAP_SYS_CHROOT))
               : privileges_drop(CAP_TO_MASK(CAP_SYS_ADMIN));
}

void box_read_mirrors(struct box_spec *spec)
{
    scoped_strv given = {0};
    strv_extend(&given, spec->image.config.env.items);
    strv_extend(&given, spec->settings->env.from_files.items);
    strv_extend(&given, spec->settings->env.from_flags.items);
    spec->mirrors = xcalloc(1, sizeof *spec->mirrors);
    *spec->mirrors = mirrors_read(&given);
}

static int order_child(const struct box_spec *spec, int proc)
{
    static const int streams[] = {ORDER_STDIN, ORDER_STDOUT, ORDER_STDERR, ORDER_CHANNEL};
    return forked_order_child(spec, proc,
                              (struct child_wish){streams, spec->orders, status_fd(), spec->doors});
}

/* `*gate` is for a box of the kind BOX_FORKED. */
static int build_box(struct box_spec *spec, struct home *home, int *gate)
{
    const struct settings *settings = spec->settings;
    struct identity identity;
    struct network_job network;
    int image;
    bool is_null[3] = {0}, checks_streams = !settings->tty && !spec->stdio_is_piped;
    mode_t mask = umask(0);
    /* The box's own is read-only. */
    scoped_fd proc = open("/proc", O_PATH | O_CLOEXEC);
    if (proc < 0)
        return fail("open /proc: %m");
    if ((!settings->host_network && network_begin(&network, proc) < 0) ||
        rootfs_open_image(spec, &image) < 0 ||
        identity_resolve(&identity, image, settings->user ?: spec->image.config.user) < 0 ||
        take_namespaces(spec, &identity, proc) < 0 || take_caps(spec) < 0)
        return -1;
    if (settings->host_network || spec->egress >= 0)
        box_read_mirrors(spec);
    *home = home_find(spec, image, &identity);
    if ((checks_streams && streams_prepare(is_null, true) < 0) ||
        rootfs_enter(spec, image, &identity, home, proc) < 0 ||
        (settings->tty ? streams_open_terminal() : streams_finish(is_null)) < 0 ||
        env_enter_box(spec, home) < 0 || runtime_hints_apply(&spec->caps) < 0)
        return -1;
    struct network_links links = {spec->kind == BOX_TEMPLATE ? -1 : spec->egress, spec->loopback,
                                  spec->forwarders};
    if (!settings->host_network && network_finish(&network, links) < 0)
        return isolation_explain(errno);
    if (rootfs_has_disk_cap(spec))
        init_keep_counters(proc);
    /* A template's child has those ties cut already. */
    if ((spec->kind != BOX_FORKED && box_cut_ties(proc) < 0) ||
        settle_user_namespace(spec, &identity, proc) < 0 || limit_processes(spec) < 0 ||
        (spec->kind == BOX_FORKED && (*gate = order_child(spec, proc)) < 0))
        return -1;
    umask(mask);
    return disarm(spec->kind);
}

void box_become_init(struct box_spec *spec, struct program program)
{
    int gate = -1;
    struct home home;
    if (build_box(spec, &home, &gate) < 0)
        stage_fail();
    if (spec->kind == BOX_LASTING)
        lasting_init(spec, program, home.writable);
    if (spec->kind == BOX_FORKED)
        init_adopt(spec, gate);
    init_start(spec, program);
}

struct box_spec box_spec_of_stage(const struct settings *settings)
{
    struct egress egress = egress_import();
    if (egress.channel >= 0 && settings->host_network)
        usage_error("--egress-allow and --network host exclude each other; give one");
    return (struct box_spec){.settings = settings,
                             .caps = caps_import(),
                             .caller = {caller_uid(), getegid()},
                             egress.channel,
                             egress.loopback};
}

/* The supervisor is told of the box by its PID 1's parent, and must hear of it before anything that PID 1
 * says. */
static int await_announcement(int announced[2])
{
    close(announced[1]);
    return read(announced[0], &(char){0}, 1) == 1 ? 0 : fail("kern-ns ended before its box began");
}

int box_launch(struct box_spec *spec, init_maker *become_init, struct program program)
{
    int announced[2], pidfd = -1, status = SIGKILL;
    int signals = signals_hold();
    if (signals < 0)
        return -1;
    if (pipe2(announced, O_CLOEXEC) < 0)
        return fail("make a pipe: %m");
    pid_t init =
        (pid_t)syscall(SYS_clone, box_namespaces(spec) | CLONE_PIDFD | SIGCHLD, NULL, &pidfd, NULL, NULL);
    if (init < 0) {
        error_set("make the box's namespaces: %m");
        return isolation_explain(errno);
    }
    if (init == 0) {
        /* With this set first, kern-ns cannot end unnoticed. */
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
            return fail("tie the box to kern-ns: %m");
        if (await_announcement(announced) < 0)
            return -1;
        become_init(spec, program);
    }
    if (status_send((struct report){.kind = REPORT_BOX,
                                    .pid = init,
                                    .text = spec->image.config.name,
                                    .fds = {pidfd},
                                    .fd_count = 1}) < 0)
        return -1;
    if (write_all(announced[1], "", 1) < 0)
        return fail("let the box begin: %m");
    fd_drop(&spec->egress);
    /* With no namespace to take the box along, its init must be left to end that. */
    if (waiter_wait(init, signals, -1, &status) == WAKE_ORPHANED &&
        (!box_namespaces(spec) || kill(init, SIGKILL) == 0))
        waitpid(init, &status, 0);
    /* PID 1 reports the program's ending itself, unless it is killed. */
    if (WIFSIGNALED(status))
        status_send((struct report){.kind = REPORT_EXIT, .exit.wait_status = status});
    return exit_code_of(status);
}

void box_tell_of_volumes(const struct settings *settings, char *const *command)
{
    scoped_strv notes = {0};
    guard_notes(&settings->volumes, guard_topics_for(command), NULL, &notes);
    if (settings->of_project.note)
        strv_add(&notes, settings->of_project.note);
    for (size_t i = 0; i < notes.count; i++)
        status_note("%s", notes.items[i]);
}
