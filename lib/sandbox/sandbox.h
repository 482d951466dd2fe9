/* What the boxes of one kern-cell have in common: the settings, the workspace and the image. */
#pragma once

#include "base/image_dir.h"
#include "sandbox/oversight.h"
#include "setup/obtain.h"
#include "workspace/session.h"

#define DEFAULT_IMAGE "python:3.12-slim"

struct sandbox {
    struct settings settings; /* as the caller gave them */
    struct wanted_image wanted;

    /* Once it is placed. Every source has no symlink in its path, and is mounted only while that holds. */
    struct session session; /* its path is NULL until then */
    struct volumes mounts; /* the workspace, then the volumes, then what a project needs, then any packages */
    struct oversight oversight; /* of those, in the process that serves */
    int scratch;                /* the directory that `settings.scratch` names, or -1 */
    bool is_resumed;
    char *home; /* that a lasting box has in that directory, once one is built; or NULL */

    /* Once the image is there. */
    char *location;
    struct image_dir image;
    struct strv entry_variables; /* those that its Entrypoint sets */
    struct strv warnings;        /* from getting it ready, until a verdict has had them as notes */
};

/* For settings that have been filled in: completes them with the applet's defaults, checks them, and judges
 * the workspace and the volumes. It makes nothing. One that is to be resumed has been judged, and its paths
 * may lead elsewhere by now. */
int sandbox_check(struct sandbox *sandbox, const struct applet *applet, const struct json *resume);
/* Makes its directories, and resolves every source. `resume` is what sandbox_put_resume wrote in another
 * process, or NULL. */
int sandbox_place(struct sandbox *sandbox, const struct json *resume);
void sandbox_put_resume(const struct sandbox *sandbox, struct json_out *out);
/* Removes its directories, unless another process holds them. */
void sandbox_leave(struct sandbox *sandbox);
/* The options with which kern-files acts for it. `socket` is its kern-cell's, or NULL. */
struct strv sandbox_file_options(const struct sandbox *sandbox, const char *socket);
/* The places where a box's files can differ from a template's: the mounts, and a lasting home. It holds until
 * the next call. */
const struct volumes *sandbox_changing_places(const struct sandbox *sandbox);
static inline const char *sandbox_workspace(const struct sandbox *sandbox)
{
    return sandbox->mounts.items[0].source;
}

/* Its path, if the boxes have it there too; otherwise NULL. */
static inline const char *sandbox_workspace_at_own_path(const struct sandbox *sandbox)
{
    return sandbox->mounts.are_unmounted ? sandbox_workspace(sandbox) : sandbox->settings.project;
}

int sandbox_use_image(struct sandbox *sandbox, const char *location);
/* The settings of each box, on an image with this configuration. They take over the sandbox's own lists. */
struct settings sandbox_box_settings(struct sandbox *sandbox, const struct image_config *image);
/* Undoes what code may have done to the private directories themselves. */
void sandbox_mend(const struct sandbox *sandbox);
