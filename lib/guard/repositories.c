/* All that the host's git would run or obey is read-only: each git directory and .git file, the directory of
 * hooks, what a hook links to, and a config that another includes. A config loses its credentials. */
#include <fnmatch.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/state.h"
#include "base/units.h"
#include "guard/names.h"
#include "guard/round.h"

enum {
    INCLUDES_MAX = 32
};

static void clean_config(struct round *round, const char *path, const struct strv *links)
{
    scoped_buf text = {0};
    if (read_regular(round->root, path, &text, 16 * MIB) < 0) {
        if (!is_missing(errno) && errno != EINVAL && !round_is_own(round, path, false))
            round_add(round, path, GUARD_CREDENTIALS, links);
        return;
    }
    scoped_buf cleaned = credentials_removed(&text);
    if (cleaned.len != text.len && !round_is_own(round, path, false))
        round_add(round, path, GUARD_CLEANED, links)->text = buf_take(&cleaned);
}

void judge_git_dir(struct round *round, const char *path)
{
    for (const char *const *name = LIST("config", "config.worktree"); *name; name++) {
        scoped_str config = path_join(path, *name);
        clean_config(round, config, NULL);
    }
    /* The caller has named a volume's own directory, and so wants it written. */
    if (*path && !round_is_own(round, path, true))
        round_add(round, path, GUARD_REPOSITORY, NULL);
}

/* Takes a path of the host's, which may lie elsewhere. */
static void guard_hooks(struct round *round, const char *path, const struct strv *links)
{
    const char *inside = path_below(path, round->lookout->source);
    if (inside && *inside)
        round_add(round, inside, GUARD_HOOKS, links);
}

/* Adds the settings of a file, and of those that it includes, whatever their conditions. */
static void read_settings(struct round *round, const char *dir, const char *name, struct config *config,
                          int *includes)
{
    scoped_strv links = {0};
    scoped_str path = git_config_path(name, dir, &links);
    if (!path || access(path, F_OK) < 0)
        return;
    scoped_str parent = path_parent(path);
    const char *inside = path_below(path, round->lookout->source);
    size_t first = config->count;
    git_config_read(config, "", path);
    if (inside && !is_in_dot_git(path))
        guard_hooks(round, path, &links);
    if (inside && *includes)
        clean_config(round, inside, &links);
    for (size_t i = first, end = config->count; i < end; i++)
        if (str_after(config->items[i].section, "include") && str_is(config->items[i].key, "path") &&
            ++*includes <= INCLUDES_MAX)
            read_settings(round, parent, config->items[i].value, config, includes);
}

static void guard_hooks_dir(struct round *round, const char *dir, const char *name)
{
    scoped_strv links = {0};
    scoped_str path = git_config_path(name, dir, &links);
    if (!path)
        return;
    /* Husky's hooks lie in .husky/_, and run the scripts above them. */
    scoped_str guarded = fnmatch("*/.husky/_", path, 0) == 0 ? path_parent(path) : xstrdup(path);
    if (!is_in_dot_git(guarded))
        guard_hooks(round, guarded, &links);
    scoped_dir hooks = opendir(path);
    for (struct dirent *hook; (hook = dir_next(hooks));) {
        scoped_strv passed = {0};
        scoped_str target = hook->d_type == DT_REG ? NULL : path_follow(path, hook->d_name, &passed);
        if (target && passed.count && access(target, F_OK) == 0)
            guard_hooks(round, target, &passed);
    }
}

static void guard_what_it_runs(struct round *round, const char *checkout, const struct repository *repository)
{
    scoped_config config = {0};
    scoped_str shared = path_join(env_value("XDG_CONFIG_HOME") ?: "~/.config", "git/config");
    const char *const files[][2] = {{"/", shared},
                                    {"/", "~/.gitconfig"},
                                    {repository->common, "config"},
                                    {repository->dir, "config.worktree"}};
    for (size_t i = 0; i < COUNT(files); i++)
        read_settings(round, files[i][0], files[i][1], &config, &(int){0});
    guard_hooks_dir(round, repository->common, "hooks");
    for (size_t i = 0; i < config.count; i++)
        if (str_is(config.items[i].section, "core") && str_is(config.items[i].key, "hookspath") &&
            *config.items[i].value)
            guard_hooks_dir(round, checkout, config.items[i].value);
}

/* A path in a .git file is the host's, unless it is relative and stays in the volume. */
static bool leads_elsewhere_in_box(const struct round *round, const char *path,
                                   const struct repository *repository)
{
    scoped_buf text = {0};
    return !path_within(repository->common, round->lookout->source) ||
           (read_regular(round->root, path, &text, MIB) == 0 && str_after(text.data, "gitdir: /"));
}

void judge_dot_git(struct round *round, const char *path)
{
    const char *source = round->lookout->source;
    if (round_is_own(round, path, true))
        return;
    scoped_strv links = {0};
    scoped_str target = round_follow(round, path, &links);
    scoped_str whole = path_join(source, path);
    scoped_str checkout = path_parent(whole);
    scoped_repository repository = {0};
    bool is_known = repository_find(checkout, source, &repository);
    struct guard *guard = round_add(round, target && *target ? target : path,
                                    target && *target ? GUARD_REPOSITORY : GUARD_LINK, &links);
    if (is_known && leads_elsewhere_in_box(round, path, &repository))
        buf_printf(&guard->text, "%s", repository.common);
    /* If that is a lie, the worst that comes of it is that more is read-only. */
    if (repository.common)
        guard_what_it_runs(round, checkout, &repository);
}

void judge_outer_checkout(struct round *round)
{
    scoped_str checkout = xstrdup(round->lookout->source);
    for (char *slash; (slash = strrchr(checkout, '/')) && slash > checkout;) {
        *slash = '\0';
        scoped_str dot_git = path_join(checkout, ".git");
        scoped_repository repository = {0};
        if (access(dot_git, F_OK) == 0) {
            if (repository_find(checkout, checkout, &repository))
                guard_what_it_runs(round, checkout, &repository);
            return;
        }
    }
}
