#include "seccomp/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "base/bare.h"
#include "base/fd.h"
#include "base/fork_order.h"
#include "base/landlock.h"
#include "base/status.h"
#include "seccomp/seccomp_marks.h"
#include "seccomp_compact.h"
#include "seccomp_filters.h"

/* Returns minus the errno, and leaves errno alone. */
static long load(const struct sock_filter *code, size_t count, unsigned flags)
{
    struct sock_fprog program = {(unsigned short)count, (struct sock_filter *)code};
    return bare_call(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF(value, skip_if_so, skip_if_not) BPF_JUMP(BPF_JMP | BPF_JEQ, value, skip_if_so, skip_if_not)

/* It stands ahead of a box's filter, to which it passes on whatever it does not decide. With the template's
 * capability, the two ioctls would give it mount namespaces that still have the host's files. */
static const struct sock_filter template_preface[] = {
    LOAD(arch),
    IF(NATIVE_ARCH, 0, 14),
    LOAD(nr),
    IF(SYS_ioctl, 0, 5),
    LOAD(args[1]),
    BPF_STMT(BPF_ALU | BPF_AND, 0xffff),
    IF(0xb70b /* NS_MNT_GET_NEXT */, 1, 0),
    IF(0xb70c /* NS_MNT_GET_PREV */, 0, 8),
    BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
    IF(SYS_setns, 3, 0),
    IF(SYS_unshare, 0, 5),
    LOAD(args[0]),
    IF(CLONE_NEWCGROUP, 0, 3),
    LOAD(args[2]),
    IF(ENTRY_MARK, 0, 1),
    BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
};

/* The init of a forked box under Landlock has the template's filter, and must be able to end the box even if
 * the supervisor is gone. */
static const struct sock_filter landlock_template_preface[] = {
    LOAD(arch),
    IF(NATIVE_ARCH, 0, 5),
    LOAD(nr),
    IF(SYS_kill, 0, 3),
    LOAD(args[2]),
    IF(ENTRY_MARK, 0, 1),
    BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
};

static bool is_under_landlock;
static struct landlock_options landlock;

void seccomp_note_landlock(struct landlock_options options)
{
    is_under_landlock = true;
    landlock = options;
}

struct program {
    const struct sock_filter *code;
    size_t count;
};
#define PROGRAM(code) ((struct program){code, COUNT(code)})
#define NO_PREFACE ((struct program){template_preface, 0})

/* Loads the two end to end, with `results` in place of their marks. Sets errno. */
static int load_marked(struct program preface, struct program filter, const unsigned *results, unsigned flags)
{
    struct sock_filter code[preface.count + filter.count];
    memcpy(code, preface.code, preface.count * sizeof *code);
    memcpy(code + preface.count, filter.code, filter.count * sizeof *code);
    for (size_t i = 0; i < COUNT(code); i++) {
        if (code[i].code == (BPF_RET | BPF_K) && (code[i].k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_TRACE)
            code[i].k = results[code[i].k & SECCOMP_RET_DATA];
    }
    long result = load(code, COUNT(code), flags);
    errno = result < 0 ? (int)-result : 0;
    return result < 0 ? -1 : (int)result;
}

static int load_program_filter(struct seccomp_options options)
{
    /* Under Landlock it is the second filter that refers calls. */
    const unsigned referred = is_under_landlock    ? SECCOMP_RET_ALLOW
                              : options.supervised ? SECCOMP_RET_USER_NOTIF
                                                   : SECCOMP_RET_ERRNO | EPERM;
    const unsigned results[MARK_COUNT] = {
        [MARK_FORBIDDEN] = referred,
        [MARK_SETID_BY_CHMOD] = options.allow_setid ? SECCOMP_RET_ALLOW : referred,
        [MARK_SETID] = options.allow_setid ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | EPERM,
        /* Never on the host: there, a program that thinks it has given up root would still be root. */
        [MARK_OTHER_ID] = options.one_id ? SECCOMP_RET_ERRNO : SECCOMP_RET_ALLOW,
    };
    return load_marked(options.is_template && !is_under_landlock ? PROGRAM(template_preface) : NO_PREFACE,
                       PROGRAM(compact_filter), results,
                       referred == SECCOMP_RET_USER_NOTIF ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0);
}

static int load_landlock_filter(bool is_template, bool has_outer_filter)
{
    const bool has_scopes = landlock_abi() >= ABI_WITH_SCOPES;
    const unsigned results[MARK_COUNT] = {
        /* A container's filter answers these with EPERM, and only a kill outranks that. */
        [MARK_FORBIDDEN] = has_outer_filter ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_USER_NOTIF,
        [MARK_REFERRED] = SECCOMP_RET_USER_NOTIF,
        [MARK_SIGNAL] = has_scopes ? SECCOMP_RET_ALLOW : SECCOMP_RET_USER_NOTIF,
        [MARK_BLIND_SIGNAL] = has_scopes ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | EPERM,
        [MARK_NETWORK] = landlock.shares_network ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | EACCES,
        [MARK_BIRTH] = landlock.counts_births ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW,
        [MARK_UNIX_SOCKET] = landlock.shares_network ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW,
    };
    /* Without this, a signal could restart a call that the supervisor has already carried out. */
    const unsigned wait_killable_recv = 1 << 5;
    return load_marked(is_template ? PROGRAM(landlock_template_preface) : NO_PREFACE,
                       PROGRAM(compact_landlock_filter), results,
                       SECCOMP_FILTER_FLAG_NEW_LISTENER | wait_killable_recv);
}

static int hand_over_listener(int fd, struct seccomp_options options)
{
    scoped_fd listener = fd;
    return status_send((struct report){
        .kind = REPORT_LISTENER, .allows_setid = options.allow_setid, .fds = {listener}, .fd_count = 1});
}

static int confine_under_landlock(struct seccomp_options options)
{
    if (!options.supervised)
        return fail("a box under Landlock can have only one kern-seccomp, right after kern-landlock");
    bool has_outer_filter = prctl(PR_GET_SECCOMP) != 0;
    int listener =
        load_program_filter(options) < 0 ? -1 : load_landlock_filter(options.is_template, has_outer_filter);
    if (listener < 0 && errno == EBUSY)
        return fail("a seccomp listener exists further up, and a box under Landlock needs its own; run kern "
                    "outside that sandbox");
    if (listener < 0)
        return fail("load the seccomp filter: %m");
    return hand_over_listener(listener, options);
}

int seccomp_confine(struct seccomp_options options)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail("set no_new_privs: %m");
    if (is_under_landlock)
        return confine_under_landlock(options);
    int result = load_program_filter(options);
    if (result >= 0 && options.supervised)
        return hand_over_listener(result, options);
    /* A process tree can have only one listener. */
    if (result < 0 && errno == EBUSY && options.is_template)
        return fail("a seccomp listener exists further up, so a template can have none");
    if (result < 0 && errno == EBUSY && options.supervised) {
        status_note("no seccomp listener, as one exists further up: a forbidden syscall gets EPERM and does "
                    "not end the run");
        options.supervised = false;
        result = load_program_filter(options);
    }
    return result < 0 ? fail("load the seccomp filter: %m") : 0;
}

long seccomp_confine_init(void)
{
    return load(init_filter, COUNT(init_filter), 0);
}

void seccomp_hasten(int listener)
{
    ioctl(listener, SECCOMP_IOW(4 /* SECCOMP_IOCTL_NOTIF_SET_FLAGS */, __u64), 1 /* …_SYNC_WAKE_UP */);
}

bool seccomp_follows_birth(const struct seccomp_data *call)
{
    return seccomp_is_native(call) && (call->nr == SYS_set_robust_list || call->nr == SYS_set_tid_address);
}

bool seccomp_receive(int listener, struct seccomp_notif *call)
{
    /* A newer kernel may fill in a larger structure. */
    union {
        struct seccomp_notif call;
        char room[512];
    } received;
    memset(&received, 0, sizeof received);
    int result = ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &received);
    *call = received.call;
    return result == 0 || (errno != ENOENT && errno != EINTR);
}

bool seccomp_is_native(const struct seccomp_data *call)
{
    return call->arch == NATIVE_ARCH;
}

char *seccomp_describe(const struct seccomp_data *call)
{
    for (size_t i = 0; seccomp_is_native(call) && i < COUNT(forbidden_calls); i++)
        if (forbidden_calls[i].number == call->nr)
            return xasprintf("the %s syscall", forbidden_calls[i].name);
    return call->arch ? xasprintf("syscall %d through a foreign ABI", call->nr) : xstrdup("a syscall");
}
