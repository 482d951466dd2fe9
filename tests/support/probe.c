/* Makes one raw system call, and prints "ok" or the error.
 *
 *   probe NAME [ARG...]   an ARG is a number, or else a string
 *   probe foreign         getpid through another ABI */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name)                                                                                           \
    {                                                                                                        \
#name, SYS_##name                                                                                    \
    }

static const struct {
    const char *name;
    long number;
} calls[] = {
    CALL(mount),          CALL(umount2),           CALL(setns),      CALL(pivot_root), CALL(init_module),
    CALL(fsopen),         CALL(open_by_handle_at), CALL(unshare),    CALL(clone),      CALL(clone3),
    CALL(io_uring_setup), CALL(openat2),           CALL(keyctl),     CALL(bpf),        CALL(socket),
    CALL(ioctl),          CALL(fchmodat),          CALL(openat),     CALL(mknodat),    CALL(ptrace),
    CALL(setuid),         CALL(seccomp),           {"unknown", 1000}};

static long foreign_call(void)
{
#ifdef __x86_64__
    return syscall(0x40000000 | SYS_getpid); /* x32 */
#else
    errno = ENOSYS;
    return -1;
#endif
}

static int report(long result)
{
    puts(result < 0 ? strerror(errno) : "ok");
    return 0;
}

int main(int argc, char **argv)
{
    long args[6] = {0};
    for (int i = 2; i < argc && i < 8; i++) {
        char *end;
        long number = strtol(argv[i], &end, 0);
        args[i - 2] = *end || end == argv[i] ? (long)argv[i] : number;
    }
    for (size_t i = 0; argc > 1 && i < sizeof calls / sizeof *calls; i++)
        if (strcmp(argv[1], calls[i].name) == 0)
            return report(syscall(calls[i].number, args[0], args[1], args[2], args[3], args[4], args[5]));
    return argc > 1 && strcmp(argv[1], "foreign") == 0 ? report(foreign_call()) : 2;
}
