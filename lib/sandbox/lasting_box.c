#include "sandbox/lasting_box.h"

#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/fd.h"
#include "base/packet.h"
#include "base/path.h"

#define PLACES "dev/shm"

struct lasting_box lasting_box_new(struct supervisor *supervisor)
{
    struct lasting_box lasting = {supervisor, .view = {-1, -1, -1, -1}};
    if (supervisor->sandbox->is_resumed && supervisor->sandbox->settings.persist)
        lasting.lost_state = xstrdup("kern-cell was killed");
    return lasting;
}

void lasting_box_order(struct lasting_box *lasting)
{
    struct sandbox *sandbox = lasting->supervisor->sandbox;
    if (lasting->box)
        return;
    free(str_take(&lasting->failure));
    *lasting->setting = '\0';
    sandbox_mend(sandbox);
    if (oversight_look(&sandbox->oversight) < 0 ||
        !(lasting->box = cell_box_order(lasting->supervisor, (struct box_order){.kind = BOX_LASTING}, NULL)))
        lasting->failure = xstrdup(last_error());
    else
        upkeep_begin(&lasting->box->upkeep, &sandbox->oversight);
}

static void end(struct lasting_box *lasting, const char *why, const char *setting)
{
    if (!lasting_box_is_built(lasting)) {
        lasting->failure = xstrdup(why);
        snprintf(lasting->setting, sizeof lasting->setting, "%s", setting ?: "");
    } else if (lasting->has_had_call) {
        free(lasting->lost_state);
        lasting->lost_state = xstrdup(why);
    }
    lasting->losses += lasting_box_is_built(lasting);
    lasting->has_had_call = false;
    ports_pause(&lasting->ports);
    for (int i = 0; i < VIEW_FDS; i++)
        fd_drop(&lasting->view[i]);
    cell_box_close(lasting->box);
    lasting->box = NULL;
}

static int take_view(struct lasting_box *lasting)
{
    struct sandbox *sandbox = lasting->supervisor->sandbox;
    char home[PATH_MAX] = "";
    struct packet packet = {.head = home, sizeof home - 1};
    if (packet_receive(lasting->box->fds[BOX_CHANNEL], &packet, 0) <= 0 || packet.fd_count != VIEW_FDS) {
        packet_close_fds(&packet);
        return fail("take the box's namespaces: %m");
    }
    if (ports_forward(&lasting->ports, packet.fds[VIEW_NETWORK]) < 0) {
        packet_close_fds(&packet);
        return -1;
    }
    memcpy(lasting->view, packet.fds, sizeof lasting->view);
    free(sandbox->home);
    sandbox->home = *home ? xstrdup(home) : NULL;
    return 0;
}

void lasting_box_check(struct lasting_box *lasting)
{
    scoped_json verdict = NULL;
    if (!lasting->box)
        return;
    enum box_news news = cell_box_read(lasting->box, &verdict);
    const struct json *fault = json_get(verdict, "fault");
    if (news != BOX_NO_NEWS)
        end(lasting,
            json_get_text(fault, "message") ?: "the process that watched it was killed or could not start",
            json_get_text(fault, "setting"));
    else if (lasting->box->init && !lasting_box_is_built(lasting) && take_view(lasting) < 0)
        end(lasting, last_error(), NULL);
}

void lasting_box_keep_up(struct lasting_box *lasting)
{
    struct sandbox *sandbox = lasting->supervisor->sandbox;
    if (!lasting_box_is_built(lasting))
        return;
    /* If the look fails, so does the call that follows. */
    if (oversight_look(&sandbox->oversight) == 0 &&
        upkeep_renew(&lasting->box->upkeep, &sandbox->oversight, lasting->view[VIEW_ROOT],
                     lasting->view[VIEW_MOUNTS]) < 0)
        end(lasting, last_error(), NULL);
    else if (ports_forward(&lasting->ports, lasting->view[VIEW_NETWORK]) < 0)
        strv_add(&sandbox->warnings, last_error());
}

int lasting_box_admit(struct lasting_box *lasting)
{
    const struct oversight *oversight = &lasting->supervisor->sandbox->oversight;
    if (lasting_box_is_built(lasting) && lasting->box->upkeep.guards_version != oversight->version)
        lasting_box_keep_up(lasting);
    lasting->has_had_call = lasting_box_is_built(lasting);
    return lasting->has_had_call ? 0 : fail("the sandbox's box has ended; the next call gets a new one");
}

/* The box's own, so that its programs find it by name. No code can change what that path leads to. */
static int open_terminal(const struct lasting_box *lasting, struct winsize size, int sides[2])
{
    sides[0] = open_resolved(lasting->view[VIEW_ROOT], "dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK);
    if (sides[0] < 0 || ioctl(sides[0], TIOCSPTLCK, &(int){0}) < 0 ||
        ioctl(sides[0], TIOCSWINSZ, &size) < 0 ||
        (sides[1] = ioctl(sides[0], TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
        return fail("open a terminal: %m");
    return 0;
}

struct cell_box *lasting_box_call(struct lasting_box *lasting, uint32_t template, struct winsize terminal)
{
    int sides[2] = {-1, -1};
    struct cell_box *call =
        terminal.ws_col && open_terminal(lasting, terminal, sides) < 0
            ? NULL
            : cell_box_order(lasting->supervisor, (struct box_order){BOX_CALL, .template = template},
                             terminal.ws_col ? sides : NULL);
    fd_drop(&sides[0]);
    fd_drop(&sides[1]);
    if (call)
        call->lasting = lasting;
    return call;
}

/* If it cannot be made, the runner does without, as in a full /dev/shm. */
void lasting_box_make_place(struct lasting_box *lasting, struct cell_box *call)
{
    struct buf fields = {0};
    scoped_fd places = open_in_root(lasting->view[VIEW_ROOT], PLACES, O_PATH | O_DIRECTORY);
    call->place = xasprintf("/" PLACES "/cell-%u", ++lasting->places_made);
    mkdirat(places, path_base(call->place), 0700);
    field_add_text(&fields, call->place);
    cell_box_send(call, FRAME_PLACE, &fields, NULL);
}

void lasting_box_release(struct lasting_box *lasting, struct cell_box *call)
{
    scoped_str place = str_take(&call->place);
    scoped_fd places = place ? open_in_root(lasting->view[VIEW_ROOT], PLACES, O_PATH | O_DIRECTORY) : -1;
    if (places >= 0)
        remove_tree(places, path_base(place));
    for (int stream = BOX_STDOUT; stream <= BOX_STDERR; stream++)
        if (call->fds[stream] >= 0)
            *array_push(lasting->drains, lasting->drain_count) = fd_take(&call->fds[stream]);
}

/* A connection to find out would be the server's first client. The listeners come first in each table. */
bool lasting_box_listens(const struct lasting_box *lasting, int port)
{
    enum {
        LISTENING = 10
    };
    bool is_found = false;
    for (const char *const *table = LIST("tcp", "tcp6"); *table && lasting->box && !is_found; table++) {
        scoped_str path = xasprintf("/proc/%d/net/%s", lasting->box->init, *table);
        FILE *file = fopen(path, "re");
        char line[256];
        for (unsigned long state = LISTENING;
             file && !is_found && state == LISTENING && fgets(line, sizeof line, file);) {
            /* "N: ADDRESS:PORT ADDRESS:PORT STATE", in hexadecimal, after a heading with no colon. */
            char *number = strchr(line, ':'), *own = number ? strchr(number + 1, ':') : NULL,
                 *other = own ? strchr(own + 1, ':') : NULL;
            if (!other)
                continue;
            state = strtoul(strchrnul(other, ' '), NULL, 16);
            is_found = state == LISTENING && strtol(own + 1, NULL, 16) == port;
        }
        if (file)
            fclose(file);
    }
    return is_found;
}

size_t lasting_box_watch(const struct lasting_box *lasting, struct pollfd *fds)
{
    for (size_t i = 0; fds && i <= lasting->drain_count; i++)
        fds[i] = (struct pollfd){i              ? lasting->drains[i - 1]
                                 : lasting->box ? lasting->box->fds[BOX_CONTROL]
                                                : -1,
                                 POLLIN, 0};
    return 1 + lasting->drain_count;
}

void lasting_box_advance(struct lasting_box *lasting, const struct pollfd *fds)
{
    static char unwanted[64 << 10];
    for (size_t i = lasting->drain_count; i-- > 0;) {
        ssize_t got = fds[1 + i].revents ? read(lasting->drains[i], unwanted, sizeof unwanted) : 1;
        if (got > 0 || (got < 0 && errno == EAGAIN))
            continue;
        close(lasting->drains[i]);
        lasting->drains[i] = lasting->drains[--lasting->drain_count];
    }
    if (fds[0].revents)
        lasting_box_check(lasting);
}

void lasting_box_close(struct lasting_box *lasting)
{
    if (lasting->box)
        end(lasting, "it was closed", NULL);
    ports_close(&lasting->ports);
    while (lasting->drain_count)
        close(lasting->drains[--lasting->drain_count]);
    free(lasting->drains);
    free(lasting->lost_state);
    free(lasting->failure);
}
