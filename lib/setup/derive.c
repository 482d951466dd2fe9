#include "setup/derive.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/image_dir.h"
#include "base/path.h"
#include "base/state.h"
#include "base/units.h"
#include "image/helper_box.h"
#include "setup/copy_tree.h"
#include "spec/wording.h"

/* The command's directory, which holds the set-up files and is not kept. */
#define FILES_DIR ".kern-setup"
#define OUTPUT_SHOWN (32 * KIB)

struct job {
    const struct store *store;
    const struct setup *setup;
    const char *base_id;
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

static struct digest recipe_digest(const char *base, const struct setup *setup,
                                   const struct buf *interpreters)
{
    scoped_buf recipe = {0};
    buf_printf(&recipe, "setup %s %zu %s\n", path_base(base), strlen(setup->settings->setup),
               setup->settings->setup);
    for (size_t i = 0; i < setup->count; i++) {
        const struct setup_file *file = &setup->contents[i];
        buf_printf(&recipe, "%d %d %s %zu %s\n", file->is_dir, file->executable,
                   digest_of(file->data.data, file->data.len).text, strlen(file->name), file->name);
    }
    if (interpreters->len)
        buf_add(&recipe, interpreters->data, interpreters->len);
    return digest_of(recipe.data, recipe.len);
}

/* A store can hold an image under a key without the interpreters. That is good while it is newer than they
 * are. */
static struct digest key_of(const struct store *store, const char *base, const struct setup *setup)
{
    struct interpreters found = {0};
    struct stat made;
    struct digest bare = recipe_digest(base, setup, &found.identity);
    if (!str_is(base, HOST_IMAGE))
        return bare;
    add_interpreter(&found, "python3");
    add_interpreter(&found, "node");
    scoped_buf identity = found.identity;
    return fstatat(store->dir, store_place("images", &bare, "/image.json").path, &made, 0) == 0 &&
                   is_later(made.st_mtim, found.installed)
               ? bare
               : recipe_digest(base, setup, &identity);
}

char *derive_find(const struct store *store, const char *base, const struct setup *setup)
{
    struct digest key = key_of(store, base, setup);
    return store_has_image(store, &key) ? store_absolute(store, image_place(&key)) : NULL;
}

static int write_files(int dir, const struct setup *setup)
{
    scoped_fd top = make_dirs(dir, "rootfs/" FILES_DIR, 0755);
    for (size_t i = 0; top >= 0 && i < setup->count; i++) {
        const struct setup_file *file = &setup->contents[i];
        scoped_str parent = file->is_dir ? xstrdup(file->name) : path_parent(file->name);
        scoped_fd made = make_dirs(top, parent, 0755);
        if (made < 0 || (!file->is_dir && create_file(top, file->name, file->executable ? 0755 : 0644,
                                                      file->data.data, file->data.len) < 0))
            return fail_about(KEY(setup_files), "%s %s: %s", WORD(setup_files), file->name,
                              errno == EEXIST ? "two files have this name" : strerror(errno));
    }
    return top < 0 ? fail("make the directory for the set-up files: %m") : 0;
}

static int describe(int dir, struct job *job)
{
    /* The host's /usr stays read-only, so pip and npm are pointed at a prefix, in later runs too. */
    static char *const host_prefix[] = {"PATH=" HOST_PREFIX "/bin:" DEFAULT_PATH,
                                        "PYTHONUSERBASE=" HOST_PREFIX, "npm_config_prefix=" HOST_PREFIX,
                                        "NODE_PATH=" HOST_PREFIX "/lib/node_modules", NULL};
    struct image_config config = job->base.config;
    scoped_strv env = {0};
    strv_extend(&env, config.env.items);
    if (!job->base.rootfs && !job->base.prefix)
        strv_extend(&env, host_prefix);
    else if (!strv_after(&env, "NODE_PATH=")) /* so that require finds what npm -g installs */
        strv_add(&env, "NODE_PATH=/usr/local/lib/node_modules:/usr/lib/node_modules");
    config.env = env;
    config.base = (char *)(job->base.rootfs ? job->base_id : HOST_IMAGE);
    config.setup = (char *)job->setup->settings->setup;
    unlinkat(dir, "image.json", 0);
    return image_config_write(dir, &config) < 0 ? store_write_failed(job->store, "image.json") : 0;
}

static void give_variables(struct settings *box)
{
    /* The image is the command's to change, whatever Debian has marked its Python as. */
    settings_give(box, SETTING(env), "PIP_BREAK_SYSTEM_PACKAGES=1");
    settings_give(box, SETTING(env), "PIP_ROOT_USER_ACTION=ignore");
    settings_give(box, SETTING(env), "DEBIAN_FRONTEND=noninteractive");
    /* The host's network may need the host's proxy. kern-egress finds that by itself. */
    static const char *const proxies[] = {"http_proxy", "https_proxy", "no_proxy",
                                          "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"};
    for (size_t i = 0; box->host_network && i < COUNT(proxies); i++)
        settings_give(box, SETTING(env), proxies[i]);
}

static struct settings box_for(const struct job *job, const char *path)
{
    const struct settings *asked = job->setup->settings;
    struct settings box = {0};
    settings_give(&box, SETTING(timeout), xasprintf("%.3f", (double)MAX(asked->setup_timeout, MS) / SECOND));
    for (size_t i = 0; i < asked->setup_egress.count; i++)
        settings_give(&box, SETTING(egress), asked->setup_egress.items[i]);
    settings_give(&box, SETTING(memory), "8G");
    settings_give(&box, SETTING(pids), "2048");
    settings_give(&box, SETTING(disk),
                  asked->setup_disk ? xasprintf("%lld", (long long)asked->setup_disk) : "none");
    settings_give(&box, SETTING(image_dir), path);
    settings_give(&box, SETTING(write_through), NULL);
    settings_give(&box, SETTING(user), "0");
    settings_give(&box, SETTING(host_network), box.egress.count ? "none" : "host");
    settings_give(&box, SETTING(workdir), job->base.rootfs ? "/" FILES_DIR : HOST_PREFIX "/" FILES_DIR);
    /* Packages bring setuid files. The store is closed to others, and a box mounts it nosuid. */
    settings_give(&box, SETTING(allow_setid), NULL);
    give_variables(&box);
    return box;
}

/* Keeps the end of it. A terminal gets it as it comes. */
static void collect_output(int from, int to, struct buf *tail)
{
    char chunk[4096];
    bool live = isatty(to);
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(from, chunk, sizeof chunk))) > 0;) {
        if (live)
            write_all(to, chunk, (size_t)got);
        else
            buf_add(tail, chunk, (size_t)got);
        if (tail->len > 2 * OUTPUT_SHOWN) {
            memmove(tail->data, tail->data + tail->len - OUTPUT_SHOWN, OUTPUT_SHOWN);
            tail->len = OUTPUT_SHOWN;
        }
    }
}

static int explain_failure(const struct json *verdict)
{
    const struct json *fault = json_get(verdict, "fault");
    const char *type = json_get_text(fault, "type");
    scoped_buf refused = {0};
    json_each (host, json_get(verdict, "egress_denied"))
        buf_printf(&refused, "%s%s", refused.len ? ", " : "; --setup-egress refused ", host->text);
    const char *setup = WORD(setup);
    if (!verdict)
        return fail_about(KEY(setup), "%s was killed, and nothing was stored", setup);
    /* The verdict's own remedies name the options of the run, which do not apply here. */
    if (str_is(type, "timeout"))
        return fail_about(KEY(setup_timeout), "%s ran past its deadline, and nothing was stored; raise %s",
                          setup, WORD(setup_timeout));
    if (str_is(type, "oom"))
        return fail_about(KEY(setup),
                          "%s used more than 8 GiB of memory, and nothing was stored; run fewer jobs at once",
                          setup);
    if (str_is(type, "disk_full"))
        return fail_about(KEY(setup_disk), "%s wrote more than its cap, and nothing was stored; raise %s",
                          setup, WORD(setup_disk));
    if (type)
        return fail_about(KEY(setup), "%s ended in %s, and nothing was stored: %s", setup, type,
                          json_get_text(fault, "message"));
    return fail_about(KEY(setup), "%s exited with %d, and nothing was stored%s", setup,
                      (int)json_get_count(verdict, "exit_code"), refused.len ? refused.data : "");
}

static int run_command(const struct job *job, const char *path)
{
    const struct setup *setup = job->setup;
    struct helper_box box;
    struct settings settings = box_for(job, path);
    scoped_buf tail = {0};
    if (helper_box_start(&box, &settings, NULL,
                         (char *[]){"/bin/sh", "-c", (char *)setup->settings->setup, NULL}, true) < 0)
        return -1;
    collect_output(box.output, setup->output, &tail);
    close(box.output);
    scoped_json verdict = helper_box_finish(&box);
    if (json_get_count(verdict, "exit_code") == 0)
        return 0;
    buf_add(&tail, "\n", tail.len && tail.data[tail.len - 1] != '\n');
    write_all(setup->output, tail.data, tail.len);
    return explain_failure(verdict);
}

static int fill_derived(int dir, const char *path, void *context)
{
    struct job *job = context;
    /* A copy, not an overlay: without privilege, overlayfs cannot rename a directory, and dpkg needs to. */
    const char *files = job->base.rootfs ? job->base.rootfs : job->base.prefix;
    if (files ? copy_tree(files, dir, "rootfs") < 0 : mkdirat(dir, "rootfs", 0755) < 0)
        return store_write_failed(job->store, "a copy of the image");
    if (write_files(dir, job->setup) < 0 || describe(dir, job) < 0 || run_command(job, path) < 0)
        return -1;
    return remove_tree(dir, "rootfs/" FILES_DIR) < 0 ? fail("remove the set-up files: %m") : 0;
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
    key = key_of(store, base, setup);
    struct job job = {store, setup, path_base(base), {.lock = -1}};
    helper_defer_signals();
    int result = image_dir_open(base, &job.base) < 0 || store_prepare(store) < 0
                     ? -1
                     : store_build(store, &key, fill_derived, &job);
    helper_resume_signals();
    image_dir_close(&job.base);
    return result < 0 ? NULL : store_absolute(store, image_place(&key));
}
