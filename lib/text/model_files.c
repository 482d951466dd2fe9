#include "text/model_files.h"

#include "base/units.h"

enum {
    LINES_SHOWN = 50,    /* of deletions, and again of other changes */
    DELETIONS_NAMED = 10 /* in one directory; more take one line */
};

size_t model_bulk_len(const char *path)
{
    for (const char *name = path, *slash; (slash = strchr(name, '/')); name = slash + 1)
        for (const char *const *bulk = LIST(".git/", "node_modules/", ".venv/", "venv/", "__pycache__/");
             *bulk; bulk++)
            if (str_after(name, *bulk))
                return (size_t)(slash + 1 - path);
    return 0;
}

static const char *path_of(const struct json *item)
{
    return json_text(item) ?: json_get_text(item, "path") ?: "";
}

/* The list is sorted, so those that start alike stand together. */
static size_t count_alike(const struct json *item, size_t len)
{
    size_t count = 0;
    for (const struct json *next = item; next && strncmp(path_of(next), path_of(item), len) == 0;
         next = next->next)
        count++;
    return count;
}

/* How much of its path the item shares with those that go on its line; 0 if it has the line to itself. */
static size_t group_len(const struct json *item, bool is_deleted)
{
    const char *path = path_of(item), *slash = strchr(path, '/');
    size_t top = slash ? (size_t)(slash + 1 - path) : 0;
    return is_deleted && top && count_alike(item, top) > DELETIONS_NAMED ? top : model_bulk_len(path);
}

static void add_line(const struct json *item, bool is_deleted, size_t len, size_t count, struct excerpt *into)
{
    scoped_str shared = xstrndup(path_of(item), count > 1 ? len : strlen(path_of(item)));
    scoped_str path = model_path(shared);
    int64_t size = json_get_count(item, "size");
    if (count > 1)
        excerpt_mark(into, "%s %zu files in %s", is_deleted ? "deleted" : "changed", count, path);
    else if (is_deleted)
        excerpt_mark(into, "deleted %s", path);
    else
        excerpt_mark(into, "%s %s (%s)",
                     str_is(json_get_text(item, "change"), "created") ? "created" : "modified", path,
                     size_label(size < 0 ? 0 : size).text);
}

static void add_list(const struct json *list, bool is_deleted, struct excerpt *into)
{
    const struct json *item = json_first(list);
    for (size_t lines = 0; item && lines < LINES_SHOWN; lines++) {
        size_t len = group_len(item, is_deleted), count = len ? count_alike(item, len) : 1;
        add_line(item, is_deleted, len, count, into);
        while (item && count--)
            item = item->next;
    }
    if (item)
        excerpt_mark(into, "[... %zu more %sfiles ...]", count_alike(item, 0), is_deleted ? "deleted " : "");
}

void model_list_changes(const struct json *verdict, struct excerpt *into)
{
    add_list(json_get(verdict, "deleted"), true, into);
    add_list(json_get(verdict, "files"), false, into);
}
