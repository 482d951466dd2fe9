/*   supervisor                       supervisor
 *   └ init                           ├ builder     makes the ruleset, orders a child, and is then killed
 *     └ program, in the domain       └ init        made by the template, in its domain; see forker.c
 *                                      └ program   in a domain within that one
 */
#include "landlock/domain.h"

#include <linux/close_range.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/chain.h"
#include "base/landlock.h"
#include "base/packet.h"
#include "base/privileges.h"
#include "base/procs.h"
#include "base/session_root.h"
#include "base/units.h"
#include "base/waiter.h"
#include "box/launch.h"
#include "box/streams.h"
#include "landlock/grants.h"
#include "landlock/places.h"
#include "net/egress.h"
#include "rootfs/rootfs.h"
#include "seccomp/seccomp.h"
#include "spec/isolation.h"
#include "spec/wording.h"

struct domain {
    int temporary, ruleset;
    char *path; /* of the first */
};

/* As each child dies, its own come to this process. */
static void end_descendants(void)
{
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;) {
        if (reaped)
            continue;
        scoped_procs children = procs_own_children();
        each_item (child, &children)
            proc_kill_child(child->pid);
        if (children.count)
            waitpid(-1, NULL, __WALL);
    }
}

/* `program` is 0 for a builder. */
static _Noreturn void watch_over(pid_t program, int temporary, enum box_kind kind)
{
    /* The rule for the program's directory in /proc would go with that inode. */
    scoped_str place = xasprintf("/proc/%d", program);
    __attribute__((unused)) scoped_fd kept = program ? open(place, O_PATH | O_CLOEXEC) : -1;
    int code = init_serve_as_subreaper(program, kind);
    end_descendants();
    session_root_remove(temporary);
    _exit(code);
}

static void keep_counters(void)
{
    scoped_fd proc = open("/proc", O_PATH | O_CLOEXEC);
    init_keep_counters(proc);
}

static int check(const struct box_spec *spec)
{
    if (spec->image.rootfs)
        return isolation_refuse_image(spec->image.config.name);
    if (landlock_check() < 0)
        return error_concerns(KEY(isolation)), -1;
    return spec->kind == BOX_TEMPLATE ? 0 : isolation_check_volumes(&spec->settings->volumes);
}

static int show_writes(const struct box_spec *spec, int temporary)
{
    if (!caps_watched(&spec->caps, CAP_DISK) || spec->kind == BOX_TEMPLATE)
        return 0;
    keep_counters();
    return !spec->settings->scratch && rootfs_show_volume(temporary) < 0 ? -1 : rootfs_finish_showing(spec);
}

static int build(struct box_spec *spec, struct domain *domain)
{
    /* From here on it sees the supervisor go, by the status socket, and then has work to do. */
    if (setsid() < 0 || prctl(PR_SET_PDEATHSIG, 0) < 0)
        return fail("start the box's session: %m");
    if (check(spec) < 0 || (domain->temporary = places_make_temporary(spec->settings)) < 0 ||
        status_send((struct report){.kind = REPORT_LANDLOCK,
                                    .shares_network = spec->settings->host_network,
                                    .fds = {domain->temporary},
                                    .fd_count = 1}) < 0)
        return -1;
    if (!(domain->path = fd_path(domain->temporary)))
        return fail("find the box's temporary directory: %m");
    if ((domain->ruleset = grants_make(spec, domain->temporary)) < 0 ||
        show_writes(spec, domain->temporary) < 0)
        return -1;
    if (spec->egress >= 0 && spec->kind != BOX_TEMPLATE &&
        egress_offer_to_broker(&(struct egress){spec->egress, (char *)spec->loopback}) < 0)
        return -1;
    return places_enter(spec, domain->path);
}

static int enter_domain(const struct box_spec *spec, int ruleset)
{
    bool is_null[3] = {0};
    scoped_fd proc = open("/proc", O_PATH | O_CLOEXEC);
    if (init_pass_doors(&spec->doors) < 0 || box_cut_ties(proc) < 0)
        return -1;
    /* In its init's session it could join that one's group, and signal it there. A template adopts what its
     * imports leave, since its init must not adopt those of its children's boxes. */
    if (setsid() < 0 || (spec->kind == BOX_TEMPLATE && prctl(PR_SET_CHILD_SUBREAPER, 1) < 0))
        return fail("start the program's session: %m");
    /* For when its init and the supervisor are killed together. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return fail("tie the program to its init: %m");
    if (spec->settings->tty
            ? streams_open_terminal() < 0
            : !spec->stdio_is_piped && (streams_prepare(is_null, false) < 0 || streams_finish(is_null) < 0))
        return -1;
    if (grants_add_own(ruleset) < 0 || status_seal() < 0)
        return -1;
    if (syscall(SYS_close_range, 3, ~0U, CLOSE_RANGE_CLOEXEC) < 0 || (errno = (int)-landlock_enter(ruleset)))
        return fail("enter the Landlock domain: %m");
    close(ruleset);
    seccomp_note_landlock(
        (struct landlock_options){spec->settings->host_network, caps_watched(&spec->caps, CAP_PIDS)});
    return 0;
}

static pid_t start_program(const struct box_spec *spec, const struct domain *domain, struct program program)
{
    if (privileges_drop(0) < 0)
        return -1;
    pid_t child = spec->kind != BOX_TEMPLATE && prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ? -1 : fork();
    if (child)
        return child < 0 ? fail("start the program's process: %m") : child;
    if (enter_domain(spec, domain->ruleset) < 0)
        stage_fail();
    chain_enter_box(-1);
    signals_reset();
    signals_release();
    program.start(program.context);
    _exit(EXIT_FAILURE);
}

static int order_child(const struct box_spec *spec, const struct domain *domain)
{
    int hatch[2];
    scoped_buf text = {0};
    buf_add(&text, &(char){IS_UNDER_LANDLOCK}, 1);
    buf_add(&text, domain->path, strlen(domain->path) + 1);
    each_item (volume, &spec->settings->volumes)
        buf_add(&text, volume->target, strlen(volume->target) + 1);
    scoped_fd workdir = open(".", O_PATH | O_CLOEXEC);
    scoped_fd kern = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    if (text.len > ORDER_TEXT_MAX)
        return fail("the paths of the volumes are too long for a template");
    if (workdir < 0 || kern < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, hatch) < 0 ||
        setsockopt(hatch[0], SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) < 0)
        return fail("prepare the box for a template's child: %m");
    struct packet order = {text.data, text.len,
                           .fds = {ORDER_STDIN, ORDER_STDOUT, ORDER_STDERR, ORDER_CHANNEL, hatch[1],
                                   domain->ruleset, workdir, kern, status_fd(), domain->temporary},
                           ORDER_LANDLOCK_DOORS};
    for (size_t i = 0; i < spec->doors.count; i++)
        order.fds[order.fd_count++] = spec->doors.fds[i];
    if (status_send((struct report){.kind = REPORT_HATCH, .fds = {hatch[0]}, .fd_count = 1}) < 0)
        return -1;
    return packet_send(spec->orders, &order) < 0 ? fail("reach the template: %m") : 0;
}

/* Those are the O_PATH fds that the rules on /proc rest on. */
static void close_all_but_pins(int temporary)
{
    scoped_dir fds = dir_open(AT_FDCWD, "/proc/self/fd");
    for (struct dirent *entry; (entry = dir_next(fds));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        bool is_needed =
            fd < 3 || fd == dirfd(fds) || fd == status_fd() || fd == temporary || fd == init_counters();
        if (!is_needed && !(fcntl(fd, F_GETFL) & O_PATH))
            close(fd);
    }
}

void domain_become_init(struct box_spec *spec, struct program program)
{
    struct domain domain = {.temporary = -1};
    pid_t child = -1;
    chain_retitle(INIT_NAME);
    if ((!spec->awaits_caps || caps_await(&spec->caps, &spec->doors) == 0) && build(spec, &domain) == 0)
        child = spec->kind == BOX_FORKED ? order_child(spec, &domain) : start_program(spec, &domain, program);
    if (child < 0) {
        session_root_remove(domain.temporary);
        stage_fail();
    }
    if (child)
        close_all_but_pins(domain.temporary);
    else
        close_others((int[]){status_fd(), domain.temporary}, 2);
    for (int fd = 0; fd < 3; fd++)
        close(fd);
    watch_over(child, domain.temporary, spec->kind);
}

void domain_adopt(char **args)
{
    int64_t program;
    if (!*args || parse_count(*args, INT32_MAX, &program) < 0 || fcntl(INIT_GATE_FD, F_GETFD) < 0)
        usage_error("only a template starts " INIT_NAME);
    status_adopt(INIT_STATUS_FD);
    chain_retitle(INIT_NAME);
    keep_counters();
    if (write_all(INIT_GATE_FD, "", 1) < 0)
        _exit(EXIT_FAILURE);
    close(INIT_GATE_FD);
    watch_over((pid_t)program, INIT_TEMPORARY_FD, BOX_FORKED);
}
