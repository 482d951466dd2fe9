/* Which template a cell is forked from, and which to make for the cells that will follow. */
#include "base/clock.h"
#include "sandbox/templates.h"

enum {
    SIGHTINGS_TO_LEARN = 2,
    MODULES_REMEMBERED_MAX = 4096
};

struct wanted {
    struct import imports[IMPORTS_MAX];
    size_t count;
};

static char *top_of(const struct import *import)
{
    return xstrndup(import->module, strcspn(import->module, "."));
}

/* A module of the workspace's, or one that cannot be learned, may well be there to change how later ones
 * load. Returns the refusal, if it stops at one. */
static const char *cut_at_first_unknown(const struct templates *templates, struct wanted *wanted,
                                        const struct strmap *local)
{
    for (size_t i = 0; i < wanted->count; i++) {
        scoped_str top = top_of(&wanted->imports[i]);
        const char *refusal = templates_refusal(templates, wanted->imports[i].module);
        bool is_local = strmap_find(local, top);
        if (is_local || refusal) {
            wanted->count = i;
            return is_local ? NULL : refusal;
        }
    }
    return NULL;
}

/* The module for tools is the runner's own, and takes its time to import json. */
static void replace_tools_module(struct wanted *wanted)
{
    for (size_t i = 0; i < wanted->count; i++)
        if (str_is(wanted->imports[i].module, "kern") || str_is(wanted->imports[i].module, "kern.tools"))
            wanted->imports[i] = (struct import){.module = "json"};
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
        learned += template_is_learned(template);
        if (template_is_learned(template) && worth < least_worth) {
            least = i;
            least_worth = worth;
        }
    }
    if (learned == LEARNED_MAX)
        templates_drop(templates, least);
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
    size_t count = templates_add_preloads(templates, &lessons);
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
        templates_add(templates, lessons, count);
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
        *why_slow = templates_why_cold(templates);
        return NULL;
    }
    wanted.count = code ? leading_imports(code->data, code->len, wanted.imports) : 0;
    scoped_strmap local = wanted.count ? premises_local_modules(&any->premises, mounts) : (struct strmap){0};
    if (!strmap_find(&local, "kern"))
        replace_tools_module(&wanted);
    const char *refusal = cut_at_first_unknown(templates, &wanted, &local);
    struct template *chosen = largest_fit(templates, &wanted, mounts);
    *why_slow = chosen ? refusal : templates_why_cold(templates);
    if (!chosen)
        return NULL;
    chosen->last_used = now();
    uint32_t number = chosen->number;
    if (wanted.count)
        learn(templates, &wanted, chosen);
    return templates_find(templates, number) ?: largest_fit(templates, &wanted, mounts);
}
