#include "seccomp/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "base/bare.h"
#include "base/fd.h"
#include "base/fork_order.h"
#include "base/status.h"
#include "seccomp/seccomp_marks.h"
#include "seccomp/setgid_dir.h"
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

static int load_program_filter(struct seccomp_options options)
{
    const unsigned referred = options.supervised ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ERRNO | EPERM;
    const unsigned results[] = {
        [MARK_FORBIDDEN] = referred,
        [MARK_SETID_BY_CHMOD] = options.allow_setid ? SECCOMP_RET_ALLOW : referred,
        [MARK_SETID] = options.allow_setid ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | EPERM,
        /* Never on the host: there, a program that thinks it has given up root would still be root. */
        [MARK_OTHER_ID] = options.one_id ? SECCOMP_RET_ERRNO : SECCOMP_RET_ALLOW,
    };
    struct sock_filter code[COUNT(template_preface) + COUNT(compact_filter)];
    memcpy(code, template_preface, sizeof template_preface);
    memcpy(code + COUNT(template_preface), compact_filter, sizeof compact_filter);
    for (size_t i = 0; i < COUNT(code); i++) {
        if (code[i].code == (BPF_RET | BPF_K) && (code[i].k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_TRACE)
            code[i].k = results[code[i].k & SECCOMP_RET_DATA];
    }
    size_t skipped = options.is_template ? 0 : COUNT(template_preface);
    long result = load(code + skipped, COUNT(code) - skipped,
                       options.supervised ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0);
    errno = result < 0 ? (int)-result : 0;
    return result < 0 ? -1 : (int)result;
}

int seccomp_confine(struct seccomp_options options)
{
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail("set no_new_privs: %m");
    int result = load_program_filter(options);
    if (result >= 0 && options.supervised) {
        scoped_fd listener = result;
        return status_send((struct report){.kind = REPORT_LISTENER, .fds = {listener}, .fd_count = 1});
    }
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

char *seccomp_take_call(int listener, pid_t *caller)
{
    /* A newer kernel may fill in a larger structure. */
    union {
        struct seccomp_notif call;
        char room[512];
    } received;
    memset(&received, 0, sizeof received);
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &received) < 0) /* ENOENT: a signal has withdrawn it */
        return errno == ENOENT || errno == EINTR ? NULL : (*caller = 0, xstrdup("a syscall"));
    *caller = (pid_t)received.call.pid;
    const struct seccomp_data *call = &received.call.data;
    if (call->arch == NATIVE_ARCH && setgid_dir_answer(listener, &received.call))
        return NULL;
    for (size_t i = 0; call->arch == NATIVE_ARCH && i < COUNT(forbidden_calls); i++)
        if (forbidden_calls[i].number == call->nr)
            return xasprintf("the %s syscall", forbidden_calls[i].name);
    return xasprintf("syscall %d through a foreign ABI", call->nr);
}
