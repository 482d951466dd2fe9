/* Runs at build time, and prints the policies of seccomp_rules.h and landlock_rules.h as C arrays of BPF. Its
 * argument names the architecture to compile for, if that is not this machine's.
 *
 * libseccomp cannot say "allow this call except when", so the filter is two programs end to end: the rules
 * that read arguments, then the lists of names. Where the first has no answer, it jumps to the second. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/filter.h>
#include <linux/fs.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/mem.h"
#include "seccomp/landlock_rules.h"
#include "seccomp/seccomp_marks.h"
#include "seccomp/seccomp_rules.h"

#define LOW_WORD 0xffffffffU /* the kernel ignores the rest of an int argument, so a rule must too */
#define MASKED(argument, mask, value) SCMP_CMP((unsigned)(argument), SCMP_CMP_MASKED_EQ, mask, value)
#define HAS(argument, bit) MASKED(argument, bit, bit)

static uint32_t target;

static void check(int result, const char *what)
{
    if (result < 0) {
        fprintf(stderr, "seccomp_compile: %s: %s\n", what, strerror(-result));
        exit(1);
    }
}

static scmp_filter_ctx for_target(uint32_t otherwise)
{
    scmp_filter_ctx filter = seccomp_init(otherwise);
    check(filter ? 0 : -ENOMEM, "start a filter");
    check(seccomp_arch_remove(filter, SCMP_ARCH_NATIVE), "leave this machine's architecture");
    check(seccomp_arch_add(filter, target), "choose the architecture");
    return filter;
}

static scmp_filter_ctx begin(uint32_t otherwise)
{
    scmp_filter_ctx filter = for_target(otherwise);
    check(seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_TRACE(MARK_FORBIDDEN)),
          "set the foreign ABI's action");
    return filter;
}

static void rule(scmp_filter_ctx filter, uint32_t action, const char *name, unsigned count,
                 const struct scmp_arg_cmp *tests)
{
    /* libseccomp takes this machine's number for a call, and translates it. */
    if (seccomp_syscall_resolve_name_arch(target, name) >= 0)
        check(seccomp_rule_add_array(filter, action, seccomp_syscall_resolve_name(name), count, tests), name);
}
#define WHEN(...)                                                                                            \
    COUNT(((struct scmp_arg_cmp[]){__VA_ARGS__})), (struct scmp_arg_cmp[])                                   \
    {                                                                                                        \
        __VA_ARGS__                                                                                          \
    }

static void rules(scmp_filter_ctx filter, uint32_t action, const char *names)
{
    char *copy = strdup(names);
    for (char *rest = copy, *name; (name = strsep(&rest, " "));)
        rule(filter, action, name, 0, NULL);
    free(copy);
}

static void add_mode_rules(scmp_filter_ctx filter, unsigned bit)
{
    for (size_t i = 0; i < COUNT(setting_modes); i++) {
        const char *name = setting_modes[i].name;
        uint32_t action = SCMP_ACT_TRACE(strstr(name, "chmod") ? MARK_SETID_BY_CHMOD : MARK_SETID);
        int flags = setting_modes[i].flags, mode = setting_modes[i].mode;
        if (flags < 0) {
            rule(filter, action, name, WHEN(HAS(mode, bit)));
        } else {
            rule(filter, action, name, WHEN(HAS(flags, O_CREAT), HAS(mode, bit)));
            rule(filter, action, name, WHEN(HAS(flags, O_TMPFILE & ~O_DIRECTORY), HAS(mode, bit)));
        }
    }
}

static scmp_filter_ctx by_argument(void)
{
    scmp_filter_ctx filter = begin(SCMP_ACT_TRACE(MARK_NEXT));
    for (size_t i = 0; i < COUNT(namespace_flags); i++) {
        rule(filter, SCMP_ACT_ERRNO(EPERM), "clone", WHEN(HAS(0, namespace_flags[i])));
        rule(filter, SCMP_ACT_ERRNO(EPERM), "unshare", WHEN(HAS(0, namespace_flags[i])));
    }
    for (size_t i = 0; i < COUNT(terminal_requests); i++)
        rule(filter, SCMP_ACT_ERRNO(EPERM), "ioctl", WHEN(MASKED(1, LOW_WORD, terminal_requests[i])));
    for (size_t i = 0; i < COUNT(socket_families); i++) {
        rule(filter, SCMP_ACT_ALLOW, "socket", WHEN(MASKED(0, LOW_WORD, (unsigned)socket_families[i])));
        rule(filter, SCMP_ACT_ALLOW, "socketpair", WHEN(MASKED(0, LOW_WORD, (unsigned)socket_families[i])));
    }
    add_mode_rules(filter, S_ISUID);
    add_mode_rules(filter, S_ISGID);
    for (size_t i = 0; i < COUNT(changing_owner); i++)
        for (unsigned unchanged = 0; unchanged < 4; unchanged++)
            rule(filter, SCMP_ACT_ALLOW, changing_owner[i].name,
                 WHEN(MASKED(changing_owner[i].uid, LOW_WORD, unchanged & 1 ? LOW_WORD : 0),
                      MASKED(changing_owner[i].uid + 1, LOW_WORD, unchanged & 2 ? LOW_WORD : 0)));
    return filter;
}

static scmp_filter_ctx by_name(void)
{
    scmp_filter_ctx filter = begin(SCMP_ACT_ERRNO(ENOSYS));
    check(seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2), "ask for a binary tree");
    rules(filter, SCMP_ACT_ALLOW, allowed);
    rules(filter, SCMP_ACT_ERRNO(EPERM), refused);
    rules(filter, SCMP_ACT_ERRNO(EAFNOSUPPORT), "socket socketpair");
    rules(filter, SCMP_ACT_TRACE(MARK_FORBIDDEN), forbidden);
    rules(filter, SCMP_ACT_TRACE(MARK_OTHER_ID), naming_other_ids);
    return filter;
}

#define IS(argument, value) MASKED(argument, LOW_WORD, (unsigned)(value))
#define OF_TYPE(type) MASKED(1, 0xf, type) /* the rest of that argument of socket is flags */
#define REFER SCMP_ACT_TRACE(MARK_REFERRED)

/* For open, and for openat with any directory, or with `is_from_cwd` only the current one. */
static void open_rule(scmp_filter_ctx filter, uint32_t action, unsigned mask, unsigned flags,
                      bool is_from_cwd)
{
    rule(filter, action, "open", WHEN(MASKED(1, mask, flags)));
    if (is_from_cwd)
        rule(filter, action, "openat", WHEN(IS(0, AT_FDCWD), MASKED(2, mask, flags)));
    else
        rule(filter, action, "openat", WHEN(MASKED(2, mask, flags)));
}

static scmp_filter_ctx landlock_exceptions(void)
{
    const uint32_t denied = SCMP_ACT_ERRNO(EACCES), blind = SCMP_ACT_TRACE(MARK_BLIND_SIGNAL);
    scmp_filter_ctx filter = begin(SCMP_ACT_TRACE(MARK_NEXT));
    /* Landlock judges an open by its access mode. So it has the first for a read, and the second for nothing.
     */
    open_rule(filter, denied, O_ACCMODE | O_TRUNC, O_RDONLY | O_TRUNC, false);
    open_rule(filter, denied, O_ACCMODE, O_ACCMODE, false);
    /* A datagram can name any socket as it is sent. */
    rule(filter, denied, "socket", WHEN(IS(0, AF_UNIX), OF_TYPE(SOCK_DGRAM)));
    rule(filter, denied, "socket", WHEN(IS(0, AF_UNIX), OF_TYPE(SOCK_RAW)));
    for (size_t i = 0; i < COUNT(sending); i++)
        rule(filter, SCMP_ACT_TRACE(MARK_NETWORK), sending[i].name,
             WHEN(HAS(sending[i].flags, MSG_FASTOPEN)));
    /* A terminal makes its foreground job the owner of an asynchronous fd. */
    rule(filter, blind, "ioctl", WHEN(IS(1, FIOASYNC)));
    rule(filter, blind, "fcntl", WHEN(IS(1, F_SETFL), HAS(2, O_ASYNC)));
    rule(filter, blind, "fcntl", WHEN(IS(1, F_SETOWN_EX)));
    rule(filter, SCMP_ACT_TRACE(MARK_SIGNAL), "fcntl", WHEN(IS(1, F_SETOWN)));
    /* A lease holds up whoever else opens the file. */
    rule(filter, denied, "fcntl", WHEN(IS(1, F_SETLEASE)));
    rule(filter, REFER, "ioctl", WHEN(IS(1, TIOCGPTPEER)));
    /* Once the supervisor is gone, a listener of the code's own could let every referred call through. */
    rule(filter, SCMP_ACT_ERRNO(EBUSY), "seccomp",
         WHEN(IS(0, SECCOMP_SET_MODE_FILTER), HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)));
    return filter;
}

static void add_socket_rules(scmp_filter_ctx filter)
{
    static const unsigned connected_types[] = {SOCK_STREAM, SOCK_SEQPACKET}, families[] = {AF_INET, AF_INET6};
    for (size_t i = 0; i < COUNT(connected_types); i++) {
        rule(filter, SCMP_ACT_TRACE(MARK_UNIX_SOCKET), "socket",
             WHEN(IS(0, AF_UNIX), OF_TYPE(connected_types[i])));
        rule(filter, SCMP_ACT_ALLOW, "socketpair", WHEN(IS(0, AF_UNIX), OF_TYPE(connected_types[i])));
    }
    for (size_t i = 0; i < COUNT(families); i++) {
        rule(filter, SCMP_ACT_ALLOW, "socket", WHEN(IS(0, families[i]), OF_TYPE(SOCK_STREAM), IS(2, 0)));
        rule(filter, SCMP_ACT_ALLOW, "socket",
             WHEN(IS(0, families[i]), OF_TYPE(SOCK_STREAM), IS(2, IPPROTO_TCP)));
    }
}

static scmp_filter_ctx landlock_by_argument(void)
{
    scmp_filter_ctx filter = begin(SCMP_ACT_TRACE(MARK_NEXT));
    /* The ways in which a C library opens a segment or a semaphore, makes one, and makes a tmpfile. */
    open_rule(filter, REFER, O_NOFOLLOW | O_DIRECTORY | O_PATH, O_NOFOLLOW, true);
    open_rule(filter, REFER, O_RDWR | O_CREAT | O_EXCL, O_RDWR | O_CREAT | O_EXCL, true);
    open_rule(filter, REFER, O_TMPFILE, O_TMPFILE, true);
    rule(filter, REFER, "unlinkat", WHEN(IS(0, AT_FDCWD), IS(2, 0)));
    rule(filter, REFER, "linkat", WHEN(IS(0, AT_FDCWD), IS(2, AT_FDCWD)));
    for (size_t i = 0; i < COUNT(asking_for_access); i++)
        rule(filter, REFER, asking_for_access[i].name, WHEN(HAS(asking_for_access[i].mode, W_OK)));
    for (size_t i = 0; i < COUNT(reading_attributes); i++)
        rule(filter, REFER, reading_attributes[i], WHEN(SCMP_A3(SCMP_CMP_NE, 0, 0)));
    for (size_t i = 0; i < COUNT(tuning_a_process); i++)
        rule(filter, SCMP_ACT_ALLOW, tuning_a_process[i].name, WHEN(IS(tuning_a_process[i].pid, 0)));
    rule(filter, SCMP_ACT_ALLOW, "ioctl", WHEN(MASKED(1, 0xff00, TERMINAL_IOCTL_TYPE << 8)));
    for (size_t i = 0; i < COUNT(harmless_requests); i++)
        rule(filter, SCMP_ACT_ALLOW, "ioctl", WHEN(IS(1, harmless_requests[i])));
    for (size_t i = 0; i < COUNT(interface_requests); i++)
        rule(filter, SCMP_ACT_TRACE(MARK_NETWORK), "ioctl", WHEN(IS(1, interface_requests[i])));
    add_socket_rules(filter);
    return filter;
}

static scmp_filter_ctx landlock_by_name(void)
{
    scmp_filter_ctx filter = begin(SCMP_ACT_ALLOW);
    rules(filter, REFER, referred);
    rules(filter, REFER, tuning_processes);
    for (size_t i = 0; i < COUNT(tuning_a_process); i++)
        rules(filter, REFER, tuning_a_process[i].name);
    rules(filter, SCMP_ACT_TRACE(MARK_SIGNAL), signalling);
    rules(filter, SCMP_ACT_TRACE(MARK_BLIND_SIGNAL), "pidfd_send_signal");
    rules(filter, SCMP_ACT_TRACE(MARK_BIRTH), after_birth);
    rules(filter, SCMP_ACT_ERRNO(ENOSYS), of_ipc_namespace);
    rules(filter, SCMP_ACT_ERRNO(ENOTTY), "ioctl");
    rules(filter, SCMP_ACT_TRACE(MARK_NETWORK), "socket");
    rules(filter, SCMP_ACT_ERRNO(EACCES), "socketpair");
    /* Only one filter can have the listener. */
    rules(filter, SCMP_ACT_TRACE(MARK_FORBIDDEN), forbidden);
    return filter;
}

static void print_program(scmp_filter_ctx filter)
{
    static struct sock_filter code[BPF_MAXINSNS];
    FILE *scratch = tmpfile();
    check(scratch ? seccomp_export_bpf(filter, fileno(scratch)) : -errno, "export the filter");
    rewind(scratch);
    size_t count = fread(code, sizeof *code, COUNT(code), scratch);
    for (size_t i = 0; i < count; i++) {
        if (code[i].code == (BPF_RET | BPF_K) && code[i].k == SCMP_ACT_TRACE(MARK_NEXT))
            code[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, (unsigned)(count - i - 1));
        printf("    {0x%02x, %u, %u, 0x%x},\n", code[i].code, code[i].jt, code[i].jf, code[i].k);
    }
    fclose(scratch);
    seccomp_release(filter);
}

int main(int argc, char **argv)
{
    target = argc > 1 ? seccomp_arch_resolve_name(argv[1]) : seccomp_arch_native();
    check(target ? 0 : -EINVAL, "find the architecture");
    check(seccomp_api_set(6), "ignore what the build machine's kernel lacks");
    printf("static const struct sock_filter program_filter[] = {\n");
    print_program(by_argument());
    print_program(by_name());

    printf("};\nstatic const struct sock_filter landlock_filter[] = {\n");
    print_program(landlock_exceptions());
    print_program(landlock_by_argument());
    print_program(landlock_by_name());

    printf("};\nstatic const struct sock_filter init_filter[] = {\n");
    /* The kernel runs a new filter on every syscall number, to cache the answers, until it meets a load like
     * this one. PID 1 makes too few calls to gain from that. */
    printf("    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, %zu),\n",
           offsetof(struct seccomp_data, instruction_pointer));
    scmp_filter_ctx init = for_target(SCMP_ACT_KILL_PROCESS);
    rules(init, SCMP_ACT_ALLOW, for_init);
    print_program(init);

    printf("};\nstatic const struct { int number; const char *name; } forbidden_calls[] = {\n");
    char *names = strdup(forbidden);
    for (char *rest = names, *name; (name = strsep(&rest, " "));)
        printf("    {%d, \"%s\"},\n", seccomp_syscall_resolve_name_arch(target, name), name);
    free(names);
    printf("};\n#define NATIVE_ARCH 0x%xU\n", target);
    return fflush(stdout) != 0;
}
