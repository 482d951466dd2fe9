/* The filters that kern loads give the answers of those that libseccomp made. */
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "check.h"
#include "seccomp_compact.h"
#include "seccomp_filters.h"

static uint32_t answer(const struct sock_filter *step, const struct seccomp_data *call)
{
    for (uint32_t value = 0;; step++) {
        unsigned operation = BPF_OP(step->code);
        if (BPF_CLASS(step->code) == BPF_RET)
            return step->k;
        if (BPF_CLASS(step->code) == BPF_LD)
            memcpy(&value, (const char *)call + step->k, sizeof value);
        else if (BPF_CLASS(step->code) == BPF_ALU)
            value &= step->k;
        else if (operation == BPF_JA)
            step += step->k;
        else
            step += (operation != BPF_JEQ && value > step->k) || (operation != BPF_JGT && value == step->k)
                        ? step->jt
                        : step->jf;
    }
}

/* Both must answer alike for every number, with arguments drawn from the filter's own constants. */
static void compare(const struct sock_filter *compact, const struct sock_filter *original, size_t count)
{
    unsigned seed = 1, differences = 0, allowed = 0;
    for (uint32_t round = 0; round < 600 * 1024; round++) {
        struct seccomp_data call = {.nr = (int)(round % 1024), .arch = round % 97 ? NATIVE_ARCH : 3};
        call.nr ^= round % 89 == 0 ? 0x40000000 : round % 83 == 0 ? -1 : 0;
        for (size_t i = 0; i < COUNT(call.args); i++) {
            uint64_t high = rand_r(&seed) % 4 ? 0 : (uint64_t)rand_r(&seed) << 32;
            call.args[i] = high | (rand_r(&seed) % 3 ? original[rand_r(&seed) % count].k : 0);
        }
        differences += answer(compact, &call) != answer(original, &call);
        allowed += answer(compact, &call) == SECCOMP_RET_ALLOW;
    }
    CHECK(differences == 0);
    CHECK(allowed > 0);
    CHECK(answer(compact, &(struct seccomp_data){.nr = forbidden_calls[0].number, .arch = NATIVE_ARCH}) !=
          SECCOMP_RET_ALLOW);
}

TEST(compact_filter_answers_as_libseccomps)
{
    (void)init_filter;
    compare(compact_filter, program_filter, COUNT(program_filter));
}

TEST(compact_landlock_filter_answers_as_libseccomps)
{
    compare(compact_landlock_filter, landlock_filter, COUNT(landlock_filter));
}

/* The kernel ignores the upper half of an int, and not that of a size. */
TEST(landlock_filter_is_not_passed_by_the_upper_half_of_an_argument)
{
    const uint64_t high = 1ULL << 32;
    const struct seccomp_data calls[] = {
        {SYS_openat, NATIVE_ARCH, 0, {0, 0, high | O_RDONLY | O_TRUNC}},
        {SYS_socket, NATIVE_ARCH, 0, {high | AF_UNIX, high | SOCK_DGRAM | SOCK_CLOEXEC}},
        {SYS_socketpair, NATIVE_ARCH, 0, {high | AF_UNIX, high | SOCK_DGRAM}},
        {SYS_sendto, NATIVE_ARCH, 0, {3, 0, 0, high | MSG_FASTOPEN}},
        {SYS_fcntl, NATIVE_ARCH, 0, {3, high | F_SETOWN, 1}},
        {SYS_ioctl, NATIVE_ARCH, 0, {3, high | FIOASYNC}},
        {SYS_seccomp,
         NATIVE_ARCH,
         0,
         {high | SECCOMP_SET_MODE_FILTER, high | SECCOMP_FILTER_FLAG_NEW_LISTENER}},
        {SYS_prlimit64, NATIVE_ARCH, 0, {high | 1}},
        {SYS_getxattr, NATIVE_ARCH, 0, {0, 0, 0, high}},
    };
    for (size_t i = 0; i < COUNT(calls); i++)
        CHECK(answer(compact_landlock_filter, &calls[i]) != SECCOMP_RET_ALLOW);
}
