#include "git/repository.h"

#include <limits.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/state.h"
#include "base/units.h"

void git_config_read(struct config *config, const char *dir, const char *name)
{
    scoped_buf text = {0};
    scoped_str path = path_join(dir, name);
    if (read_regular(AT_FDCWD, path, &text, 16 * MIB) == 0)
        config_parse(config, text.data, DIALECT_GIT);
}

char *git_config_path(const char *value, const char *dir, struct strv *links)
{
    scoped_str home = str_after(value, "~/") ? state_home() : NULL;
    scoped_str path = home ? path_join(home, value + 2) : xstrdup(value);
    return path_follow(dir, path, links);
}

/* Where a file that holds one path, after `prefix`, leads. */
static char *follow(const char *dir, const char *name, const char *prefix)
{
    scoped_buf text = {0};
    scoped_str file = path_join(dir, name);
    if (read_regular(AT_FDCWD, file, &text, PATH_MAX) < 0 || !str_after(text.data, prefix))
        return NULL;
    text.data[strcspn(text.data, "\r\n")] = '\0';
    return path_follow(dir, str_after(text.data, prefix), NULL);
}

static bool is_worktree_of(const struct repository *repository, const char *checkout)
{
    scoped_str list = path_join(repository->common, "worktrees");
    scoped_str parent = path_parent(repository->dir);
    scoped_str back = follow(repository->dir, "gitdir", "");
    return str_is(parent, list) && str_is(path_below(back, checkout), ".git");
}

static bool is_submodule_at(const struct repository *repository, const char *checkout)
{
    scoped_config config = {0};
    git_config_read(&config, repository->dir, "config");
    git_config_read(&config, repository->dir, "config.worktree");
    const char *named = config_get(&config, "core", "worktree");
    scoped_str back = named ? path_follow(repository->dir, named, NULL) : NULL;
    return str_is(repository->dir, repository->common) && str_is(back, checkout);
}

bool repository_find(const char *checkout, const char *boundary, struct repository *repository)
{
    *repository = (struct repository){0};
    if (!(repository->dir = follow(checkout, ".git", "gitdir: ") ?: path_follow(checkout, ".git", NULL)))
        return false;
    repository->common = follow(repository->dir, "commondir", "") ?: xstrdup(repository->dir);
    return (path_within(repository->dir, boundary) && path_within(repository->common, boundary)) ||
           is_worktree_of(repository, checkout) || is_submodule_at(repository, checkout);
}

void repository_free(struct repository *repository)
{
    free(str_take(&repository->dir));
    free(str_take(&repository->common));
}

/* A pattern cannot hold a line end, nor among attributes a blank. "?" fits those too. */
void git_pattern_add(struct buf *into, const char *path, const char *ending)
{
    buf_add(into, "/", 1);
    for (; *path; path++) {
        buf_add(into, "\\", strchr("\\*?[", *path) != NULL);
        buf_add(into, strchr(" \t\r\n", *path) ? "?" : path, 1);
    }
    buf_printf(into, "%s\n", ending);
}
