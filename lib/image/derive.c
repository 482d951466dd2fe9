#include "image/derive.h"

#include "base/fd.h"
#include "base/image_dir.h"
#include "base/path.h"
#include "base/state.h"
#include "base/units.h"
#include "image/copy_tree.h"
#include "image/helper_box.h"

/* The command's directory, which holds the set-up files and is not kept. */
#define FILES_DIR ".kern-setup"
#define OUTPUT_SHOWN (32 * KIB)

struct job {
    const struct store *store;
    const struct setup *setup;
    const char *base_id;
    struct image_dir base;
};

static struct digest recipe_digest(const char *base, const struct setup *setup)
{
    scoped_buf recipe = {0};
    buf_printf(&recipe, "setup %s %zu %s\n", path_base(base), strlen(setup->command), setup->command);
    for (size_t i = 0; i < setup->count; i++) {
        const struct setup_file *file = &setup->contents[i];
        buf_printf(&recipe, "%d %d %s %zu %s\n", file->is_dir, file->executable,
                   digest_of(file->data.data, file->data.len).text, strlen(file->name), file->name);
    }
    return digest_of(recipe.data, recipe.len);
}

char *derive_find(const struct store *store, const char *base, const struct setup *setup)
{
    struct digest key = recipe_digest(base, setup);
    return store_has(store, image_place(&key)) ? store_absolute(store, image_place(&key)) : NULL;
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
            return fail("--setup-file %s: %s", file->name,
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
    config.setup = (char *)job->setup->command;
    unlinkat(dir, "image.json", 0);
    return image_config_write(dir, &config) < 0 ? store_write_failed(job->store, "image.json") : 0;
}

static void add_option(struct strv *chain, const char *name, const char *value)
{
    strv_add(chain, name);
    strv_add(chain, value);
}

static void add_variables(struct strv *chain, const struct setup *setup)
{
    /* The image is the command's to change, whatever Debian has marked its Python as. */
    add_option(chain, "--env", "PIP_BREAK_SYSTEM_PACKAGES=1");
    add_option(chain, "--env", "PIP_ROOT_USER_ACTION=ignore");
    add_option(chain, "--env", "DEBIAN_FRONTEND=noninteractive");
    /* The host's network may need the host's proxy. kern-egress finds that by itself. */
    static const char *const proxies[] = {"http_proxy", "https_proxy", "no_proxy",
                                          "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"};
    for (size_t i = 0; !setup->egress.count && i < COUNT(proxies); i++)
        add_option(chain, "--env", proxies[i]);
}

/* What follows kern-verdict. */
static struct strv build_chain(const struct job *job, const char *path)
{
    const struct setup *setup = job->setup;
    struct strv chain = {0};
    add_option(&chain, "--timeout", setup->timeout ? setup->timeout : "30m");
    if (setup->egress.count)
        strv_add(&chain, "kern-egress");
    for (size_t i = 0; i < setup->egress.count; i++)
        add_option(&chain, "--egress-allow", setup->egress.items[i]);
    strv_extend(&chain, (char *[]){"kern-cgroup", "--memory=8G", "--pids-limit=2048", NULL});
    strv_extend(&chain, (char *[]){"kern-ns", "--write-through", "--user=0", NULL});
    add_option(&chain, "--image", path);
    add_option(&chain, "--network", setup->egress.count ? "none" : "host");
    add_option(&chain, "--workdir", job->base.rootfs ? "/" FILES_DIR : HOST_PREFIX "/" FILES_DIR);
    add_variables(&chain, setup);
    /* Packages bring setuid files. The store is closed to others, and a box mounts it nosuid. */
    strv_extend(&chain, (char *[]){"kern-seccomp", "--allow-setid", "kern-exec", "--", "/bin/sh", NULL});
    add_option(&chain, "-c", setup->command);
    return chain;
}

/* Keeps the end of it. A terminal gets it as it comes. */
static void collect_output(int from, struct buf *tail)
{
    char chunk[4096];
    bool live = isatty(2);
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(from, chunk, sizeof chunk))) > 0;) {
        if (live)
            write_all(2, chunk, (size_t)got);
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
    if (!verdict)
        return fail("--setup was killed, and nothing was stored");
    /* The verdict's own remedies name the options of the run, which do not apply here. */
    if (str_is(type, "timeout"))
        return fail("--setup ran past its deadline, and nothing was stored; raise --setup-timeout");
    if (str_is(type, "oom"))
        return fail("--setup used more than 8 GiB of memory, and nothing was stored; run fewer jobs at once");
    if (type)
        return fail("--setup ended in %s, and nothing was stored: %s", type, json_get_text(fault, "message"));
    return fail("--setup exited with %d, and nothing was stored%s", (int)json_get_count(verdict, "exit_code"),
                refused.len ? refused.data : "");
}

static int run_command(const struct job *job, const char *path)
{
    struct helper_run box;
    scoped_strv chain = build_chain(job, path);
    scoped_buf tail = {0};
    if (helper_run_start(&box, chain.items, true) < 0)
        return -1;
    collect_output(box.output, &tail);
    close(box.output);
    scoped_json verdict = helper_run_finish(&box);
    if (json_get_count(verdict, "exit_code") == 0)
        return 0;
    buf_add(&tail, "\n", tail.len && tail.data[tail.len - 1] != '\n');
    write_all(2, tail.data, tail.len);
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
        return fail_null("--setup needs an image with a digest, or host, which %s is not; to change a plain "
                         "directory, use kern-ns --write-through",
                         base);
    key = recipe_digest(base, setup);
    struct job job = {store, setup, path_base(base), {.lock = -1}};
    helper_defer_signals();
    int result = image_dir_open(base, &job.base) < 0 || store_prepare(store) < 0
                     ? -1
                     : store_build(store, image_place(&key), fill_derived, &job);
    helper_resume_signals();
    image_dir_close(&job.base);
    return result < 0 ? NULL : store_absolute(store, image_place(&key));
}
