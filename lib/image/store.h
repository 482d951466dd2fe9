/* The image store, format 1:
 *
 *   version       "1"
 *   names/HEX     a record (record.h); HEX is the digest of its name and the platform that was asked for
 *   blobs/HEX     a verified layer or configuration
 *   images/HEX/   rootfs/ and image.json; HEX is the digest of the configuration, or of a set-up's recipe
 *   tmp/          work in progress, and locks
 *
 * Everything is made under tmp/ and renamed into place, so a kill at any moment leaves only whole things
 * outside it. Writers hold a shared lock on the store's directory, and rm and prune an exclusive one. */
#pragma once

#include "image/record.h"

struct store {
    char *path; /* absolute */
    int dir;    /* -1 if it does not exist yet */
};

/* Creates nothing. */
int store_open(struct store *store);
/* Creates the store if need be, and takes the writers' lock until it is closed. */
int store_prepare(struct store *store);
/* Waits for the writers, and keeps new ones out until it is closed. Creates no store. */
int store_take_over(const struct store *store);
void store_close(struct store *store);
#define scoped_store __attribute__((cleanup(store_close))) struct store
/* Records errno as a failure to write, with the remedy. Returns -1. */
int store_write_failed(const struct store *store, const char *what);

/* A path relative to the store. */
struct place {
    char path[128];
};
struct place store_place(const char *area, const struct digest *digest, const char *suffix);
#define blob_place(digest) store_place("blobs", digest, "")
#define image_place(digest) store_place("images", digest, "")
struct place name_place(const char *name, const struct platform *asked);
bool store_has(const struct store *store, struct place place);
/* For these two, what a power cut has spoiled counts as absent. */
bool store_has_image(const struct store *store, const struct digest *id);
bool store_has_blob(const struct store *store, const struct blob *blob);
char *store_absolute(const struct store *store, struct place place);

/* Opens a file under tmp/ with its lock held. Without `wait`, it fails with EWOULDBLOCK if another has it. */
int store_lock(const struct store *store, struct place place, bool wait);
/* Removes the file, and lets go. */
void store_unlock(const struct store *store, struct place place, int *fd);
/* Writes a small file whole or not at all. */
int store_put(const struct store *store, struct place place, const void *data, size_t len);
int store_read_record(const struct store *store, struct place place, struct record *record);

/* Makes that image, unless it is there. `fill` gets an empty one under tmp/, as an fd and as a path.
 * Of several callers one does the work, and the others wait for it. */
typedef int store_filler(int dir, const char *path, void *context);
int store_build(const struct store *store, const struct digest *id, store_filler *fill, void *context);
/* For an image that may be new: has a process in the background wait until it is on the disk, and mark it so.
 */
void store_sync_image(const char *location);

/* The absolute path of a directory in the store that is not for images. It and the store are made if they are
 * missing. */
char *store_other_dir(const char *name);
