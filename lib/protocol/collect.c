#include "protocol/collect.h"

#include <sys/param.h>

#include "base/base64.h"
#include "base/fd.h"
#include "workspace/workspace.h"

enum {
    PATHS_MAX = 1000,
    TOTAL_MIB_MAX = 64,
    PIECE = 48 << 10
};

int collect_check(const struct json *paths)
{
    scoped_strv seen = {0};
    if (paths->type != JSON_ARRAY)
        return fail("collect must be a list of paths in the workspace");
    json_each (item, paths) {
        if (!json_text(item))
            return fail("every path of collect must be a string with no NUL in it");
        scoped_str path = workspace_locate(NULL, item->text);
        if (!path)
            return fail("collect %.200s: %s", item->text, last_error());
        if (strv_has(&seen, item->text))
            return fail("collect has %.200s twice", item->text);
        if (seen.count == PATHS_MAX)
            return fail("collect takes at most %d paths; have the code pack them into one file", PATHS_MAX);
        strv_add(&seen, item->text);
    }
    return 0;
}

/* All of it is read before any is sent, so that a client never gets a part of a file. The cause of a failure
 * is EFBIG if there is more than `room`. */
static int read_whole(const struct workspace *workspace, const char *given, size_t room, struct buf *into)
{
    struct stat info;
    scoped_str path = workspace_locate(NULL, given);
    scoped_fd file = workspace_open_file(workspace, path, &info);
    if (file < 0)
        return -1;
    if (info.st_size <= (off_t)room && read_all(file, into, room) == 0)
        return 0;
    return info.st_size > (off_t)room || errno == EFBIG
               ? fail_because(EFBIG, "a job's collected files may have %d MiB together", TOTAL_MIB_MAX)
               : fail("%m");
}

/* An empty file has one piece. */
static void send_pieces(const char *path, const struct buf *contents, const struct events *events)
{
    for (size_t at = 0; !at || at < contents->len; at += PIECE) {
        scoped_buf encoded = {0};
        base64_encode(&encoded, contents->len ? contents->data + at : "", MIN(contents->len - at, PIECE));
        struct json_out *out = event_begin(events, "collected");
        json_put_text(out, "path", path);
        json_put_span(out, "base64", encoded.data, encoded.len);
        event_end(events, out);
    }
}

bool collect_send(const struct json *paths, const struct volume *workspace, const struct events *events,
                  struct strv *notes)
{
    scoped_workspace opened = {.root = volume_open_path(workspace, "", O_PATH)};
    size_t room = (size_t)TOTAL_MIB_MAX << 20;
    bool is_cut = false;
    if (opened.root < 0) {
        strv_add_owned(notes, xasprintf("no file was collected: open the workspace: %m"));
        return false;
    }
    json_each (item, paths) {
        scoped_buf contents = {0};
        if (read_whole(&opened, item->text, room, &contents) == 0) {
            send_pieces(item->text, &contents, events);
            room -= contents.len;
            continue;
        }
        int cause = error_recorded()->cause;
        is_cut |= cause == EFBIG;
        if (cause != ENOENT && cause != ENOTDIR)
            strv_add_owned(notes, xasprintf("%.200s was not collected: %s", item->text, last_error()));
    }
    return is_cut;
}
