#include "workspace/file_index.h"

#include "base/mem.h"

enum {
    LOG_SLACK = 256 /* records that may pile up before the log is worth compacting */
};

void entry_list_add(struct entry_list *list, struct entry *entry)
{
    list->items = array_grow(list->items, list->count, sizeof(struct entry *));
    list->items[list->count++] = entry;
}

size_t entry_path_len(const struct entry *entry)
{
    size_t len = 0;
    for (; entry->parent; entry = entry->parent)
        len += strlen(entry->name) + (entry->parent->parent != NULL);
    return len;
}

size_t entry_path(const struct entry *entry, char path[PATH_MAX])
{
    size_t len = entry_path_len(entry), at = len;
    path[len] = '\0';
    for (; entry->parent; entry = entry->parent) {
        size_t name_len = strlen(entry->name);
        at -= name_len;
        memcpy(path + at, entry->name, name_len);
        if (at)
            path[--at] = '/';
    }
    return len;
}

static uint64_t name_hash(const struct entry *entry)
{
    return keyed_hash(entry->name, strlen(entry->name));
}

void index_init(struct file_index *index)
{
    *index = (struct file_index){.root = xcalloc(1, sizeof *index->root + 1)};
    index->root->is_dir = true;
}

static void free_tree(struct entry *entry)
{
    size_t cursor = 0;
    if (entry->is_dir) {
        for (struct entry *child; (child = entry_set_next(entry->children, &cursor));)
            free_tree(child);
        free(entry->children);
    }
    free(entry);
}

void index_free(struct file_index *index)
{
    free_tree(index->root);
    free(index->log);
    free(index->discarded.items);
}

struct entry *index_find(const struct entry *dir, const char *name, bool is_dir)
{
    uint64_t cursor = keyed_hash(name, strlen(name));
    for (struct entry *entry; (entry = entry_set_probe(dir->children, &cursor));)
        if (entry->is_dir == is_dir && strcmp(entry->name, name) == 0)
            return entry;
    return NULL;
}

struct entry *index_get(struct entry *dir, const char *name, bool is_dir)
{
    struct entry *entry = index_find(dir, name, is_dir);
    if (entry)
        return entry;
    size_t name_size = strlen(name) + 1, size = offsetof(struct entry, name) + name_size;
    entry = xcalloc(1, size > sizeof *entry ? size : sizeof *entry);
    entry->parent = dir;
    entry->is_dir = is_dir;
    memcpy(entry->name, name, name_size);
    entry_set_add(&dir->children, entry, name_hash);
    return entry;
}

static void discard(struct file_index *index, struct entry *entry)
{
    if (entry->stamp || entry->discarded || !entry->parent)
        return;
    entry->discarded = true;
    entry_list_add(&index->discarded, entry);
}

void index_change(struct file_index *index, struct entry *entry, uint64_t stamp, uint32_t contents)
{
    bool newest_mark_has_it = !index->newest || entry->last_record > index->newest->start;
    if (!entry->is_dir && (entry->stamp || stamp) && !newest_mark_has_it) {
        struct record *record = array_push(index->log, index->log_len);
        *record = (struct record){entry, entry->stamp, entry->contents, entry->last_record};
        entry->last_record = (uint32_t)index->log_len;
    }
    size_t *count = entry->is_dir ? &index->dirs : &index->files;
    *count = *count - (entry->stamp != 0) + (stamp != 0);
    entry->stamp = stamp;
    entry->contents = contents;
    discard(index, entry);
}

void index_sweep(struct file_index *index)
{
    for (size_t i = 0; i < index->discarded.count; i++) {
        struct entry *entry = index->discarded.items[i];
        entry->discarded = false;
        if (entry->stamp || entry->last_record || entry->waiting || (entry->is_dir && entry->children))
            continue;
        entry_set_remove(&entry->parent->children, entry, name_hash);
        discard(index, entry->parent);
        free(entry);
    }
    free(index->discarded.items);
    index->discarded = (struct entry_list){0};
}

void index_open_mark(struct file_index *index, struct index_mark *mark)
{
    *mark = (struct index_mark){.older = index->newest, .start = index->log_len};
    *(index->newest ? &index->newest->newer : &index->oldest) = mark;
    index->newest = mark;
}

const struct record *index_next_change(const struct file_index *index, const struct index_mark *mark,
                                       size_t *cursor)
{
    while (mark->start + *cursor < index->log_len) {
        const struct record *record = &index->log[mark->start + (*cursor)++];
        if (record->previous <= mark->start)
            return record;
    }
    return NULL;
}

/* Keeps only the records that are a file's first since some mark, and none of a file that came and went. */
static void compact_log(struct file_index *index)
{
    /* For each old place, the new place of that record, or of the last one of its file that was kept. */
    uint32_t *moved_to = xcalloc(index->log_len + 1, sizeof *moved_to), kept = 0;
    struct index_mark *mark = index->oldest;
    int64_t latest_start = -1;
    for (size_t i = 0; i < index->log_len; i++) {
        for (; mark && mark->start == i; mark = mark->newer) {
            latest_start = (int64_t)i;
            mark->start = kept;
        }
        struct record record = index->log[i];
        bool is_last = record.file->last_record == i + 1;
        bool came_and_went = is_last && !record.stamp && !record.file->stamp;
        bool needed = record.previous <= latest_start && !came_and_went;
        record.previous = moved_to[record.previous];
        if (needed)
            index->log[kept++] = record;
        moved_to[i + 1] = needed ? kept : record.previous;
        if (is_last) {
            record.file->last_record = moved_to[i + 1];
            discard(index, record.file);
        }
    }
    for (; mark; mark = mark->newer)
        mark->start = kept;
    free(moved_to);
    index->log_len = index->compacted_len = kept;
    if (!kept) {
        free(index->log);
        index->log = NULL;
    }
    index_sweep(index);
}

void index_close_mark(struct file_index *index, struct index_mark *mark)
{
    *(mark->older ? &mark->older->newer : &index->oldest) = mark->newer;
    *(mark->newer ? &mark->newer->older : &index->newest) = mark->older;
    if (index->log_len > (index->oldest ? 2 * index->compacted_len + LOG_SLACK : 0))
        compact_log(index);
}
