#include "rootfs/git_files.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "git/repository.h"

#define CONFIG "/etc/gitconfig"
#define IGNORED "/etc/gitignore"
#define ATTRIBUTES "/etc/gitattributes"

/* A pattern also fits the file of that name in another repository, so the filter checks for a cover. */
#define SETTINGS                                                                                             \
    "[core]\n\texcludesFile = " IGNORED "\n"                                                                 \
    "[filter \"kern-hidden\"]\n\trequired = true\n\tsmudge = cat\n"                                          \
    "\tclean = \"if test -s %f || test -w %f; then cat; else echo kern hides %f, so it cannot be added "     \
    ">&2; false; fi\"\n"

const char *const git_warning_files[] = {IGNORED, ATTRIBUTES, CONFIG, NULL};

static int append(struct layer *layer, const char *path, const char *first, const char *second)
{
    scoped_buf text = {0};
    scoped_fd images = open_regular_in_root(layer->image, path);
    if (images >= 0 && read_all(images, &text, MIB) < 0)
        return fail("read %s of the image: %m", path);
    buf_printf(&text, "\n%s%s\n", first, second ?: "");
    return layer_put(layer, path, text.data);
}

int git_files_write(struct layer *layer, const struct settings *settings)
{
    bool is_needed = false;
    for (size_t i = 0; i < settings->volumes.count; i++)
        is_needed |= settings->volumes.items[i].source && !settings->volumes.items[i].is_private;
    if (!is_needed || settings->write_through)
        return 0;
    if (append(layer, CONFIG, SETTINGS, settings->of_project.git_config) < 0 ||
        append(layer, IGNORED, "", settings->of_project.git_ignored) < 0)
        return -1;
    return append(layer, ATTRIBUTES, "", NULL);
}

static struct buf patterns_of(const struct volumes *volumes, const char *ending)
{
    struct buf patterns = {0};
    each_item (volume, volumes)
        for (size_t i = 0; i < volume->guards.count; i++) {
            const struct guard *guard = &volume->guards.items[i];
            bool appears_empty =
                guard->is.kind == GUARD_TRACKED || (guard->is.kind < GUARD_TRACKED && !volume->is_draft);
            if (!appears_empty || !volume_keeps_guard(volumes, volume, guard))
                continue;
            /* Where there is no repository yet, the code may make one in any directory above. */
            int len = guard->is.checkout_len;
            const char *path = guard->path + (len > 0 ? len + 1 : 0);
            do
                git_pattern_add(&patterns, path += *path == '/', ending);
            while (len < 0 && (path = strchr(path, '/')));
        }
    return patterns;
}

struct buf git_warning(const struct volumes *volumes, const char *file)
{
    scoped_buf patterns = patterns_of(volumes, str_is(file, ATTRIBUTES) ? " filter=kern-hidden" : "");
    struct buf lines = {0};
    /* The config has its part already, unless the user has mounted another there. */
    if (patterns.len)
        buf_printf(&lines, "\n%s", str_is(file, CONFIG) ? SETTINGS : patterns.data);
    return lines;
}
