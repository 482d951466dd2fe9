#include "sandbox/template.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/fd.h"
#include "warm/runner_cache.h"

static void add_targets(struct buf *fields, const struct volumes *mounts, bool of_tmpfs)
{
    static const char defaults[] = "/tmp\0/dev/shm";
    scoped_buf list = {0};
    buf_add(&list, defaults, of_tmpfs ? sizeof defaults : 0);
    for (size_t i = 0; i < mounts->count; i++)
        if (!mounts->items[i].source == of_tmpfs)
            buf_add(&list, mounts->items[i].target, strlen(mounts->items[i].target) + 1);
    field_add(fields, list.data, list.len);
}

/* One at a time, so that it is clear which import has printed, or has ended the box. */
static void ask_next(struct template *template)
{
    struct buf fields = {0};
    bool is_done = template->lessons_done == template->lesson_count;
    if (!is_done) {
        const struct lesson *lesson = &template->lessons[template->lessons_done];
        field_add_text(&fields, lesson->import.module);
        field_add_text(&fields, lesson->import.member);
        field_add_text(&fields, lesson->is_preload ? "" : "required");
    }
    cell_box_send(template->box, is_done ? FRAME_SERVE : FRAME_LEARN, &fields, NULL);
    if (template->box->frames.has_failed)
        template->failure = xstrdup("its code could not be sent to it");
}

struct template *template_new(struct supervisor *supervisor, struct lesson *lessons, size_t lesson_count)
{
    static uint32_t made;
    struct template *template = xcalloc(1, sizeof *template);
    *template =
        (struct template){++made, .lessons = lessons, lesson_count, .began = now(), .last_used = now()};
    template->box = cell_box_order(supervisor, (struct box_order){BOX_TEMPLATE, .template = made}, NULL);
    if (!template->box || cell_box_start_runner(template->box, languages) < 0) {
        template->failure = xstrdup(last_error());
        return template;
    }
    struct buf fields = {0};
    field_add(&fields, language_forker().data, language_forker().len);
    add_targets(&fields, sandbox_changing_places(supervisor->sandbox), false);
    add_targets(&fields, &supervisor->sandbox->mounts, true);
    field_add_text(&fields, template->box->image->stored ? "wanted" : "");
    cell_box_send(template->box, FRAME_TEMPLATE, &fields, NULL);
    ask_next(template);
    return template;
}

void template_watch(const struct template *template, struct pollfd fds[BOX_FDS])
{
    const struct cell_box *box = template->box;
    for (int i = 0; i < BOX_FDS; i++)
        fds[i] = (struct pollfd){i == BOX_STDIN ? -1 : box->fds[i], POLLIN, 0};
    if (box->frames.first)
        fds[BOX_CHANNEL].events |= POLLOUT;
}

static bool has_printed(struct cell_box *box)
{
    bool has = false;
    for (int stream = BOX_STDOUT; stream <= BOX_STDERR; stream++) {
        ssize_t got = box->fds[stream] < 0 ? -1 : read(box->fds[stream], &(char){0}, 1);
        if (got == 0)
            fd_drop(&box->fds[stream]);
        has |= got > 0;
    }
    return has;
}

static char *why_ended(struct cell_box *box)
{
    scoped_json verdict = NULL;
    if (cell_box_read(box, &verdict) == BOX_NO_NEWS)
        return NULL;
    const char *message = json_get_text(json_get(verdict, "fault"), "message");
    return xstrdup(message ?: "it has ended");
}

void template_advance(struct template *template)
{
    struct cell_box *box = template->box;
    struct field fields, first;
    frame_flush(&box->frames, box->fds[BOX_CHANNEL]);
    int kind = cell_box_next_frame(box, &fields);
    if (kind == FRAME_ERROR && field_next(&fields, &first)) {
        template->failure = xasprintf("%.*s", first.len < 300 ? (int)first.len : 300, first.data);
    } else if (kind == FRAME_BYTECODE && !template->is_ready && field_next(&fields, &first)) {
        runner_cache_put(box->image, first);
    } else if (has_printed(box)) {
        template->failure = xstrdup("it prints");
    } else if (kind == FRAME_DONE && template->lessons_done < template->lesson_count) {
        template->lessons_done++;
        ask_next(template);
    } else if (kind == FRAME_PREMISES && !template->is_ready) {
        template->premises = premises_read(fields);
        template->is_ready = true;
        send(box->fds[BOX_CONTROL], "serving\n", strlen("serving\n"), MSG_NOSIGNAL);
        template->cost = now() - template->began;
    } else if (template->is_ready && box->fds[BOX_CHANNEL] < 0) {
        template->failure = xstrdup("it has ended"); /* the verdict waits for the boxes of its children */
    } else {
        template->failure = why_ended(box);
    }
}

void template_free(struct template *template)
{
    cell_box_close(template->box);
    premises_free(&template->premises);
    free(template->lessons);
    free(template->failure);
    free(template);
}
