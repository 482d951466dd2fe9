#include "sandbox/order.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/chain.h"
#include "base/fd.h"
#include "base/fork_order.h"
#include "base/packet.h"
#include "box/program.h"
#include "box/runtime_hints.h"
#include "runner/languages.h"

/* The words can be longer than a packet, so they go in a file, each with its NUL: the working directory, the
 * variables, an empty word, and argv. */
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

struct head {
    bool keeps_channel, has_terminal;
};

static void add_words(struct buf *text, const char *const *words)
{
    for (; words && *words; words++)
        buf_add(text, *words, strlen(*words) + 1);
}

int order_send(int channel, struct order order)
{
    scoped_buf text = {0};
    struct head head = {order.keeps_channel, order.has_terminal};
    add_words(&text, LIST(order.workdir ?: "", order.variable));
    add_words(&text, (const char *const *)order.variables);
    add_words(&text, LIST(""));
    add_words(&text, (const char *const *)order.argv);
    scoped_fd words = sealed_file(&text);
    scoped_fd script = order.script && words >= 0 ? sealed_file(order.script) : -1;
    if (words < 0 || (order.script && script < 0))
        return fail("write down the program: %m");
    struct packet packet = {&head, sizeof head, .fds = {words, script}, order.script ? 2 : 1};
    /* A box that is gone has a verdict that says why. */
    return packet_send(channel, &packet) < 0 && errno != EPIPE && errno != ECONNRESET
               ? fail("send the box its program: %m")
               : 0;
}

static char *next_word(char *word)
{
    return strchr(word, '\0') + 1;
}

/* Returns argv. */
static char **take_words(int file)
{
    struct buf text = {0};
    struct strv argv = {0};
    if (lseek(file, 0, SEEK_SET) < 0 || read_all(file, &text, SIZE_MAX / 2) < 0)
        return fail_null("take the box's program: %m");
    if (*text.data && chdir(text.data) < 0)
        return error_set("cannot start in %s: %m", text.data), error_concerns("cwd"), NULL;
    char *word = next_word(text.data);
    for (; *word; word = next_word(word))
        if (putenv(word) != 0)
            return fail_null("set the environment: %m");
    while ((word = next_word(word)) < text.data + text.len)
        strv_add(&argv, word);
    return argv.items;
}

void order_await(const void *spec)
{
    const int kept[] = {RUNNER_FD, ORDERS_FD};
    size_t kept_count = ((const struct box_spec *)spec)->kind == BOX_TEMPLATE ? 2 : 1;
    struct head head;
    struct packet packet = {.head = &head, sizeof head};
    /* All that can be done ahead is. What comes with the order is closed by the exec. */
    if (program_confine(spec) < 0 || program_close_fds(kept, kept_count) < 0)
        stage_fail();
    ssize_t got = packet_receive(RUNNER_FD, &packet, 0);
    if (got == 0)
        _exit(0); /* the box was not needed */
    bool has_script = packet.fd_count > SCRIPT;
    if (got < 0 || packet.lost_fds || (has_script && dup2(packet.fds[SCRIPT], RUNNER_FD) < 0) ||
        (head.has_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)) {
        error_set("take the box's program: %m");
        stage_fail();
    }
    if (head.has_terminal)
        setenv("TERM", "xterm", false);
    char **argv = take_words(packet.fds[WORDS]);
    if (!argv)
        stage_fail();
    /* A forked interpreter cannot be shown its cgroup, and a cold one must have the same variables. */
    if (head.keeps_channel && runtime_hints_apply(&((const struct box_spec *)spec)->caps) < 0)
        stage_fail();
    if (!has_script && !head.keeps_channel)
        close(RUNNER_FD);
    exec_program(argv);
}
