/* The supervisor makes once what its boxes share: the place of their cgroups, the proxy, an outer user
 * namespace, and the root. The first box builds that, and the later ones copy it. */
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/packet.h"
#include "base/procs.h"
#include "base/spawn.h"
#include "base/state.h"
#include "base/stir.h"
#include "box/launch.h"
#include "landlock/domain.h"
#include "landlock/places.h"
#include "named/names.h"
#include "net/egress.h"
#include "rootfs/rootfs.h"
#include "runner/languages.h"
#include "sandbox/order.h"
#include "sandbox/own_dirs.h"
#include "sandbox/supervisor.h"
#include "setup/entrypoint.h"
#include "supervisor/fleet.h"

struct maker {
    struct sandbox *sandbox;
    struct fleet fleet;
    struct egress egress;
    bool is_fleet_open;

    /* From the first order on. */
    bool has_image, shares_root;
    struct settings settings;
    struct box_spec spec;
    struct mount_watch host_mounts;
    uint64_t root_state;
};

/* Before each box, as what failed may work now, and the proxy may have been killed. */
static int prepare(struct maker *maker)
{
    const struct settings *settings = &maker->sandbox->settings;
    if (!maker->is_fleet_open && fleet_open(&maker->fleet, settings) < 0)
        return -1;
    maker->is_fleet_open = true;
    return egress_keep_up(&maker->egress, &settings->egress);
}

/* If the namespace cannot be had, each box tries for one of its own, and says why it cannot start. */
static bool enter_outer_namespace(const struct maker *maker)
{
    if (settings_use_landlock(&maker->settings) ||
        !rootfs_can_be_shared(&maker->settings, &maker->spec.image) ||
        !cgroup_site_is_own(&maker->fleet.site))
        return false;
    scoped_fd proc = open("/proc", O_PATH | O_CLOEXEC);
    /* A template runs in it, so the ids have the names that they have in a box. */
    struct identity identity;
    scoped_fd image = -1;
    if (proc < 0 || rootfs_open_image(&maker->spec, &image) < 0 ||
        identity_resolve(&identity, image, maker->settings.user ?: maker->spec.image.config.user) < 0)
        return false;
    return enter_user_namespace(proc, (struct ids){(unsigned)identity.uid, (unsigned)identity.gid}) == 0;
}

static int take_image(struct maker *maker, const char *location)
{
    struct box_spec *spec = &maker->spec;
    *spec = (struct box_spec){.settings = &maker->settings,
                              .caller = {caller_uid(), getegid()},
                              .awaits_caps = true,
                              .stdio_is_piped = true};
    if (image_dir_open(location, &spec->image) < 0)
        return -1;
    maker->settings = sandbox_box_settings(maker->sandbox, &spec->image.config);
    maker->shares_root = enter_outer_namespace(maker);
    if (maker->shares_root && !maker->fleet.site.driver)
        spec->process_limit = box_process_limit_binds() ? NPROC_BINDS : NPROC_IS_IGNORED;
    maker->host_mounts = mount_watch_new();
    maker->has_image = true;
    return 0;
}

/* One that does not pass is judged again by each box, which then says why. */
static void judge_private_volumes(struct volumes *volumes)
{
    each_item (volume, volumes) {
        volume->judged = (struct stat){0};
        if (volume->is_private)
            volume_judge(volume);
    }
}

/* An image's bytecode may have been built by now, or the host may have changed what a root borrows from it.
 */
static int choose_root(struct maker *maker, const char *location)
{
    struct box_spec *spec = &maker->spec;
    uint64_t state = stir_mounts(rootfs_state(&maker->settings, &spec->image), &maker->host_mounts);
    if (state != maker->root_state && spec->image.stored) {
        struct image_dir renewed;
        if (image_dir_open(location, &renewed) < 0)
            return -1;
        image_dir_close(&spec->image);
        spec->image = renewed;
    }
    if (state != maker->root_state)
        judge_private_volumes(&maker->settings.volumes);
    maker->root_state = state;
    spec->shared_root = maker->fleet.root_state == state ? maker->fleet.root : -1;
    spec->root_source = !maker->shares_root ? ROOT_OWN : spec->shared_root < 0 ? ROOT_TO_SHARE : ROOT_SHARED;
    return 0;
}

static _Noreturn void become_box(struct box_spec *spec, const int fds[BOX_FDS])
{
    /* The copies of the other boxes' fds must go at once: whoever holds their far ends waits for them to
     * close. */
    struct spawn own = {
        {fds[BOX_STDIN], fds[BOX_STDOUT], fds[BOX_STDERR]},
        .kept = {fds[BOX_CHANNEL], status_fd(), spec->shared_root, spec->egress, spec->orders}};
    if (spawn_arrange_fds(&own) < 0 || dup2(fds[BOX_CHANNEL], RUNNER_FD) < 0 ||
        (spec->kind == BOX_TEMPLATE && dup2(spec->orders, ORDERS_FD) < 0)) {
        error_set("take the box's fds: %m");
        stage_fail();
    }
    if (settings_use_landlock(spec->settings))
        domain_become_init(spec, (struct program){order_await, spec});
    box_become_init(spec, (struct program){order_await, spec});
}

/* In the box's PID 1. They lie beside the sandbox's own, so they pass if those have. */
static void use_own_directories(struct settings *settings, uint32_t dirs)
{
    each_item (volume, &settings->volumes) {
        if (!dirs || !volume->is_private)
            continue;
        volume->source = own_dirs_path(volume->source, dirs);
        if (settings->volumes.are_unmounted)
            places_move_volume(settings, volume, volume->source);
        if (volume->judged.st_ino && lstat(volume->source, &volume->judged) < 0)
            volume->judged = (struct stat){0};
    }
}

static void make_box(struct maker *maker, struct box_order wish, const char *location, int fds[BOX_FDS])
{
    struct box_spec *spec = &maker->spec;
    int control = fd_take(&fds[BOX_CONTROL]);
    if (wish.kind == BOX_CALL) {
        fleet_call(&maker->fleet, (struct fleet_order){control, .kind = BOX_CALL, wish.template}, fds);
        return;
    }
    if (prepare(maker) < 0 || (!maker->has_image && take_image(maker, location) < 0) ||
        choose_root(maker, location) < 0 ||
        (wish.template && !maker->shares_root && !settings_use_landlock(&maker->settings) &&
         fail("the boxes cannot share a user namespace here"))) {
        fleet_refuse(&maker->fleet, control);
        return;
    }
    spec->egress = maker->egress.channel;
    spec->loopback = maker->egress.loopback;
    spec->kind = wish.kind;
    struct fleet_order order = {control,
                                box_namespaces(spec),
                                wish.has_no_program,
                                maker->root_state,
                                wish.kind,
                                wish.template,
                                wish.dirs != 0,
                                wish.kind == BOX_LASTING && maker->shares_root && !maker->settings.no_warm};
    if (!fleet_fork(&maker->fleet, order, &spec->orders))
        return;
    use_own_directories(&maker->settings, wish.dirs);
    become_box(spec, fds);
}

static int take_guards(struct volumes *mounts, int file)
{
    scoped_buf packed = {0};
    if (read_all(file, &packed, SIZE_MAX) < 0)
        return -1;
    const char *at = packed.data;
    for (size_t i = 0; i < mounts->count; i++) {
        guards_free(&mounts->items[i].guards);
        mounts->items[i].guards = guards_unpack(&at);
    }
    return 0;
}

/* Until kern-cell is gone or has said its last word. Returns whether to hold the session then. */
static bool serve(struct maker *maker, int socket)
{
    for (bool holds_session = false;;) {
        struct supervisor_message message;
        static char text[ENTRYPOINT_VARIABLE_MAX];
        struct packet packet = {.head = &message, sizeof message, text, sizeof text - 1};
        fleet_serve(&maker->fleet, socket);
        ssize_t got = packet_receive(socket, &packet, 0);
        if (got < (ssize_t)sizeof message)
            return holds_session;
        if (message.word == LEAVE_SESSION)
            return false;
        holds_session |= message.word == HOLD_SESSION;
        text[got - (ssize_t)sizeof message] = '\0';
        if (message.word == ADD_VARIABLE)
            strv_add(&maker->sandbox->entry_variables, text);
        /* No box may be made without them. kern-cell starts another supervisor, which has them from birth. */
        if (message.word == TAKE_GUARDS && take_guards(&maker->sandbox->mounts, packet.fds[0]) < 0)
            return false;
        if (packet.fd_count == BOX_FDS)
            make_box(maker, message.order, text, packet.fds);
        packet_close_fds(&packet);
    }
}

/* A socket's far end may only have stopped writing. A pipe's has been closed. */
static void await_letting_go(int lifeline)
{
    struct stat info;
    if (fstat(lifeline, &info) == 0 && (S_ISSOCK(info.st_mode) || S_ISFIFO(info.st_mode)))
        poll(&(struct pollfd){lifeline, POLLRDHUP, 0}, 1, -1);
}

void supervisor_main(struct sandbox *sandbox, int socket, int lifeline)
{
    struct maker maker = {.sandbox = sandbox, .egress = NO_EGRESS};
    struct session *session = &sandbox->session;
    /* With these numbers taken, nothing that a box keeps is in the way of its channel or its orders. */
    for (int fd = RUNNER_FD; fd <= ORDERS_FD; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            dup2(STDIN_FILENO, fd);
    fd_limit_raise();
    prepare(&maker);
    bool holds_session = serve(&maker, socket);
    fleet_close(&maker.fleet);
    /* The proxy is the one child left, and ends with its channel. */
    fd_drop(&maker.egress.channel);
    while (wait(NULL) > 0)
        continue;
    if (holds_session)
        await_letting_go(lifeline);
    /* The lock is one with kern-cell's, which is waiting for this process or has ended. */
    flock(session->lock, LOCK_UN);
    sandbox_leave(sandbox);
    if (sandbox->settings.name)
        names_sweep();
    _exit(0);
}
