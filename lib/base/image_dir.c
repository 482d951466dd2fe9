#include "base/image_dir.h"

#include <sys/file.h>

#include "base/fd.h"
#include "base/json.h"
#include "base/units.h"

static char *copy_unless_empty(const char *text)
{
    return text && *text ? xstrdup(text) : NULL;
}

void image_config_read(const struct json *object, struct image_config *config)
{
    config->workdir = copy_unless_empty(json_get_text(object, "WorkingDir"));
    config->user = copy_unless_empty(json_get_text(object, "User"));
    json_get_texts(object, "Env", &config->env);
    json_get_texts(object, "Entrypoint", &config->entrypoint);
    json_get_texts(object, "Cmd", &config->cmd);
}

int image_config_write(int dir, const struct image_config *config)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_int(out, "version", 1);
    json_put_text(out, "name", config->name);
    json_put_text(out, "base", config->base);
    json_put_text(out, "setup", config->setup);
    json_open_object(out, "config");
    json_put_texts(out, "Env", &config->env);
    json_put_texts(out, "Entrypoint", &config->entrypoint);
    json_put_texts(out, "Cmd", &config->cmd);
    json_put_text(out, "WorkingDir", config->workdir);
    json_put_text(out, "User", config->user);
    json_close_object(out);
    json_close_object(out);
    scoped_str text = json_end(out);
    return create_file(dir, "image.json", 0644, text, strlen(text));
}

void image_config_free(struct image_config *config)
{
    free(config->name);
    free(config->base);
    free(config->setup);
    free(config->workdir);
    free(config->user);
    strv_free(&config->env);
    strv_free(&config->entrypoint);
    strv_free(&config->cmd);
    *config = (struct image_config){0};
}

#define BOOT_ID "/proc/sys/kernel/random/boot_id"

int image_dir_note_boot(int dir)
{
    char boot[64];
    ssize_t len = read_small(AT_FDCWD, BOOT_ID, boot, sizeof boot);
    return len < 0 ? -1 : create_file(dir, BOOT_FILE, 0644, boot, (size_t)len);
}

bool image_dir_is_whole(int dir, const char *path)
{
    char made[64], boot[64];
    struct stat settings;
    scoped_str note = xasprintf("%s/" BOOT_FILE, path);
    if (read_small(dir, note, made, sizeof made) >= 0 || errno != ENOENT)
        return strstr(made, SYNCED_LINE) ||
               (read_small(AT_FDCWD, BOOT_ID, boot, sizeof boot) > 0 && str_after(made, boot));
    /* One that an earlier release has made. */
    scoped_str last_written = xasprintf("%s/image.json", path);
    return fstatat(dir, last_written, &settings, 0) == 0 && settings.st_size;
}

int image_dir_open(const char *location, struct image_dir *image)
{
    *image = (struct image_dir){.lock = -1};
    const char *plain = str_after(location, ROOTFS_PREFIX);
    if (plain || str_is(location, HOST_IMAGE)) {
        image->config.name = xstrdup(location);
        image->rootfs = plain ? xstrdup(plain) : NULL;
        strv_add(&image->config.cmd, "/bin/sh");
        if (!plain)
            strv_add(&image->config.env, "LANG=C.UTF-8");
        return 0;
    }
    scoped_fd dir = open(location, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || flock(dir, LOCK_SH) < 0)
        return fail("open image %s: %m; kern-pull REF | kern-unpack prints an image's directory", location);
    /* By path, and under the lock: an image is moved away before it is taken apart. */
    scoped_str path = xasprintf("%s/image.json", location);
    scoped_json root = json_parse_file(AT_FDCWD, path, 8 * MIB);
    if (!root)
        return fail("read %s: %s; for a plain directory, use --root", path, last_error());
    if (!image_dir_is_whole(dir, "."))
        return fail("the machine went down before the image %s was on the disk; unpack or set it up again",
                    location);
    image_config_read(json_get(root, "config"), &image->config);
    const char *name = json_get_text(root, "name");
    image->config.name = xstrdup(name ? name : location);
    image->config.base = copy_unless_empty(json_get_text(root, "base"));
    image->config.setup = copy_unless_empty(json_get_text(root, "setup"));
    if (str_is(image->config.base, HOST_IMAGE))
        image->prefix = xasprintf("%s/rootfs", location);
    else
        image->rootfs = xasprintf("%s/rootfs", location);
    if (faccessat(dir, "bytecode", F_OK, 0) == 0)
        image->bytecode = xasprintf("%s/bytecode", location);
    image->stored = true;
    image->lock = fd_take(&dir);
    return 0;
}

void image_dir_close(struct image_dir *image)
{
    image_config_free(&image->config);
    free(str_take(&image->rootfs));
    free(str_take(&image->prefix));
    free(str_take(&image->bytecode));
    if (image->stored)
        fd_drop(&image->lock);
}
