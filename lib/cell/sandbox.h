/* What the boxes of one kern-cell have in common: the image, the workspace and the options. */
#pragma once

#include "cell/spawner.h"
#include "image/obtain.h"
#include "spec/plan.h"
#include "text/facts.h"

struct sandbox {
    /* From the options. */
    struct sandbox_facts facts;
    struct plan plan; /* with no volume, variable or image */
    struct volumes volumes;
    struct env_options env;
    struct wanted_image wanted;
    const char *workspace_given; /* NULL for a private one */
    int64_t max_output, prewarm;
    struct strv preload;
    bool no_track_files, no_pyc_cache;

    /* Once it is open. Every source has no symlink in its path, and is mounted only while that holds. */
    struct session session;
    struct spawner spawner;
    struct volumes mounts; /* the workspace, then the volumes, then any packages */
    int workspace;

    /* Once the image is there. */
    char *location;
    struct image_dir image;
    struct strv chain; /* up to the word "kern-exec" */
};

/* Judges the workspace and the volumes, and makes nothing. */
int sandbox_check(const struct sandbox *sandbox);
/* For one that has been judged. Returns its resolved path. */
char *sandbox_make_workspace(const char *given);
/* `join` is what sandbox_put_join wrote in another process, or NULL. */
int sandbox_open(struct sandbox *sandbox, const struct json *join);
void sandbox_put_join(const struct sandbox *sandbox, struct json_out *out);
int sandbox_use_image(struct sandbox *sandbox, const char *location);
/* Undoes what code may have done to the private directories themselves. */
void sandbox_mend(const struct sandbox *sandbox);
/* Returns when no box is left. */
void sandbox_close(struct sandbox *sandbox);
