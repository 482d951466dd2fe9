#include "named/terminal_client.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/lines.h"
#include "base/units.h"
#include "base/waiter.h"
#include "spec/settings_json.h"

#define OF_PROGRAM "program"
#define OF_INPUT "input"

struct client {
    struct line_reader events;
    struct line_writer lines;
    bool has_terminal, detaches;
    int64_t process; /* 0 until it has started */
    enum {
        INPUT_AWAITED,
        INPUT_ON_ITS_WAY, /* so that no more is read than the program takes */
        INPUT_OVER
    } input;
    int64_t cancel_at;
    struct verdict *verdict;
};

static bool is_in_background(void)
{
    pid_t in_front = tcgetpgrp(STDIN_FILENO);
    return in_front > 0 && in_front != getpgrp();
}

bool terminal_client_has_terminal(void)
{
    return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && isatty(STDERR_FILENO) && !is_in_background();
}

static struct json_out *begin_line(const struct client *client, const char *id)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_text(out, "id", id);
    if (client->process)
        json_put_int(out, "process", client->process);
    return out;
}

static void end_line(struct client *client, struct json_out *out)
{
    json_close_object(out);
    line_queue(&client->lines, json_end(out));
}

static void put_size(struct json_out *out, const char *key)
{
    struct winsize size = {0};
    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    json_open_array(out, key);
    json_put_int(out, NULL, size.ws_col ?: 80);
    json_put_int(out, NULL, size.ws_row ?: 24);
    json_close_array(out);
}

static void send_request(struct client *client, char *const *argv, const struct settings *settings)
{
    struct json_out *out = begin_line(client, OF_PROGRAM);
    scoped_strv words = {0};
    strv_extend(&words, argv);
    json_put_texts(out, "argv", &words);
    json_put_bool(out, client->detaches ? "background" : "live", true);
    json_put_text(out, "cwd", settings->workdir);
    settings_put_one(settings, SETTING(env), out);
    settings_put_one(settings, SETTING(cpu_timeout), out);
    if (settings->timeout)
        settings_put_one(settings, SETTING(timeout), out);
    if (client->has_terminal)
        put_size(out, "pty");
    end_line(client, out);
}

static void send_input(struct client *client)
{
    char chunk[48 << 10];
    ssize_t len = is_in_background() ? 0 : read(STDIN_FILENO, chunk, sizeof chunk);
    if (len < 0 && errno == EAGAIN)
        return;
    struct json_out *out = begin_line(client, OF_INPUT);
    scoped_buf encoded = {0};
    if (len > 0) {
        base64_encode(&encoded, chunk, (size_t)len);
        json_put_text(out, "stdin_base64", encoded.data);
    } else {
        json_put_bool(out, "close_stdin", true);
    }
    end_line(client, out);
    client->input = len > 0 ? INPUT_ON_ITS_WAY : INPUT_OVER;
}

static void take_signal(struct client *client, int signals)
{
    struct signalfd_siginfo info;
    if (read(signals, &info, sizeof info) != sizeof info)
        return;
    int signal = (int)info.ssi_signo;
    bool asks_to_end = signal_asks_to_end(signal);
    if (asks_to_end && client->cancel_at == NEVER)
        client->cancel_at = client->process ? now() + SIGNAL_GRACE : now();
    client->verdict->interrupted |= signal == SIGINT && info.ssi_code == SI_KERNEL;
    if (!client->process || !(asks_to_end || signal == SIGUSR1 || signal == SIGUSR2 ||
                              (signal == SIGWINCH && client->has_terminal)))
        return;
    struct json_out *out = begin_line(client, "signal");
    if (signal == SIGWINCH)
        put_size(out, "size");
    else
        json_put_int(out, "signal", signal);
    end_line(client, out);
}

static int take_output(const struct json *event, int fd)
{
    const struct json *text = json_get(event, "text"), *encoded = json_get(event, "base64");
    scoped_buf decoded = {0};
    if (json_get(event, "repeated"))
        return 0;
    if (encoded && base64_decode(&decoded, encoded->text, encoded->len) < 0)
        return -1;
    return write_all(fd, text ? text->text : decoded.data, text ? text->len : decoded.len) < 0
               ? fail("its output could not be written: %m")
               : 0;
}

/* Returns 1 when nothing more is to come. */
static int take_event(struct client *client, const struct json *event)
{
    const char *kind = json_get_text(event, "event"), *id = json_get_text(event, "id");
    if (str_is(id, OF_INPUT) && client->input == INPUT_ON_ITS_WAY)
        client->input = str_is(kind, "done") ? INPUT_AWAITED : INPUT_OVER;
    if (!str_is(id, OF_PROGRAM))
        return 0;
    if (str_is(kind, "stdout") || str_is(kind, "stderr"))
        return take_output(event, str_is(kind, "stdout") ? STDOUT_FILENO : STDERR_FILENO);
    if (str_is(kind, "error"))
        return fail("%s", json_get_text(event, "message") ?: "");
    if (str_is(kind, "verdict"))
        return verdict_read(client->verdict, event), 1;
    if (str_is(kind, "started"))
        client->process = json_get_count(event, "process");
    return client->detaches && client->process;
}

static int take_events(struct client *client)
{
    char *line;
    size_t len;
    int result = 0;
    enum line_status status;
    line_fill(&client->events);
    while (!result && (status = line_next(&client->events, &line, &len)) == LINE_READY) {
        scoped_json event = json_parse(line, len);
        result = take_event(client, event);
    }
    if (result || status != LINE_END)
        return result;
    verdict_blame(client->verdict, FAULT_KILLED, SIGKILL, NULL, "its sandbox has ended");
    return 1;
}

/* Returns 1 when nothing more is to come. */
static int run_round(struct client *client, int signals)
{
    bool wants_input = client->process && client->input == INPUT_AWAITED;
    if (now() >= client->cancel_at) {
        line_queue(&client->lines, xstrdup("{\"cancel\":\"" OF_PROGRAM "\"}\n"));
        client->cancel_at = NEVER;
    }
    struct pollfd fds[] = {{client->events.fd, POLLIN | (line_flush(&client->lines) ? POLLOUT : 0), 0},
                           {signals, POLLIN, 0},
                           {wants_input ? STDIN_FILENO : -1, POLLIN, 0}};
    struct timespec span = to_timespec(client->cancel_at - now());
    ppoll(fds, COUNT(fds), client->cancel_at == NEVER ? NULL : &span, NULL);
    if (fds[1].revents)
        take_signal(client, signals);
    if (fds[2].revents)
        send_input(client);
    return fds[0].revents & ~POLLOUT ? take_events(client) : 0;
}

int terminal_client_run(int connection, char *const *argv, const struct settings *settings, bool detaches,
                        struct verdict *verdict)
{
    struct client client = {{.fd = connection, .limit = 64 * MIB},
                            {.fd = connection, .is_socket = true},
                            settings->tty,
                            detaches,
                            .cancel_at = NEVER,
                            verdict};
    struct termios cooked, raw;
    scoped_fd signals = signals_hold();
    if (signals < 0)
        return -1;
    bool is_raw =
        client.has_terminal && !detaches && !is_in_background() && tcgetattr(STDIN_FILENO, &cooked) == 0;
    if (is_raw) {
        raw = cooked;
        cfmakeraw(&raw);
        tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    }
    send_request(&client, argv, settings);
    int result;
    while (!(result = run_round(&client, signals)))
        continue;
    if (is_raw)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &cooked);
    /* As any writer would, it ends without a word when its reader has. */
    if (result < 0 && errno == EPIPE)
        _exit(128 + SIGPIPE);
    verdict->interrupted &= verdict->fault == FAULT_KILLED;
    buf_free(&client.events.pending);
    line_writer_free(&client.lines);
    return result < 0 ? -1 : 0;
}
