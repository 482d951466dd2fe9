/* What the store holds, read at one moment: images, and the names that lead to them. */
#pragma once

#include "base/image_dir.h"
#include "image/store.h"

struct stored_name {
    struct place place;
    struct record record; /* its name is NULL if the file is damaged, or has been removed */
};

struct stored_image {
    struct digest id;
    struct image_config config; /* empty unless it is unpacked */
    bool unpacked, removed;
};

struct catalog {
    const struct store *store;
    struct stored_name *names;   /* sorted */
    struct stored_image *images; /* in the order of their names, then those with none */
    size_t name_count, image_count;
};

int catalog_read(const struct store *store, struct catalog *catalog);
void catalog_free(struct catalog *catalog);
#define scoped_catalog __attribute__((cleanup(catalog_free))) struct catalog

/* The sorted entries of one of the store's directories. */
int catalog_list(const struct store *store, const char *area, struct strv *entries);

/* The image's next name after `after`, which is NULL for the first. */
struct stored_name *catalog_next_name(const struct catalog *catalog, const struct stored_image *image,
                                      const struct stored_name *after);
struct stored_image *catalog_find(const struct catalog *catalog, const char *hex);

/* What a word on the command line stands for: a name, on every platform it was pulled for, or one image. */
struct selection {
    const char *name; /* NULL for an ID */
    const struct stored_image *image;
};
/* `text` is a reference, or the start of an ID. */
int catalog_select(const struct catalog *catalog, const char *text, struct selection *selection);
bool catalog_selects(const struct catalog *catalog, struct selection selection,
                     const struct stored_image *image);

/* The space that a file or tree takes on the disk. */
int64_t disk_usage(int dir, const char *path);
/* That of an image's stored layers, which other images may share. */
int64_t catalog_layer_usage(const struct catalog *catalog, const struct stored_image *image);
bool catalog_in_use(const struct catalog *catalog, const struct stored_image *image);
