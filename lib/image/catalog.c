#include "image/catalog.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/fd.h"
#include "base/strmap.h"
#include "base/units.h"
#include "image/reference.h"

enum {
    ID_PREFIX_MIN = 4,
    DEPTH_MAX = 512
};

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int catalog_list(const struct store *store, const char *area, struct strv *entries)
{
    if (store->dir < 0)
        return 0;
    scoped_dir listing = dir_open(store->dir, area);
    if (!listing)
        return errno == ENOENT ? 0 : fail("list %s/%s: %m", store->path, area);
    for (struct dirent *entry; (entry = dir_next(listing));)
        strv_add(entries, entry->d_name);
    if (entries->count)
        qsort(entries->items, entries->count, sizeof *entries->items, by_text);
    return 0;
}

static int by_name(const void *a, const void *b)
{
    const struct record *left = &((const struct stored_name *)a)->record,
                        *right = &((const struct stored_name *)b)->record;
    int order = strcmp(left->name ? left->name : "", right->name ? right->name : "");
    return order ? order : strcmp(left->platform.text, right->platform.text);
}

static int read_names(struct catalog *catalog)
{
    scoped_strv entries = {0};
    if (catalog_list(catalog->store, "names", &entries) < 0)
        return -1;
    for (size_t i = 0; i < entries.count; i++) {
        struct digest key;
        scoped_buf text = {0};
        if (digest_parse_hex(entries.items[i], &key) < 0)
            continue;
        struct stored_name *name = array_push(catalog->names, catalog->name_count);
        name->place = store_place("names", &key, "");
        /* One that cannot be read may still refer to something, so it must not pass for damaged. */
        if (read_file(catalog->store->dir, name->place.path, &text, MANIFEST_MAX) < 0 && errno != ENOENT)
            return fail("read %s/%s: %m", catalog->store->path, name->place.path);
        if (!text.len || record_parse(text.data, text.len, &name->record) < 0 || name->record.ready)
            record_free(&name->record);
    }
    if (catalog->name_count)
        qsort(catalog->names, catalog->name_count, sizeof *catalog->names, by_name);
    return 0;
}

struct stored_image *catalog_find(const struct catalog *catalog, const char *hex)
{
    for (size_t i = 0; i < catalog->image_count; i++)
        if (!catalog->images[i].removed && str_is(digest_hex(&catalog->images[i].id), hex))
            return &catalog->images[i];
    return NULL;
}

static void add_image(struct catalog *catalog, const struct digest *id)
{
    if (catalog_find(catalog, digest_hex(id)))
        return;
    struct stored_image *image = array_push(catalog->images, catalog->image_count);
    image->id = *id;
    image->unpacked = store_has(catalog->store, image_place(id));
    /* A damaged one is listed all the same, so that it can be removed. */
    scoped_json settings =
        json_parse_file(catalog->store->dir, store_place("images", id, "/image.json").path, CONFIG_MAX);
    const char *base = json_get_text(settings, "base"), *setup = json_get_text(settings, "setup"),
               *name = json_get_text(settings, "name");
    image_config_read(json_get(settings, "config"), &image->config);
    image->config.name = name ? xstrdup(name) : NULL;
    image->config.base = base ? xstrdup(base) : NULL;
    image->config.setup = setup ? xstrdup(setup) : NULL;
}

int catalog_read(const struct store *store, struct catalog *catalog)
{
    *catalog = (struct catalog){.store = store};
    scoped_strv entries = {0};
    if (read_names(catalog) < 0 || catalog_list(store, "images", &entries) < 0)
        return -1;
    for (size_t i = 0; i < catalog->name_count; i++)
        if (catalog->names[i].record.name)
            add_image(catalog, &catalog->names[i].record.config.digest);
    for (size_t i = 0; i < entries.count; i++) {
        struct digest id;
        if (digest_parse_hex(entries.items[i], &id) == 0)
            add_image(catalog, &id);
    }
    return 0;
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->name_count; i++)
        record_free(&catalog->names[i].record);
    for (size_t i = 0; i < catalog->image_count; i++)
        image_config_free(&catalog->images[i].config);
    free(catalog->names);
    free(catalog->images);
    *catalog = (struct catalog){0};
}

struct stored_name *catalog_next_name(const struct catalog *catalog, const struct stored_image *image,
                                      const struct stored_name *after)
{
    for (size_t i = after ? (size_t)(after - catalog->names) + 1 : 0; i < catalog->name_count; i++)
        if (catalog->names[i].record.name &&
            digest_equal(&catalog->names[i].record.config.digest, &image->id))
            return &catalog->names[i];
    return NULL;
}

static int select_by_id(const struct catalog *catalog, const char *text, struct selection *selection)
{
    const char *prefix = str_after(text, DIGEST_PREFIX) ? text + strlen(DIGEST_PREFIX) : text;
    for (size_t i = 0; strlen(prefix) >= ID_PREFIX_MIN && i < catalog->image_count; i++) {
        if (catalog->images[i].removed || !str_after(digest_hex(&catalog->images[i].id), prefix))
            continue;
        if (selection->image)
            return fail("several images have an ID that starts with %s; give more of it", prefix);
        selection->image = &catalog->images[i];
    }
    return selection->image ? 0 : fail("no image %s in the store; kern image ls shows what there is", text);
}

int catalog_select(const struct catalog *catalog, const char *text, struct selection *selection)
{
    *selection = (struct selection){0};
    scoped_reference reference = {0};
    bool parsed = reference_parse(text, &reference) == 0;
    if (parsed && reference.kind == SOURCE_READY)
        return fail("%s runs from where it is, and is never in the store", text);
    for (size_t i = 0; i < catalog->name_count; i++) {
        const char *name = catalog->names[i].record.name;
        if (str_is(name, text) || (parsed && str_is(name, reference.name))) {
            selection->name = name;
            return 0;
        }
    }
    return select_by_id(catalog, text, selection);
}

bool catalog_selects(const struct catalog *catalog, struct selection selection,
                     const struct stored_image *image)
{
    for (const struct stored_name *name = NULL; (name = catalog_next_name(catalog, image, name));)
        if (str_is(name->record.name, selection.name))
            return true;
    return image == selection.image;
}

/* What lies in a directory that its owner cannot read, or deeper than any real tree, is left out. */
static int64_t usage_below(int dir, const char *path, int depth)
{
    struct stat info;
    if (fstatat(dir, path, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    int64_t total = info.st_blocks * 512;
    if (!S_ISDIR(info.st_mode))
        return info.st_nlink > 1 ? total / (int64_t)info.st_nlink : total; /* each link counts its share */
    scoped_dir listing = depth < DEPTH_MAX ? dir_open(dir, path) : NULL;
    for (struct dirent *entry; (entry = dir_next(listing));)
        total += usage_below(dirfd(listing), entry->d_name, depth + 1);
    return total;
}

int64_t disk_usage(int dir, const char *path)
{
    return usage_below(dir, path, 0);
}

int64_t catalog_layer_usage(const struct catalog *catalog, const struct stored_image *image)
{
    scoped_strmap seen = {0};
    int64_t total = 0;
    for (const struct stored_name *name = NULL; (name = catalog_next_name(catalog, image, name));)
        for (size_t i = 0; i < name->record.layer_count; i++) {
            struct place place = blob_place(&name->record.layers[i].digest);
            if (!strmap_put(&seen, place.path)->number++)
                total += disk_usage(catalog->store->dir, place.path);
        }
    return total;
}

bool catalog_in_use(const struct catalog *catalog, const struct stored_image *image)
{
    scoped_fd dir = openat(catalog->store->dir, image_place(&image->id).path, O_RDONLY | O_CLOEXEC);
    return dir >= 0 && flock(dir, LOCK_EX | LOCK_NB) < 0;
}
