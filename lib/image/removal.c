#include "image/removal.h"

#include <stdio.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/strmap.h"

/* A process that is on its way out holds its lock for a moment longer. */
#define GRACE (500 * MS)

static int discard(const struct store *store, const char *path, struct removal *removal)
{
    int64_t size = disk_usage(store->dir, path);
    if (remove_tree(store->dir, path) < 0)
        return fail("remove %s/%s: %m", store->path, path);
    removal->freed += size;
    return 0;
}

/* The bytecode job holds the image as a box does, and image.json besides. It ends by itself. */
static void await_bytecode(int dir, const struct stored_image *image)
{
    scoped_fd job = openat(dir, "image.json", O_RDONLY | O_CLOEXEC);
    if (job < 0 || flock(job, LOCK_SH | LOCK_NB) == 0)
        return;
    say("waiting for the bytecode of %.12s to be compiled", digest_hex(&image->id));
    flock(job, LOCK_SH);
}

/* Returns the image's directory with its lock held, or fails with EWOULDBLOCK. */
static int seize(const struct store *store, const struct stored_image *image)
{
    scoped_fd dir = openat(store->dir, image_place(&image->id).path, O_RDONLY | O_CLOEXEC);
    if (dir < 0)
        return -1;
    await_bytecode(dir, image);
    for (int64_t deadline = now() + GRACE; flock(dir, LOCK_EX | LOCK_NB) < 0; nap(10 * MS))
        if (errno != EWOULDBLOCK || now() > deadline)
            return -1;
    return fd_take(&dir);
}

static int remove_name(const struct store *store, struct stored_name *name, struct removal *removal)
{
    if (discard(store, name->place.path, removal) < 0)
        return -1;
    if (name->record.name && !strv_has(&removal->names, name->record.name))
        strv_add(&removal->names, name->record.name);
    free(str_take(&name->record.name));
    return 0;
}

/* With all its names. Returns 0 if it is in use, else 1. */
static int remove_image(struct catalog *catalog, struct stored_image *image, struct removal *removal)
{
    const struct store *store = catalog->store;
    struct place place = image_place(&image->id), aside = store_place("tmp", &image->id, ".removed");
    scoped_fd held = image->unpacked ? seize(store, image) : -1;
    if (image->unpacked && held < 0) {
        if (errno != EWOULDBLOCK)
            return fail("lock %s/%s: %m", store->path, place.path);
        strv_add(&removal->in_use, image->id.text);
        return 0;
    }
    /* It is moved first, so that no run finds half of it. */
    if (image->unpacked && (remove_tree(store->dir, aside.path) < 0 ||
                            renameat(store->dir, place.path, store->dir, aside.path) < 0))
        return fail("remove %s/%s: %m", store->path, place.path);
    for (struct stored_name *name = NULL; (name = catalog_next_name(catalog, image, name));)
        if (remove_name(store, name, removal) < 0)
            return -1;
    image->removed = true;
    strv_add(&removal->images, image->id.text);
    return discard(store, aside.path, removal) < 0 ? -1 : 1;
}

static void add_blobs(struct strmap *blobs, const struct record *record)
{
    strmap_put(blobs, digest_hex(&record->config.digest));
    for (size_t i = 0; i < record->layer_count; i++)
        strmap_put(blobs, digest_hex(&record->layers[i].digest));
}

/* Removes the blobs that no name refers to. Without `all`, only those that a removed name did. */
static int remove_blobs(const struct catalog *catalog, bool all, struct removal *removal)
{
    scoped_strmap needed = {0};
    scoped_strmap released = {0};
    scoped_strv blobs = {0};
    for (size_t i = 0; i < catalog->name_count; i++)
        add_blobs(catalog->names[i].record.name ? &needed : &released, &catalog->names[i].record);
    if (catalog_list(catalog->store, "blobs", &blobs) < 0)
        return -1;
    for (size_t i = 0; i < blobs.count; i++) {
        scoped_str path = xasprintf("blobs/%s", blobs.items[i]);
        if (!strmap_find(&needed, blobs.items[i]) && (all || strmap_find(&released, blobs.items[i])) &&
            discard(catalog->store, path, removal) < 0)
            return -1;
    }
    return 0;
}

static bool has_other_name(const struct catalog *catalog, const struct stored_image *image, const char *than)
{
    for (const struct stored_name *name = NULL; (name = catalog_next_name(catalog, image, name));)
        if (!str_is(name->record.name, than))
            return true;
    return false;
}

static int remove_selected(struct catalog *catalog, struct stored_image *image, const char *asked,
                           struct removal *removal)
{
    if (asked && has_other_name(catalog, image, asked)) {
        for (struct stored_name *name = NULL; (name = catalog_next_name(catalog, image, name));)
            if (str_is(name->record.name, asked) && remove_name(catalog->store, name, removal) < 0)
                return -1;
        return 0;
    }
    int result = remove_image(catalog, image, removal);
    scoped_str label = asked ? xstrdup(asked) : xasprintf("%.12s", digest_hex(&image->id));
    return result ? result
                  : fail("image %s is in use by a running box; remove it when that has ended", label);
}

int remove_selection(struct catalog *catalog, struct selection selection, struct removal *removal)
{
    scoped_str asked =
        selection.name ? xstrdup(selection.name) : NULL; /* the catalog's copy is about to go */
    selection.name = asked;
    bool failed = false;
    for (size_t i = 0; !failed && i < catalog->image_count; i++)
        failed = catalog_selects(catalog, selection, &catalog->images[i]) &&
                 remove_selected(catalog, &catalog->images[i], asked, removal) < 0;
    return remove_blobs(catalog, false, removal) < 0 || failed ? -1 : 0;
}

static bool is_wanted(const struct catalog *catalog, const struct stored_image *image)
{
    const char *base = image->config.base;
    return catalog_next_name(catalog, image, NULL) || str_is(base, HOST_IMAGE) ||
           (base && catalog_find(catalog, base));
}

static int remove_leftovers(const struct catalog *catalog, struct removal *removal)
{
    scoped_strv entries = {0};
    if (catalog_list(catalog->store, "tmp", &entries) < 0)
        return -1;
    for (size_t i = 0; i < entries.count; i++) {
        scoped_str path = xasprintf("tmp/%s", entries.items[i]);
        if (discard(catalog->store, path, removal) < 0)
            return -1;
    }
    for (size_t i = 0; i < catalog->name_count; i++)
        if (!catalog->names[i].record.name && remove_name(catalog->store, &catalog->names[i], removal) < 0)
            return -1;
    return 0;
}

int remove_unused(struct catalog *catalog, bool all, struct removal *removal)
{
    /* First, as it makes room on a full disk. */
    if (remove_leftovers(catalog, removal) < 0)
        return -1;
    /* Each round can leave derived images without their base. */
    for (bool again = true; again;) {
        again = false;
        for (size_t i = 0; i < catalog->image_count; i++) {
            struct stored_image *image = &catalog->images[i];
            if (image->removed || strv_has(&removal->in_use, image->id.text) ||
                (!all && is_wanted(catalog, image)))
                continue;
            if (remove_image(catalog, image, removal) < 0)
                return -1;
            again = true;
        }
    }
    return remove_blobs(catalog, true, removal);
}

void removal_free(struct removal *removal)
{
    strv_free(&removal->names);
    strv_free(&removal->images);
    strv_free(&removal->in_use);
}
