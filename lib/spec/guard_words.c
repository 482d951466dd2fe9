#include "spec/guard_words.h"

#include "base/path.h"
#include "spec/wording.h"

enum {
    PATHS_SHOWN = 6
};

/* Each follows the paths, and has two forms: for one, and for several. */
static const struct wording {
    enum guard_topic topic;
    const char *verb[2], *verb_in_draft[2], *rest;
} wordings[] = {
    [GUARD_CREDENTIALS] = {TOPIC_HIDDEN,
                           {"appears empty, as it", "appear empty, as they"},
                           {"is left out, as it", "are left out, as they"},
                           "may hold credentials; mount a cleaned copy in that place"},
    [GUARD_SOCKET] = {TOPIC_HIDDEN,
                      {"appears empty, as it is a socket", "appear empty, as they are sockets"},
                      {"is left out, as it is a socket", "are left out, as they are sockets"},
                      "of the host's; mount a socket by its own name to use it"},
    [GUARD_CLOSED] = {TOPIC_HIDDEN,
                      {"stays closed, as it", "stay closed, as they"},
                      {"is left out, as it", "are left out, as they"},
                      "could not be searched for credentials; change the mode on the host"},
    [GUARD_SESSIONS] = {TOPIC_HIDDEN,
                        {"appears empty, as it holds", "appear empty, as they hold"},
                        {"is left out, as it holds", "are left out, as they hold"},
                        "the private workspaces of sandboxes"},
    [GUARD_TRACKED] = {TOPIC_HIDDEN,
                       {"appears empty, as it", "appear empty, as they"},
                       {NULL},
                       "may hold credentials, and the host's git could not give the committed version"},
    [GUARD_COMMITTED] = {TOPIC_HIDDEN,
                         {"appears as git has it,", "appear as git has them,"},
                         {NULL},
                         "without the local changes, which may hold credentials"},
    [GUARD_CLEANED] = {TOPIC_GIT_CONFIG, {"appears", "appear"}, {NULL}, "without tokens and passwords"},
    [GUARD_REPOSITORY] = {TOPIC_READ_ONLY,
                          {"is read-only, as a hook there", "are read-only, as a hook there"},
                          {NULL},
                          "would run on the host"},
};

static enum guard_kind worded_as(const struct guard *guard)
{
    /* Git writes nothing to the .git of a worktree, and a draft would not help it. */
    if (guard->is.kind == GUARD_REPOSITORY && guard->text.len)
        return GUARD_LINK;
    return guard->is.kind == GUARD_HOOKS ? GUARD_REPOSITORY : guard->is.kind;
}

static void add_note(const struct volumes *volumes, enum guard_kind kind, bool in_draft, const char *mentions,
                     struct strv *into)
{
    scoped_buf note = {0};
    size_t count = 0;
    each_item (volume, volumes) {
        /* Under Landlock, a writable one with any guard is refused. */
        bool is_meant = volume->is_draft == in_draft && (volume->read_only || !volumes->are_unmounted);
        for (size_t i = 0; is_meant && i < volume->guards.count; i++) {
            const struct guard *guard = &volume->guards.items[i];
            if (worded_as(guard) == kind && volume_keeps_guard(volumes, volume, guard) &&
                (!mentions || strstr(mentions, path_base(guard->path))) && count++ < PATHS_SHOWN)
                buf_printf(&note, "%s%s/%s", note.len ? ", " : "", volume->target, guard->path);
        }
    }
    if (!count)
        return;
    if (count > PATHS_SHOWN)
        buf_printf(&note, " and %zu more", count - PATHS_SHOWN);
    const struct wording *wording = &wordings[kind];
    const char *const *verb = in_draft && *wording->verb_in_draft ? wording->verb_in_draft : wording->verb;
    if (volumes->are_unmounted)
        buf_printf(&note, " cannot be read, as that could give away credentials or a socket of the host's");
    else
        buf_printf(&note, " %s %s", verb[count > 1], wording->rest);
    if (kind == GUARD_REPOSITORY)
        buf_printf(&note, "; to allow commits, the user can use %s", WORD(draft));
    strv_add(into, note.data);
}

static bool is_at_own_path(const struct volumes *volumes, const char *path)
{
    const struct volume *volume = volumes_holder(volumes, path);
    scoped_str source = volume && volume->source ? path_absolute(volume->source) : NULL;
    return source && str_is(source, volume->target);
}

static void add_missing_git(const struct volumes *volumes, const struct volume *volume, struct strv *into)
{
    for (size_t i = 0; i < volume->guards.count; i++) {
        const struct guard *guard = &volume->guards.items[i];
        const char *needed = guard->text.data;
        if (guard_hides(guard) || !guard->text.len || is_at_own_path(volumes, needed))
            continue;
        scoped_str dot_git = path_join(volume->target, guard->path);
        scoped_str checkout = path_parent(dot_git);
        strv_add_owned(
            into, xasprintf("git cannot work in %s, a worktree or submodule, as its repository %s is not "
                            "mounted; the user can mount both at their own paths, as %s does",
                            checkout, needed, WORD(project)));
        return;
    }
}

void guard_notes(const struct volumes *volumes, unsigned topics, const char *mentions, struct strv *into)
{
    each_item (volume, volumes) {
        if (topics & TOPIC_LIMIT && volume->guards.is_partial)
            strv_add_owned(
                into, xasprintf("the search of %s for credentials and repositories stopped at its limit, so "
                                "deeper ones are not protected; mount a smaller directory",
                                volume->target));
        if (topics & TOPIC_MISSING_GIT)
            add_missing_git(volumes, volume, into);
    }
    for (enum guard_kind kind = 0; kind < COUNT(wordings); kind++) {
        if (wordings[kind].topic & topics)
            add_note(volumes, kind, false, mentions, into);
        /* In a draft, nothing is read-only. */
        if (wordings[kind].topic & topics & ~TOPIC_READ_ONLY)
            add_note(volumes, kind, true, mentions, into);
    }
}

unsigned guard_topics_for(char *const *texts)
{
    for (; texts && *texts; texts++)
        if (strstr(*texts, "git"))
            return TOPIC_ALL;
    return TOPIC_HIDDEN | TOPIC_LIMIT;
}
