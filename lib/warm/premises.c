#include "warm/premises.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"

static void take_fact(struct premises *premises, const char *word, const char *rest)
{
    int flag = str_is(word, "asked")      ? IS_ASKED
               : str_is(word, "early")    ? IS_EARLY
               : str_is(word, "loaded")   ? IS_LOADED
               : str_is(word, "standard") ? IS_STANDARD
                                          : 0;
    struct strv *list = str_is(word, "workspace")   ? &premises->workspace
                        : str_is(word, "searched")  ? &premises->searched
                        : str_is(word, "absent")    ? &premises->absent
                        : str_is(word, "unchanged") ? &premises->unchanged
                        : str_is(word, "required")  ? &premises->required
                                                    : NULL;
    if (flag)
        strmap_put(&premises->names, rest)->number |= flag;
    if (list)
        strv_add(list, rest);
    premises->loaded_count += flag == IS_LOADED;
    premises->asked_count += flag == IS_ASKED;
}

struct premises premises_read(struct field fields)
{
    enum {
        FACTS_MAX = 100000
    };
    struct premises premises = {0};
    struct field field;
    for (int count = 0; count < FACTS_MAX && field_next(&fields, &field); count++) {
        scoped_str fact = xstrndup(field.data, field.len);
        char *rest = fact, *word = strsep(&rest, " ");
        if (rest)
            take_fact(&premises, word, rest);
    }
    return premises;
}

void premises_free(struct premises *premises)
{
    struct strv *const lists[] = {&premises->workspace, &premises->searched, &premises->absent,
                                  &premises->unchanged, &premises->required};
    for (size_t i = 0; i < COUNT(lists); i++)
        strv_free(lists[i]);
    strmap_free(&premises->names);
}

bool premises_have(const struct premises *premises, const char *name, int flag)
{
    const struct strmap_entry *entry = strmap_find(&premises->names, name);
    return entry && entry->number & flag;
}

/* Opens what a path of the box leads to on a volume. Where that cannot be told from out here, as behind a
 * symlink, it fails with another errno than ENOENT. ENXIO means that the path is on no volume. */
static int open_on_volume(const struct volumes *mounts, const char *path, int flags)
{
    const struct volume *inner = volumes_holder(mounts, path);
    errno = ENXIO;
    if (!inner || !inner->source)
        return -1;
    scoped_str closed = xasprintf("%s/", path);
    errno = EXDEV;
    int fd = strstr(closed, "/../") ? -1 : volume_open_path(inner, path_below(path, inner->target), flags);
    errno = errno == ENOTDIR && flags & O_PATH ? ENOENT : errno;
    return fd;
}

/* The name under which an import, or the search for metadata, would find an entry; or NULL. */
static char *module_name(const struct dirent *entry)
{
    const char *name = entry->d_name, *ending = strrchr(name, '.');
    if (str_is(ending, ".dist-info") || str_is(ending, ".egg-info"))
        return xstrdup("*-info");
    if (str_is(ending, ".pth"))
        return xstrdup("*.pth");
    bool is_module = ending ? str_is(ending, ".py") || str_is(ending, ".pyc") || str_is(ending, ".so")
                            : entry->d_type != DT_REG;
    return is_module ? xstrndup(name, strcspn(name, ".")) : NULL;
}

/* Gives each module in those directories the `flag`. Returns whether it could see them all. */
static bool list_modules(struct strmap *into, const struct strv *dirs, const struct volumes *mounts, int flag)
{
    bool is_whole = true;
    for (size_t i = 0; i < dirs->count; i++) {
        int fd = open_on_volume(mounts, dirs->items[i], O_RDONLY | O_DIRECTORY);
        is_whole &= fd >= 0 || errno == ENOENT || errno == ENXIO;
        scoped_dir listing = fd < 0 ? NULL : fdopendir(fd);
        for (struct dirent *entry; (entry = dir_next(listing));) {
            scoped_str name = module_name(entry);
            if (name)
                strmap_put(into, name)->number |= flag;
        }
        /* A volume of its own may stand for a module there. */
        for (size_t mount = 0; mount < mounts->count; mount++) {
            const char *below = str_after(mounts->items[mount].target, dirs->items[i]);
            scoped_str name = below && *below++ == '/' ? xstrndup(below, strcspn(below, "./")) : NULL;
            if (name)
                strmap_put(into, name)->number |= flag;
        }
    }
    return is_whole;
}

struct strmap premises_local_modules(const struct premises *premises, const struct volumes *mounts)
{
    struct strmap modules = {0};
    list_modules(&modules, &premises->workspace, mounts, IS_ASKED);
    list_modules(&modules, &premises->searched, mounts, IS_ASKED);
    return modules;
}

static bool has_changed(int fd, const char *stamp)
{
    struct stat info;
    return fstat(fd, &info) < 0 || from_timespec(info.st_ctim) != strtoll(stamp, NULL, 10);
}

static const char *path_of(const char *stamp)
{
    const char *space = strchr(stamp, ' ');
    return space ? space + 1 : "";
}

bool premises_hold(const struct premises *premises, const struct volumes *mounts)
{
    for (size_t i = 0; i < premises->absent.count; i++) {
        scoped_fd found = open_on_volume(mounts, premises->absent.items[i], O_PATH);
        if (found >= 0 || (errno != ENOENT && errno != ENXIO))
            return false;
    }
    for (size_t i = 0; i < premises->unchanged.count; i++) {
        scoped_fd dir = open_on_volume(mounts, path_of(premises->unchanged.items[i]), O_PATH);
        if (dir < 0 ? errno != ENXIO : has_changed(dir, premises->unchanged.items[i]))
            return false;
    }
    scoped_strmap local = {0};
    if (!list_modules(&local, &premises->searched, mounts, IS_ASKED | IS_EARLY) ||
        (premises->asked_count && !list_modules(&local, &premises->workspace, mounts, IS_ASKED)))
        return false;
    for (const struct strmap_entry *entry = local.slots; local.count && entry < local.slots + local.room;
         entry++)
        if (entry->key && premises_have(premises, entry->key, (int)entry->number))
            return false;
    return true;
}

bool premises_are_outdated(const struct premises *premises)
{
    for (size_t i = 0; i < premises->unchanged.count; i++) {
        const char *path = path_of(premises->unchanged.items[i]);
        scoped_fd dir = path_within(path, "/usr") ? open(path, O_PATH | O_CLOEXEC) : -1;
        if (dir >= 0 && has_changed(dir, premises->unchanged.items[i]))
            return true;
    }
    return false;
}
