/* Runs at build time, and prints the policy of seccomp_rules.h as C arrays of BPF. Its argument names
 * the architecture to compile for, if that is not this machine's.
 *
 * libseccomp cannot say "allow this call except when", so the filter is two programs end to end: the rules
 * that read arguments, then the lists of names. Where the first has no answer, it jumps to the second. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/mem.h"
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
