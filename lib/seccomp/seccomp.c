#include "seccomp/seccomp.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "base/bare.h"
#include "base/fd.h"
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

static int load_program_filter(struct seccomp_options options)
{
    const unsigned results[] = {
        [MARK_FORBIDDEN] = options.supervised ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ERRNO | EPERM,
        [MARK_SETID] = options.allow_setid ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | EPERM,
        /* Never on the host: there, a program that thinks it has given up root would still be root. */
        [MARK_OTHER_ID] = options.one_id ? SECCOMP_RET_ERRNO : SECCOMP_RET_ALLOW,
    };
    struct sock_filter code[COUNT(compact_filter)];
    for (size_t i = 0; i < COUNT(code); i++) {
        code[i] = compact_filter[i];
        if (code[i].code == (BPF_RET | BPF_K) && (code[i].k & SECCOMP_RET_ACTION_FULL) == SECCOMP_RET_TRACE)
            code[i].k = results[code[i].k & SECCOMP_RET_DATA];
    }
    long result = load(code, COUNT(code), options.supervised ? SECCOMP_FILTER_FLAG_NEW_LISTENER : 0);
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

char *seccomp_forbidden_call(int listener)
{
    /* A newer kernel may fill in a larger structure. */
    union {
        struct seccomp_notif call;
        char room[512];
    } received;
    memset(&received, 0, sizeof received);
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &received) < 0)
        return xstrdup("a syscall"); /* a signal took the caller out of it just now */
    const struct seccomp_data *call = &received.call.data;
    for (size_t i = 0; call->arch == NATIVE_ARCH && i < COUNT(forbidden_calls); i++)
        if (forbidden_calls[i].number == call->nr)
            return xasprintf("the %s syscall", forbidden_calls[i].name);
    return xasprintf("syscall %d through a foreign ABI", call->nr);
}
