/* For a process that shares its memory with another, which is much cheaper to start than a fork.
 *
 * The two have one heap and one errno between them, and only one of them may use those. The other keeps to
 * bare_call, and to code that calls nothing else. */
#pragma once

#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A system call that returns minus the errno, and leaves errno alone. Missing arguments are 0. */
#define bare_call(...) BARE_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define BARE_PADDED(number, a, b, c, d, e, ...)                                                              \
    bare_call5(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))

#if defined(__x86_64__)

#define CLONE_MEMORY CLONE_VM
static inline long bare_call5(long number, long a, long b, long c, long d, long e)
{
    register long fourth __asm__("r10") = d, fifth __asm__("r8") = e, sixth __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}

#elif defined(__aarch64__)

#define CLONE_MEMORY CLONE_VM
static inline long bare_call5(long number, long a, long b, long c, long d, long e)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                     x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = 0;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}

#else

/* Elsewhere the call goes through the C library, so the process gets a copy of the memory. */
#define CLONE_MEMORY 0
static inline long bare_call5(long number, long a, long b, long c, long d, long e)
{
    long result = syscall(number, a, b, c, d, e, 0);
    return result < 0 ? -errno : result;
}

#endif
