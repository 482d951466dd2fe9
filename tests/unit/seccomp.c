/* The filter that kern loads gives the answers of the one that libseccomp made. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>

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

TEST(compact_filter_answers_as_libseccomps)
{
    (void)init_filter;
    unsigned seed = 1, differences = 0, allowed = 0;
    for (uint32_t round = 0; round < 600 * 1024; round++) {
        struct seccomp_data call = {.nr = (int)(round % 1024), .arch = round % 97 ? NATIVE_ARCH : 3};
        call.nr ^= round % 89 == 0 ? 0x40000000 : round % 83 == 0 ? -1 : 0;
        /* The filter's own constants are the arguments that matter. */
        for (size_t i = 0; i < COUNT(call.args); i++) {
            uint64_t high = rand_r(&seed) % 4 ? 0 : (uint64_t)rand_r(&seed) << 32;
            call.args[i] =
                high | (rand_r(&seed) % 3 ? program_filter[rand_r(&seed) % COUNT(program_filter)].k : 0);
        }
        differences += answer(compact_filter, &call) != answer(program_filter, &call);
        allowed += answer(compact_filter, &call) == SECCOMP_RET_ALLOW;
    }
    CHECK(differences == 0);
    CHECK(allowed > 0);
    CHECK(answer(compact_filter, &(struct seccomp_data){.nr = forbidden_calls[0].number,
                                                        .arch = NATIVE_ARCH}) != SECCOMP_RET_ALLOW);
}
