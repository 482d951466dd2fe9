#include "setup/secrets.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/state.h"
#include "spec/wording.h"

enum {
    SECRET_MIN = 8,
    DEPTH_MAX = 256
};

static void add_secret(struct strv *secrets, const char *text, size_t len)
{
    if (len >= SECRET_MIN)
        strv_add_owned(secrets, xstrndup(text, len));
}

static struct strv secrets_of(const struct strv *names)
{
    struct strv secrets = {0};
    for (size_t i = 0; i < names->count; i++) {
        const char *value = env_value(names->items[i]) ?: "";
        if (!strstr(value, "://") && !strstr(names->items[i], "USER"))
            add_secret(&secrets, value, strlen(value));
        while ((value = strstr(value, "://"))) {
            value += strlen("://");
            const char *at = memrchr(value, '@', strcspn(value, "/ "));
            const char *colon = at ? memchr(value, ':', (size_t)(at - value)) : NULL;
            const char *start = colon && colon + 1 < at ? colon + 1 : value;
            add_secret(&secrets, start, at ? (size_t)(at - start) - (at[-1] == ':') : 0);
        }
    }
    return secrets;
}

void secrets_blot_out(const struct strv *names, struct buf *text)
{
    scoped_strv secrets = secrets_of(names);
    for (size_t i = 0; i < secrets.count; i++) {
        size_t len = strlen(secrets.items[i]);
        for (char *at = text->data;
             (at = memmem(at, text->len - (size_t)(at - text->data), secrets.items[i], len)); at += len)
            memset(at, '*', len);
    }
}

struct search {
    struct strv secrets;
    int64_t since;
};

static bool holds_secret(const struct search *search, int dir, const char *name, size_t size)
{
    scoped_fd file = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    void *data = file < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    bool is_found = false;
    if (data == MAP_FAILED)
        return false;
    for (size_t i = 0; i < search->secrets.count; i++)
        is_found |= memmem(data, size, search->secrets.items[i], strlen(search->secrets.items[i])) != NULL;
    munmap(data, size);
    return is_found;
}

/* The path of such a file, or NULL. */
static char *search_dir(const struct search *search, int dir, const char *name, int depth)
{
    scoped_dir listing = depth < DEPTH_MAX ? dir_open(dir, name) : NULL;
    for (struct dirent *entry; (entry = dir_next(listing));) {
        struct stat info;
        if (fstatat(dirfd(listing), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        scoped_str below =
            S_ISDIR(info.st_mode) ? search_dir(search, dirfd(listing), entry->d_name, depth + 1) : NULL;
        if (below || (S_ISREG(info.st_mode) && info.st_ctim.tv_sec >= search->since / SECOND - 1 &&
                      holds_secret(search, dirfd(listing), entry->d_name, (size_t)info.st_size)))
            return xasprintf("/%s%s", entry->d_name, below ?: "");
    }
    return NULL;
}

int secrets_check_tree(const struct strv *names, int root, int64_t since)
{
    scoped_strv secrets = secrets_of(names);
    scoped_str path = secrets.count ? search_dir(&(struct search){secrets, since}, root, ".", 0) : NULL;
    return path ? fail_about(
                      KEY(setup_env),
                      "%s has left a value of %s in %s, so nothing was stored; have it remove that file, or "
                      "put a value that is no secret in the command itself",
                      WORD(setup), WORD(setup_env), path)
                : 0;
}
