/* Derived images: a base, after a command has run in it once with network and a writable root. */
#pragma once

#include "image/store.h"
#include "spec/settings.h"

struct setup_file {
    char *name; /* relative to the command's directory */
    struct buf data;
    bool is_dir, executable;
};

struct setup {
    const struct settings *settings;
    int output; /* where what the command prints goes: as it comes to a terminal, and otherwise if it fails */
    struct setup_file *contents; /* read once, so that the command sees what the key was made from */
    size_t count;
};

int setup_read_files(struct setup *setup);
/* `base` is what kern-unpack prints. The first only looks, and loads no library. */
char *derive_find(const struct store *store, const char *base, const struct setup *setup);
char *derive_image(struct store *store, const char *base, const struct setup *setup);
