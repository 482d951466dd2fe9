#include "cell/templates.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "rootfs/rootfs.h"

#define LEARNING_MAX (120 * SECOND)
#define IDLE_MAX (300 * SECOND)
#define RETRY_AFTER (30 * SECOND)

enum {
    SIGHTINGS_TO_LEARN = 2,
    MODULES_REMEMBERED_MAX = 4096
};

static const struct settings *settings_of(const struct templates *templates)
{
    return &templates->supervisor->sandbox->settings;
}

static bool is_learned(const struct template *template)
{
    return template->lesson_count && !template->lessons[template->lesson_count - 1].is_preload;
}

/* Why it cannot be learned, or NULL. */
static const char *refusal_of(const struct templates *templates, const char *module)
{
    const struct strmap_entry *entry = strmap_find(&templates->modules, module);
    return entry && entry->extra ? templates->refusals.items[entry->extra - 1] : NULL;
}

static int64_t end_of(const struct template *template)
{
    return !template->is_ready    ? template->began + LEARNING_MAX
           : is_learned(template) ? template->last_used + IDLE_MAX
                                  : NEVER;
}

static void drop(struct templates *templates, size_t index)
{
    template_free(templates->items[index]);
    templates->items[index] = templates->items[--templates->count];
}

static void drop_failed(struct templates *templates, size_t index)
{
    struct template *template = templates->items[index];
    if (template->is_ready ? is_learned(template) && !template->has_served && now() < end_of(template)
                           : template->lesson_count > 0) {
        size_t at = MIN(template->lessons_done, template->lesson_count - 1);
        const char *module = template->lessons[at].import.module;
        strv_add_owned(&templates->refusals,
                       xasprintf("the import of %s is not learned: %s", module, template->failure));
        strmap_put(&templates->modules, module)->extra = (int64_t)templates->refusals.count;
    } else if (!is_learned(template)) {
        free(templates->why_none);
        templates->why_none =
            xasprintf("%s: %s", template->is_ready ? "the template was lost" : "no template can be made",
                      template->failure);
        /* One that has served is worth making again at once, but not one that has never forked. */
        templates->next_try = template->is_ready && template->has_served ? 0 : now() + RETRY_AFTER;
    }
    drop(templates, index);
}

static void add(struct templates *templates, struct lesson *lessons, size_t count)
{
    templates->items[templates->count++] = template_new(templates->supervisor, lessons, count);
    if (templates->items[templates->count - 1]->failure)
        drop_failed(templates, templates->count - 1);
}

static size_t add_preloads(const struct templates *templates, struct lesson **lessons)
{
    const struct strv *preload = &settings_of(templates)->preload;
    size_t count = 0;
    for (size_t i = 0; i < MIN(preload->count, IMPORTS_MAX); i++) {
        if (refusal_of(templates, preload->items[i]) || strlen(preload->items[i]) >= IMPORT_NAME_MAX)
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
        if (!is_learned(templates->items[i]) && !templates->items[i]->lesson_count != with_preloads)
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
    bool is_outdated = state != templates->root_state;
    for (size_t i = 0; i < templates->count && !sandbox->image.rootfs && !is_outdated; i++)
        is_outdated = premises_are_outdated(&templates->items[i]->premises);
    templates->root_state = state;
    if (!is_outdated)
        return;
    while (templates->count)
        drop(templates, 0);
    strmap_free(&templates->modules);
    strv_free(&templates->refusals);
}

bool templates_prepare(struct templates *templates, const struct volumes *mounts)
{
    if (why_never(templates) || now() < templates->next_try)
        return false;
    drop_outdated(templates);
    struct lesson *lessons = NULL;
    struct template *first = find_first(templates, true);
    size_t count = first ? 0 : add_preloads(templates, &lessons);
    if (!count && (!first || (first->is_ready && !premises_hold(&first->premises, mounts))))
        first = find_first(templates, false);
    if (first)
        return !first->is_ready && now() < templates->wait_until;
    /* After a loss or a failure, no call is held up again. */
    templates->wait_until = templates->why_none ? 0 : now() + TEMPLATE_PATIENCE;
    size_t before = templates->count;
    add(templates, lessons, count);
    return templates->count > before && now() < templates->wait_until;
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

/* ---- Choosing and learning ---- */

struct wanted {
    struct import imports[IMPORTS_MAX];
    size_t count;
};

static char *top_of(const struct import *import)
{
    return xstrndup(import->module, strcspn(import->module, "."));
}

/* A module of the workspace's, or one that cannot be learned, may well be there to change how later ones
 * load. */
static const char *cut_at_first_unknown(const struct templates *templates, struct wanted *wanted,
                                        const struct strmap *local)
{
    for (size_t i = 0; i < wanted->count; i++) {
        scoped_str top = top_of(&wanted->imports[i]);
        const char *refusal = refusal_of(templates, wanted->imports[i].module);
        bool is_local = strmap_find(local, top);
        if (is_local || refusal) {
            wanted->count = i;
            return is_local ? NULL : refusal;
        }
    }
    return NULL;
}

static bool would_load(const struct import *import, const char *module)
{
    const char *below_module = str_after(import->module, module),
               *below_import = str_after(module, import->module);
    return (below_module && (!*below_module || *below_module == '.')) ||
           (below_import && *below_import == '.' && str_is(below_import + 1, import->member));
}

static bool is_wanted(const struct template *template, const struct wanted *wanted)
{
    const struct strv *required = &template->premises.required;
    for (size_t i = 0; i < required->count; i++) {
        size_t at = 0;
        while (at < wanted->count && !would_load(&wanted->imports[at], required->items[i]))
            at++;
        if (at == wanted->count)
            return false;
    }
    return template->is_ready;
}

static struct template *largest_fit(const struct templates *templates, const struct wanted *wanted,
                                    const struct volumes *mounts)
{
    for (unsigned refuted = 0;;) {
        size_t best = TEMPLATES_MAX;
        for (size_t i = 0; i < templates->count; i++)
            if (!(refuted & 1U << i) && is_wanted(templates->items[i], wanted) &&
                (best == TEMPLATES_MAX ||
                 templates->items[i]->premises.loaded_count > templates->items[best]->premises.loaded_count))
                best = i;
        if (best == TEMPLATES_MAX)
            return NULL;
        if (premises_hold(&templates->items[best]->premises, mounts))
            return templates->items[best];
        refuted |= 1U << best;
    }
}

static bool has_same_modules(const struct template *template, const struct lesson *lessons, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!premises_have(&template->premises, lessons[i].import.module, IS_LOADED))
            return false;
    return true;
}

/* Returns whether there is room. One that took long to make outlasts one that was used a little later. */
static bool make_room(struct templates *templates)
{
    size_t learned = 0, least = 0;
    int64_t least_worth = NEVER;
    for (size_t i = 0; i < templates->count; i++) {
        const struct template *template = templates->items[i];
        int64_t worth = template->last_used + 100 * template->cost;
        if (!template->is_ready)
            return false; /* one at a time */
        learned += is_learned(template);
        if (is_learned(template) && worth < least_worth) {
            least = i;
            least_worth = worth;
        }
    }
    if (learned == LEARNED_MAX)
        drop(templates, least);
    return true;
}

/* Cells differ most in what they take from the standard library, which is also quick to import. So that is
 * learned only for a cell that takes nothing else. */
static void learn(struct templates *templates, const struct wanted *wanted, const struct template *chosen)
{
    bool is_standard[IMPORTS_MAX], is_all_standard = true, is_any_new = false;
    scoped_strmap counted = {0};
    for (size_t i = 0; i < wanted->count; i++) {
        scoped_str top = top_of(&wanted->imports[i]);
        const char *module = wanted->imports[i].module;
        is_all_standard &= is_standard[i] = premises_have(&chosen->premises, top, IS_STANDARD);
        if (templates->modules.count < MODULES_REMEMBERED_MAX && !strmap_put(&counted, module)->number++)
            strmap_put(&templates->modules, module)->number++;
    }
    struct lesson *lessons = NULL;
    size_t count = add_preloads(templates, &lessons);
    for (size_t i = 0; i < wanted->count; i++) {
        const struct strmap_entry *seen = strmap_find(&templates->modules, wanted->imports[i].module);
        if (!seen || seen->number < SIGHTINGS_TO_LEARN || (is_standard[i] && !is_all_standard) ||
            premises_have(&chosen->premises, seen->key, IS_EARLY))
            continue;
        *array_push(lessons, count) = (struct lesson){wanted->imports[i], false};
        is_any_new |= !premises_have(&chosen->premises, seen->key, IS_LOADED);
    }
    /* One may be there already whose premises do not hold just now. */
    for (size_t i = 0; i < templates->count && is_any_new; i++)
        is_any_new =
            !is_wanted(templates->items[i], wanted) || !has_same_modules(templates->items[i], lessons, count);
    if (is_any_new && make_room(templates))
        add(templates, lessons, count);
    else
        free(lessons);
}

struct template *templates_choose(struct templates *templates, const struct volumes *mounts,
                                  const struct buf *code, const char **why_slow)
{
    static struct wanted wanted;
    const struct template *any = NULL;
    for (size_t i = 0; i < templates->count; i++)
        any = templates->items[i]->is_ready ? templates->items[i] : any;
    if (!any) {
        *why_slow = why_never(templates) ?: templates->why_none ?: "the template is not ready yet";
        return NULL;
    }
    wanted.count = code ? leading_imports(code->data, code->len, wanted.imports) : 0;
    scoped_strmap local = wanted.count ? premises_local_modules(&any->premises, mounts) : (struct strmap){0};
    const char *refusal = cut_at_first_unknown(templates, &wanted, &local);
    struct template *chosen = largest_fit(templates, &wanted, mounts);
    *why_slow =
        chosen ? refusal : "a volume has the interpreter, or something that it looks for as it starts";
    if (!chosen)
        return NULL;
    chosen->last_used = now();
    uint32_t number = chosen->number;
    if (wanted.count)
        learn(templates, &wanted, chosen);
    return templates_find(templates, number) ?: largest_fit(templates, &wanted, mounts);
}

/* ---- In the loop ---- */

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
        drop(templates, 0);
    strmap_free(&templates->modules);
    strv_free(&templates->refusals);
    free(templates->why_none);
}
