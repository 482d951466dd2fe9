/* What --setup-file names. A set that has not changed is known by its files' stamps, and is not read again.
 */
#pragma once

#include "image/store.h"
#include "spec/settings.h"

struct setup_file {
    char *path, *name; /* on the host, and relative to the command's directory */
    bool is_dir, executable;
};

struct setup {
    const struct settings *settings;
    int output; /* where what the command prints goes: as it comes to a terminal, and otherwise if it fails */
    bool announces; /* that the command is about to run */

    struct setup_file *files;
    size_t count;
    int64_t size;
    struct buf stamps;  /* of each file, all that changes with its content */
    int64_t trusted_at; /* on the wall clock: a change from then on gives other stamps */
};

int setup_list_files(struct setup *setup);
/* A line for each file with its digest, for the key. The first is quick, and gives NULL if it cannot be. */
char *setup_known_digests(const struct store *store, const struct setup *setup);
char *setup_read_digests(const struct store *store, const struct setup *setup);
/* Fails if the copies are not what those lines say. */
int setup_copy_files(const struct store *store, const struct setup *setup, const char *digests, int into);
