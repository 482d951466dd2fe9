#include "cell/order.h"

#include <sys/mman.h>

#include "base/chain.h"
#include "base/fd.h"
#include "base/fork_order.h"
#include "base/packet.h"
#include "box/program.h"
#include "box/runtime_hints.h"
#include "runner/languages.h"

/* The words can be longer than a packet, so they go in a file: the variable, then argv, each with its NUL. */
enum {
    WORDS,
    SCRIPT
};

static int sealed_file(const struct buf *contents)
{
    scoped_fd file = memfd_create("cell", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return file < 0 || write_all(file, contents->data, contents->len) < 0 ||
                   fcntl(file, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) < 0
               ? -1
               : fd_take(&file);
}

int order_send(int channel, struct order order)
{
    scoped_buf text = {0};
    buf_add(&text, order.variable ?: "", strlen(order.variable ?: "") + 1);
    for (char *const *word = order.argv; *word; word++)
        buf_add(&text, *word, strlen(*word) + 1);
    scoped_fd words = sealed_file(&text);
    scoped_fd script = order.script && words >= 0 ? sealed_file(order.script) : -1;
    if (words < 0 || (order.script && script < 0))
        return fail("write down the program: %m");
    struct packet packet = {&order.keeps_channel, sizeof order.keeps_channel, .fds = {words, script},
                            order.script ? 2 : 1};
    /* A box that is gone has a verdict that says why. */
    return packet_send(channel, &packet) < 0 && errno != EPIPE && errno != ECONNRESET
               ? fail("send the box its program: %m")
               : 0;
}

/* Returns argv. */
static char **read_words(int file)
{
    struct buf text = {0};
    struct strv argv = {0};
    if (lseek(file, 0, SEEK_SET) < 0 || read_all(file, &text, SIZE_MAX / 2) < 0 ||
        (*text.data && putenv(text.data) != 0))
        return NULL;
    for (size_t at = strlen(text.data) + 1; at < text.len; at += strlen(text.data + at) + 1)
        strv_add(&argv, text.data + at);
    return argv.items;
}

void order_await(const void *spec)
{
    const int kept[] = {RUNNER_FD, ORDERS_FD};
    size_t kept_count = ((const struct box_spec *)spec)->kind == BOX_TEMPLATE ? 2 : 1;
    bool keeps_channel;
    struct packet packet = {.head = &keeps_channel, sizeof keeps_channel};
    /* All that can be done ahead is. What comes with the order is closed by the exec. */
    if (program_confine(spec) < 0 || program_close_fds(kept, kept_count) < 0)
        stage_fail();
    ssize_t got = packet_receive(RUNNER_FD, &packet, 0);
    if (got == 0)
        _exit(0); /* the box was not needed */
    char **argv = got < 0 || packet.lost_fds ? NULL : read_words(packet.fds[WORDS]);
    bool has_script = packet.fd_count > SCRIPT;
    if (!argv || (has_script && dup2(packet.fds[SCRIPT], RUNNER_FD) < 0)) {
        error_set("take the box's program: %m");
        stage_fail();
    }
    /* A forked interpreter cannot be shown its cgroup, and a cold one must have the same variables. */
    if (keeps_channel && runtime_hints_apply(&((const struct box_spec *)spec)->caps) < 0)
        stage_fail();
    if (!has_script && !keeps_channel)
        close(RUNNER_FD);
    exec_program(argv);
}
