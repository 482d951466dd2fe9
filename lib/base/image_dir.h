/* An image that is ready to run: what kern-unpack hands to kern-ns. */
#pragma once

#include "base/mem.h"

#define HOST_IMAGE "host"
#define HOST_PREFIX "/opt/kern"
#define ROOTFS_PREFIX "rootfs:"
/* For an image that sets none. */
#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* What image.json says. */
struct image_config {
    char *name, *workdir, *user; /* each may be NULL */
    char *base, *setup;          /* of a derived image: its base's ID or "host", and the command */
    struct strv env, entrypoint, cmd;
};

struct image_dir {
    struct image_config config;
    char *rootfs;   /* NULL for the host image, and those derived from it */
    char *prefix;   /* of one derived from the host image: what it has at HOST_PREFIX */
    char *bytecode; /* a tree of .pyc files to lay over the root, or NULL */
    bool stored;    /* kern built the directory */
    int lock;       /* while it is open, the image cannot be removed; -1 if not stored */
};

/* `location` is a directory that holds rootfs/ and image.json, "rootfs:DIR", or "host". */
int image_dir_open(const char *location, struct image_dir *image);
void image_dir_close(struct image_dir *image);
#define scoped_image_dir __attribute__((cleanup(image_dir_close))) struct image_dir

/* This file of an image has the ID of the boot that made it. A second line is added once all of the image is
 * on the disk. */
#define BOOT_FILE "boot"
#define SYNCED_LINE "synced\n"
/* For an empty directory. Sets errno. */
int image_dir_note_boot(int dir);
/* False if there is none at `path`, or the machine went down before it was on the disk. */
bool image_dir_is_whole(int dir, const char *path);

struct json;
/* Reads the "config" object of an OCI image configuration. */
void image_config_read(const struct json *object, struct image_config *config);
/* Writes image.json in `dir`. Sets errno. */
int image_config_write(int dir, const struct image_config *config);
void image_config_free(struct image_config *config);
