/* Runs at build time, and prints libseccomp's filters again with the same answers in far fewer instructions.
 *
 * The kernel checks, compiles and pre-evaluates a filter each time one is loaded, which made it the dearest
 * step of a run. libseccomp compares against every syscall number; most neighbours share an answer, so this
 * searches ranges. It runs the original for each number, and keeps only the tests that depend on arguments.
 */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <stdio.h>

#include "base/mem.h"
#include "seccomp_filters.h"

#define AT_NUMBER offsetof(struct seccomp_data, nr)
#define AT_ARCH offsetof(struct seccomp_data, arch)

static const struct sock_filter *original;
static size_t original_length;

/* Either returns `k`, or compares a masked word of the call with it. Equal nodes are one. */
static struct node {
    uint32_t code, offset, mask, k;
    int yes, no;
} nodes[BPF_MAXINSNS];
static int node_count;

static _Noreturn void give_up(const char *why)
{
    fprintf(stderr, "seccomp_compact: %s\n", why);
    exit(1);
}

static int intern(struct node node)
{
    if (BPF_CLASS(node.code) == BPF_JMP && node.yes == node.no)
        return node.yes;
    for (int i = 0; i < node_count; i++)
        if (memcmp(&nodes[i], &node, sizeof node) == 0)
            return i;
    if (node_count == BPF_MAXINSNS)
        give_up("the filter is too large");
    nodes[node_count] = node;
    return node_count++;
}

static bool compare(const struct sock_filter *jump, uint32_t value)
{
    if (BPF_OP(jump->code) == BPF_JEQ)
        return value == jump->k;
    if (BPF_OP(jump->code) != BPF_JGT && BPF_OP(jump->code) != BPF_JGE)
        give_up("the filter has a comparison that this does not know");
    return value > jump->k || (value == jump->k && BPF_OP(jump->code) == BPF_JGE);
}

/* What the original does from `pc` on, with the accumulator holding the word at `offset` under `mask`. */
static int follow(uint32_t arch, uint32_t number, size_t pc, uint32_t offset, uint32_t mask)
{
    for (;; pc++) {
        const struct sock_filter *step = &original[pc];
        if (step->code == (BPF_RET | BPF_K))
            return intern((struct node){.code = step->code, .k = step->k});
        if (step->code == (BPF_LD | BPF_W | BPF_ABS)) {
            offset = step->k;
            mask = UINT32_MAX;
        } else if (step->code == (BPF_ALU | BPF_AND | BPF_K)) {
            mask &= step->k;
        } else if (step->code == (BPF_JMP | BPF_JA)) {
            pc += step->k;
        } else if (BPF_CLASS(step->code) != BPF_JMP || BPF_SRC(step->code) != BPF_K) {
            give_up("the filter has an instruction that this does not know");
        } else if (!mask || offset == AT_NUMBER || offset == AT_ARCH) {
            pc += compare(step, (offset == AT_ARCH ? arch : number) & mask) ? step->jt : step->jf;
        } else {
            int yes = follow(arch, number, pc + 1 + step->jt, offset, mask);
            return intern((struct node){step->code, offset, mask, step->k, yes,
                                        follow(arch, number, pc + 1 + step->jf, offset, mask)});
        }
    }
}

static struct range {
    uint32_t first;
    int answer;
} ranges[2 * BPF_MAXINSNS + 1];

static int ascending(const void *a, const void *b)
{
    uint32_t left = ((const struct range *)a)->first, right = ((const struct range *)b)->first;
    return (left > right) - (left < right);
}

/* The answer can change only at a constant of the original, or just after one. */
static size_t find_ranges(void)
{
    size_t count = 0, candidates = 2 * original_length + 1;
    for (size_t i = 0; i < candidates; i++)
        ranges[i].first = i < 2 * original_length ? original[i / 2].k + i % 2 : 0;
    qsort(ranges, candidates, sizeof *ranges, ascending);
    for (size_t i = 0; i < candidates; i++) {
        struct range range = {ranges[i].first, follow(NATIVE_ARCH, ranges[i].first, 0, 0, 0)};
        if (!count || range.answer != ranges[count - 1].answer)
            ranges[count++] = range;
    }
    return count;
}

static int search(const struct range *among, size_t count)
{
    if (count == 1)
        return among->answer;
    size_t half = count / 2;
    int upper = search(among + half, count - half);
    return intern((struct node){BPF_JMP | BPF_JGE | BPF_K, AT_NUMBER, UINT32_MAX, among[half].first, upper,
                                search(among, half)});
}

/* Jumps go only forward, so the program is laid out from its end. A place counts from there. */
static struct sock_filter code[BPF_MAXINSNS];
static unsigned length, places[BPF_MAXINSNS];

static unsigned put(struct sock_filter instruction)
{
    if (length == BPF_MAXINSNS)
        give_up("the filter is too large");
    code[length] = instruction;
    return ++length;
}

static unsigned within_reach(unsigned place)
{
    return length - place < UINT8_MAX ? place
                                      : put((struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, length - place));
}

static unsigned lay_out(int index, int top)
{
    const struct node *node = &nodes[index];
    if (places[index])
        return places[index];
    if (BPF_CLASS(node->code) == BPF_RET)
        return places[index] = put((struct sock_filter)BPF_STMT(node->code, node->k));
    unsigned yes = lay_out(node->yes, top), no = lay_out(node->no, top);
    yes = within_reach(yes);
    no = within_reach(no);
    put((struct sock_filter)BPF_JUMP(node->code, node->k, length - yes, length - no));
    if (node->mask != UINT32_MAX)
        put((struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, node->mask));
    if (node->offset != AT_NUMBER || index == top) /* the rest of the search finds the number loaded */
        put((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, node->offset));
    return places[index] = length;
}

static void print_compact(const char *name, const struct sock_filter *filter, size_t count)
{
    original = filter;
    original_length = count;
    length = node_count = 0;
    memset(places, 0, sizeof places);
    int native = search(ranges, find_ranges()), foreign = follow(0, 0, 0, 0, 0);
    lay_out(
        intern((struct node){BPF_JMP | BPF_JEQ | BPF_K, AT_ARCH, UINT32_MAX, NATIVE_ARCH, native, foreign}),
        native);
    printf("static const struct sock_filter %s[] = {\n", name);
    while (length--)
        printf("    {0x%02x, %u, %u, 0x%x},\n", code[length].code, code[length].jt, code[length].jf,
               code[length].k);
    printf("};\n");
}

int main(void)
{
    (void)init_filter;
    (void)forbidden_calls;
    print_compact("compact_filter", program_filter, COUNT(program_filter));
    print_compact("compact_landlock_filter", landlock_filter, COUNT(landlock_filter));
    return fflush(stdout) != 0;
}
