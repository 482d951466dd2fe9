#include "setup/derive.h"

#include "base/accounts.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/image_dir.h"
#include "base/path.h"
#include "image/helper_box.h"
#include "mirrors/mirrors.h"
#include "setup/command.h"
#include "setup/copy_tree.h"
#include "setup/leftovers.h"
#include "setup/secrets.h"
#include "spec/wording.h"

struct job {
    const struct store *store;
    const struct setup *setup;
    const char *digests, *base_id;
    struct image_dir base;
};

/* What is installed on the host image works only with the interpreters that it was made for. */
struct interpreters {
    struct buf identity;
    struct timespec installed; /* the latest of them */
};

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec > b.tv_sec || (a.tv_sec == b.tv_sec && a.tv_nsec > b.tv_nsec);
}

static void add_interpreter(struct interpreters *found, const char *name)
{
    scoped_str dirs = xstrdup(DEFAULT_PATH);
    for (char *rest = dirs, *dir; (dir = strsep(&rest, ":"));) {
        struct stat link, file;
        scoped_str path = xasprintf("%s/%s", dir, name);
        scoped_str real = realpath(path, NULL);
        if (!real || !path_within(real, "/usr") || lstat(path, &link) < 0 || stat(real, &file) < 0)
            continue;
        /* A name such as python3.11 stays the same through the updates that change nothing for packages. */
        bool has_version = str_after(path_base(real), "python3.");
        buf_printf(&found->identity, "%s %lld %lld\n", real, has_version ? 0 : (long long)file.st_size,
                   has_version ? 0 : (long long)file.st_mtim.tv_sec);
        struct timespec installed = has_version ? link.st_ctim : file.st_ctim;
        found->installed = is_later(installed, found->installed) ? installed : found->installed;
        return;
    }
}

static struct digest recipe_digest(const char *base, const struct setup *setup, const char *digests,
                                   const struct buf *interpreters)
{
    scoped_buf recipe = {0};
    buf_printf(&recipe, "setup %s %zu %s\n", path_base(base), strlen(setup->settings->setup),
               setup->settings->setup);
    /* Under Landlock the command sees its prefix at another path, which it may write into its files. */
    buf_printf(&recipe, "%s%s", digests, settings_use_landlock(setup->settings) ? BY_LANDLOCK "\n" : "");
    if (interpreters->len)
        buf_add(&recipe, interpreters->data, interpreters->len);
    return digest_of(recipe.data, recipe.len);
}

/* A store can hold an image under a key without the interpreters. That is good while it is newer than they
 * are. */
static struct digest key_of(const struct store *store, const char *base, const struct setup *setup,
                            const char *digests)
{
    struct interpreters found = {0};
    struct stat made;
    struct digest bare = recipe_digest(base, setup, digests, &found.identity);
    if (!str_is(base, HOST_IMAGE))
        return bare;
    add_interpreter(&found, "python3");
    add_interpreter(&found, "node");
    scoped_buf identity = found.identity;
    return fstatat(store->dir, store_place("images", &bare, "/image.json").path, &made, 0) == 0 &&
                   is_later(made.st_mtim, found.installed)
               ? bare
               : recipe_digest(base, setup, digests, &identity);
}

char *derive_find(const struct store *store, const char *base, const struct setup *setup)
{
    scoped_str digests = setup_known_digests(store, setup);
    if (!digests)
        return NULL;
    struct digest key = key_of(store, base, setup, digests);
    return store_has_image(store, &key) ? store_absolute(store, image_place(&key)) : NULL;
}

/* The command runs as root, but must fill the home that later runs have. */
static void settle_home(int root, const char *user, struct strv *env)
{
    scoped_buf accounts = {0};
    scoped_account account = {0};
    scoped_str name = xstrndup(user, strcspn(user, ":"));
    scoped_fd file = open_regular_in_root(root, "/etc/passwd");
    bool is_number = !name[strspn(name, "0123456789")];
    bool is_known = file >= 0 && read_all(file, &accounts, ACCOUNTS_FILE_MAX) == 0 &&
                    account_find(accounts.data, is_number ? NULL : name, strtoll(name, NULL, 10), &account);
    strv_add_owned(env, xasprintf("HOME=%s", is_known && *account.home == '/' ? account.home : "/root"));
}

static int write_config(int dir, const struct job *job, const struct strv *env)
{
    struct image_config config = job->base.config;
    scoped_buf command = {0};
    config.env = *env;
    config.base = (char *)(job->base.rootfs ? job->base_id : HOST_IMAGE);
    command.data = config.setup = without_credentials(job->setup->settings->setup);
    command.len = strlen(command.data);
    secrets_blot_out(&job->setup->settings->setup_env, &command);
    unlinkat(dir, "image.json", 0);
    return image_config_write(dir, &config) < 0 ? store_write_failed(job->store, "image.json") : 0;
}

/* The variables of the command, and of later runs. */
static struct strv variables_for(const struct job *job, int root)
{
    /* The host's /usr stays read-only, so pip and npm are pointed at a prefix. */
    static char *const host_prefix[] = {"PATH=" HOST_PREFIX "/bin:" DEFAULT_PATH,
                                        "PYTHONUSERBASE=" HOST_PREFIX, "npm_config_prefix=" HOST_PREFIX,
                                        "NODE_PATH=" HOST_PREFIX "/lib/node_modules", NULL};
    const struct image_dir *base = &job->base;
    struct strv env = {0};
    strv_extend(&env, base->config.env.items);
    if (!base->rootfs && !base->prefix)
        strv_extend(&env, host_prefix);
    else if (!strv_after(&env, "NODE_PATH=")) /* so that require finds what npm -g installs */
        strv_add(&env, "NODE_PATH=/usr/local/lib/node_modules:/usr/lib/node_modules");
    if (!strv_after(&env, "HOME=") && !base->rootfs)
        strv_add(&env, "HOME=" HOST_PREFIX "/home");
    else if (!strv_after(&env, "HOME=") && base->config.user && *base->config.user)
        settle_home(root, base->config.user, &env);
    /* If it cannot be made, the command says so where it matters. */
    const char *home = strv_after(&env, base->rootfs ? "HOME=" : "HOME=" HOST_PREFIX);
    scoped_str resolved = home ? path_resolve(root, home) : NULL;
    __attribute__((unused)) scoped_fd made = resolved ? make_dirs(root, resolved, 0755) : -1;
    return env;
}

/* Runs on the host image keep the usual home, unless the command has put something in its own. */
static void drop_empty_home(int root, struct strv *env)
{
    if (!env->count || !str_is(env->items[env->count - 1], "HOME=" HOST_PREFIX "/home"))
        return;
    scoped_fd home = open_resolved(root, "home", O_PATH | O_DIRECTORY);
    unlinkat(home, ".cache", AT_REMOVEDIR);
    if (unlinkat(root, "home", AT_REMOVEDIR) == 0)
        free(str_take(&env->items[--env->count]));
}

static int fill_derived(int dir, const char *path, void *context)
{
    const struct job *job = context;
    const struct setup *setup = job->setup;
    if (setup->announces)
        say("setting up %s; the result is kept", setup->settings->image);
    /* A copy, not an overlay: without privilege, overlayfs cannot rename a directory, and dpkg needs to. */
    const char *base = job->base.rootfs ? job->base.rootfs : job->base.prefix;
    if (base ? copy_tree(base, dir, "rootfs") < 0 : mkdirat(dir, "rootfs", 0755) < 0)
        return store_write_failed(job->store, "a copy of the image");
    scoped_fd root = open_resolved(dir, "rootfs", O_PATH | O_DIRECTORY);
    scoped_fd files = root < 0 ? -1 : make_dirs(root, FILES_DIR, 0755);
    if (files < 0)
        return fail("make the directory for the set-up files: %m");
    scoped_strv env = variables_for(job, root);
    int64_t began = clock_read(CLOCK_REALTIME);
    if (setup_copy_files(job->store, setup, job->digests, files) < 0 || write_config(dir, job, &env) < 0 ||
        setup_run_command(setup, path, job->base.rootfs ? "/" FILES_DIR : HOST_PREFIX "/" FILES_DIR) < 0 ||
        setup_clear_up(setup, root, &env) < 0 ||
        secrets_check_tree(&setup->settings->setup_env, root, began) < 0)
        return -1;
    drop_empty_home(root, &env);
    return write_config(dir, job, &env);
}

char *derive_image(struct store *store, const char *base, const struct setup *setup)
{
    struct digest key, base_id;
    if (!str_is(base, HOST_IMAGE) &&
        (str_after(base, ROOTFS_PREFIX) || digest_parse_hex(path_base(base), &base_id) < 0))
        return error_set("%s needs an image with a digest, or host, which %s is not; to change a plain "
                         "directory, use kern-ns --write-through",
                         WORD(setup), base),
               error_concerns(KEY(setup)), NULL;
    scoped_str digests = store_prepare(store) < 0 ? NULL : setup_read_digests(store, setup);
    if (!digests)
        return NULL;
    key = key_of(store, base, setup, digests);
    struct job job = {store, setup, digests, path_base(base), {.lock = -1}};
    helper_defer_signals();
    int result = image_dir_open(base, &job.base) < 0 ? -1 : store_build(store, &key, fill_derived, &job);
    helper_resume_signals();
    image_dir_close(&job.base);
    return result < 0 ? NULL : store_absolute(store, image_place(&key));
}
