#include "sandbox/templates.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/stir.h"
#include "rootfs/rootfs.h"

/* How long calls wait for the first one, before they start cold. */
#define TEMPLATE_PATIENCE (5 * SECOND)
#define LEARNING_MAX (120 * SECOND)
#define IDLE_MAX (300 * SECOND)
#define RETRY_AFTER (30 * SECOND)

static const struct settings *settings_of(const struct templates *templates)
{
    return &templates->supervisor->sandbox->settings;
}

bool template_is_learned(const struct template *template)
{
    return template->lesson_count && !template->lessons[template->lesson_count - 1].is_preload;
}

const char *templates_refusal(const struct templates *templates, const char *module)
{
    const struct strmap_entry *entry = strmap_find(&templates->modules, module);
    return entry && entry->extra ? templates->refusals.items[entry->extra - 1] : NULL;
}

static int64_t end_of(const struct template *template)
{
    return !template->is_ready             ? template->began + LEARNING_MAX
           : template_is_learned(template) ? template->last_used + IDLE_MAX
                                           : NEVER;
}

void templates_drop(struct templates *templates, size_t index)
{
    template_free(templates->items[index]);
    templates->items[index] = templates->items[--templates->count];
}

static void drop_failed(struct templates *templates, size_t index)
{
    struct template *template = templates->items[index];
    if (template->is_ready
            ? template_is_learned(template) && !template->has_served && now() < end_of(template)
            : template->lesson_count > 0) {
        size_t at = MIN(template->lessons_done, template->lesson_count - 1);
        const char *module = template->lessons[at].import.module;
        strv_add_owned(&templates->refusals,
                       xasprintf("the import of %s is not learned: %s", module, template->failure));
        strmap_put(&templates->modules, module)->extra = (int64_t)templates->refusals.count;
    } else if (!template_is_learned(template)) {
        free(templates->why_none);
        templates->why_none =
            xasprintf("%s: %s", template->is_ready ? "the template was lost" : "no template can be made",
                      template->failure);
        /* One that has served is worth making again at once, but not one that has never forked. */
        templates->next_try = template->is_ready && template->has_served ? 0 : now() + RETRY_AFTER;
    }
    templates_drop(templates, index);
}

void templates_add(struct templates *templates, struct lesson *lessons, size_t count)
{
    templates->items[templates->count++] = template_new(templates->supervisor, lessons, count);
    if (templates->items[templates->count - 1]->failure)
        drop_failed(templates, templates->count - 1);
}

size_t templates_add_preloads(const struct templates *templates, struct lesson **lessons)
{
    const struct strv *preload = &settings_of(templates)->preload;
    size_t count = 0;
    for (size_t i = 0; i < MIN(preload->count, IMPORTS_MAX); i++) {
        if (templates_refusal(templates, preload->items[i]) || strlen(preload->items[i]) >= IMPORT_NAME_MAX)
            continue;
        struct lesson *lesson = array_push(*lessons, count);
        *lesson = (struct lesson){.is_preload = true};
        snprintf(lesson->import.module, IMPORT_NAME_MAX, "%s", preload->items[i]);
    }
    return count;
}

/* The bare one, or that of the preloads. */
static struct template *find_first(const struct templates *templates, bool with_preloads)
{
    for (size_t i = 0; i < templates->count; i++)
        if (!template_is_learned(templates->items[i]) && !templates->items[i]->lesson_count != with_preloads)
            return templates->items[i];
    return NULL;
}

/* Returns why this sandbox can have none, or NULL. */
static const char *why_never(const struct templates *templates)
{
    const struct sandbox *sandbox = templates->supervisor->sandbox;
    if (sandbox->settings.no_warm)
        return "forked calls are turned off";
    return rootfs_can_be_shared(&sandbox->settings, &sandbox->image)
               ? NULL
               : "a root that is writable, or is a plain directory, could change under a template";
}

static void drop_outdated(struct templates *templates)
{
    const struct sandbox *sandbox = templates->supervisor->sandbox;
    /* An image's bytecode makes no difference to modules that are loaded. */
    uint64_t state = sandbox->image.rootfs ? 0 : rootfs_state(&sandbox->settings, &sandbox->image);
    /* Under Landlock a child has no right that its template lacks, and each right is to one inode. */
    each_item (volume, &sandbox->mounts)
        if (sandbox->mounts.are_unmounted && !volume->is_private)
            state = stir_birth(state, AT_FDCWD, volume->source);
    bool is_outdated = state != templates->root_state;
    for (size_t i = 0; i < templates->count && !sandbox->image.rootfs && !is_outdated; i++)
        is_outdated = premises_are_outdated(&templates->items[i]->premises);
    templates->root_state = state;
    if (!is_outdated)
        return;
    while (templates->count)
        templates_drop(templates, 0);
    strmap_free(&templates->modules);
    strv_free(&templates->refusals);
}

bool templates_prepare(struct templates *templates, const struct volumes *mounts)
{
    if (why_never(templates))
        return false;
    drop_outdated(templates);
    if (now() < templates->next_try)
        return false;
    struct lesson *lessons = NULL;
    struct template *first = find_first(templates, true);
    size_t count = first ? 0 : templates_add_preloads(templates, &lessons);
    if (!count && (!first || (first->is_ready && !premises_hold(&first->premises, mounts))))
        first = find_first(templates, false);
    if (first)
        return !first->is_ready && now() < templates->wait_until;
    /* After a loss or a failure, no call is held up again. */
    templates->wait_until = templates->why_none ? 0 : now() + TEMPLATE_PATIENCE;
    size_t before = templates->count;
    templates_add(templates, lessons, count);
    return templates->count > before && now() < templates->wait_until;
}

const char *templates_why_cold(const struct templates *templates)
{
    const struct template *bare = find_first(templates, false);
    if (bare && bare->is_ready)
        return "a volume has the interpreter, or something that it looks for as it starts";
    return why_never(templates) ?: templates->why_none ?: "the template is not ready yet";
}

struct template *templates_find(const struct templates *templates, uint32_t number)
{
    for (size_t i = 0; i < templates->count; i++)
        if (templates->items[i]->number == number)
            return templates->items[i];
    return NULL;
}

bool template_has_preloads(const struct template *template, const struct settings *settings)
{
    for (size_t i = 0; i < settings->preload.count; i++)
        if (!template || !premises_have(&template->premises, settings->preload.items[i], IS_LOADED))
            return false;
    return true;
}

void templates_give_up(struct templates *templates, uint32_t number, const char *why)
{
    for (size_t i = 0; i < templates->count; i++)
        if (templates->items[i]->number == number) {
            templates->items[i]->failure = xstrdup(why);
            drop_failed(templates, i);
        }
}

int64_t templates_watch(const struct templates *templates, struct pollfd *fds)
{
    int64_t wake = NEVER;
    for (size_t i = 0; i < templates->count; i++) {
        const struct template *template = templates->items[i];
        template_watch(template, fds + i * BOX_FDS);
        wake = MIN(wake, end_of(template));
        if (!template->is_ready && now() < templates->wait_until)
            wake = MIN(wake, templates->wait_until);
    }
    return wake;
}

bool templates_advance(struct templates *templates, const struct pollfd *fds)
{
    bool has_changed = false;
    /* From the end, as the last takes the place of one that is dropped. */
    for (size_t i = templates->count; i-- > 0;) {
        struct template *template = templates->items[i];
        bool was_ready = template->is_ready, has_news = false;
        for (int fd = 0; fd < BOX_FDS; fd++)
            has_news |= fds[i * BOX_FDS + fd].revents != 0;
        if (has_news)
            template_advance(template);
        if (!template->failure && now() >= end_of(template))
            template->failure = xstrdup("it takes too long"); /* or is idle, which is not held against it */
        has_changed |= template->failure || template->is_ready != was_ready;
        if (template->failure)
            drop_failed(templates, i);
    }
    return has_changed;
}

void templates_close(struct templates *templates)
{
    while (templates->count)
        templates_drop(templates, 0);
    strmap_free(&templates->modules);
    strv_free(&templates->refusals);
    free(templates->why_none);
}
