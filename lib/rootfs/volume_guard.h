/* Puts a volume's guards into effect, with mounts. */
#pragma once

#include "spec/volume.h"

/* Its fds are left open, for the process to close all at once. */
struct guard_site {
    const struct volumes *volumes;
    int root; /* the box's */
    int empty_dir, empty_file;
    /* The covers that are not empty lie in a tmpfs, which is -1 until one is needed. Only what is attached
     * can be mounted elsewhere, so it is attached on a directory that can be spared. */
    int spare_dir, texts;
    unsigned text_count;
};

/* Attaches a directory's `tree` at `point`, with its guards. */
int volume_attach_guarded(struct guard_site *site, const struct volume *volume, int tree, int point);
/* Once all volumes are attached: has the box's git leave alone what only appears empty. */
int volumes_warn_git(struct guard_site *site);
/* For a box that runs already, from inside its mount namespace: adds the guards that it lacks. */
int volumes_guard_anew(const struct volumes *volumes);
/* Stirs in what decides which files a box mounts and guards. No source may have a symlink in its path. */
uint64_t volume_guard_state(const struct volumes *volumes, const char *workdir, uint64_t state);
