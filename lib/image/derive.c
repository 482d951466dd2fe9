#include "image/derive.h"

#include <sys/mman.h>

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
    /* The host's /usr stays read-only, so pip and npm are pointed at a prefix, then and in every later run.
     */
    static char *const host_prefix[] = {"PATH=" HOST_PREFIX
                                        "/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
                                        "PYTHONUSERBASE=" HOST_PREFIX, "npm_config_prefix=" HOST_PREFIX,
                                        "NODE_PATH=" HOST_PREFIX "/lib/node_modules", NULL};
    struct image_config config = job->base.config;
    scoped_strv env = {0};
    strv_extend(&env, config.env.items);
    if (!job->base.rootfs)
        strv_extend(&env, host_prefix);
    else if (!strv_after(&env, "NODE_PATH="))
        strv_add(&env, "NODE_PATH=/usr/local/lib/node_modules:/usr/lib/node_modules"); /* so that require
                                                                                          finds -g packages */
    config.env = env;
    config.base = (char *)(job->base.rootfs ? job->base_id : HOST_IMAGE);
    config.setup = (char *)job->setup->command;
    unlinkat(dir, "image.json", 0);
    return image_config_write(dir, &config) < 0 ? store_write_failed(job->store, "image.json") : 0;
}

static struct strv build_chain(const struct job *job, const char *path, int verdict)
{
    const struct setup *setup = job->setup;
    bool on_host = !job->base.rootfs;
    struct strv chain = {0};
    strv_extend(&chain, (char *[]){"kern-verdict", "--timeout",
                                   (char *)(setup->timeout ? setup->timeout : "30m"), "--verdict-fd", NULL});
    strv_add_owned(&chain, xasprintf("%d", verdict));
    for (size_t i = 0; i < setup->egress.count; i++)
        strv_extend(&chain,
                    &(char *[]){"kern-egress", "--egress-allow", setup->egress.items[i], NULL}[i > 0]);
    strv_extend(&chain, (char *[]){"kern-cgroup",
                                   "--memory",
                                   "8G",
                                   "--pids-limit",
                                   "2048",
                                   "kern-ns",
                                   "--image",
                                   (char *)path,
                                   "--write-through",
                                   "--user",
                                   "0",
                                   "--network",
                                   setup->egress.count ? "none" : "host",
                                   "--workdir",
                                   on_host ? HOST_PREFIX "/" FILES_DIR : "/" FILES_DIR,
                                   "--env",
                                   on_host ? "PIP_USER=1" : "PIP_USER=0",
                                   "--env",
                                   "PIP_BREAK_SYSTEM_PACKAGES=1",
                                   "--env",
                                   "PIP_ROOT_USER_ACTION=ignore",
                                   "--env",
                                   "DEBIAN_FRONTEND=noninteractive",
                                   NULL});
    /* The host's network may need the host's proxy. kern-egress finds that by itself. */
    static char *const proxies[] = {"http_proxy", "https_proxy", "no_proxy",
                                    "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"};
    for (size_t i = 0; !setup->egress.count && i < COUNT(proxies); i++)
        strv_extend(&chain, (char *[]){"--env", proxies[i], NULL});
    /* Packages bring setuid files. The store is closed to others, and a box mounts it nosuid. */
    strv_extend(&chain, (char *[]){"kern-seccomp", "--allow-setid", "kern-exec", "--", "/bin/sh", "-c",
                                   (char *)setup->command, NULL});
    return chain;
}

/* Keeps the end of it. A terminal gets it as it comes. */
static void collect_output(int from, struct buf *tail)
{
    char chunk[4096];
    bool live = isatty(2);
    for (ssize_t got; (got = read(from, chunk, sizeof chunk)) > 0;) {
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

static int explain_failure(int verdict_fd, int code)
{
    scoped_json verdict = json_parse_file(AT_FDCWD, fd_link(verdict_fd).path, MIB);
    const char *type = json_get_text(json_get(verdict, "fault"), "type"),
               *message = json_get_text(json_get(verdict, "fault"), "message");
    scoped_buf refused = {0};
    json_each (host, json_get(verdict, "egress_denied"))
        buf_printf(&refused, "%s%s", refused.len ? ", " : "; --setup-egress refused ", host->text);
    if (str_is(type, "timeout"))
        return fail("--setup ran past its deadline, and nothing was stored; raise --setup-timeout");
    if (type)
        return fail("--setup ended in %s, and nothing was stored: %s", type, message);
    return fail("--setup exited with %d, and nothing was stored%s", code, refused.len ? refused.data : "");
}

static int run_command(const struct job *job, const char *path)
{
    int ends[2];
    scoped_fd verdict = memfd_create("verdict", MFD_CLOEXEC);
    if (verdict < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail("prepare the set-up: %m");
    scoped_fd output = ends[0];
    scoped_strv chain = build_chain(job, path, verdict);
    scoped_buf tail = {0};
    pid_t box = helper_box_start(&chain, ends[1], ends[1], verdict);
    close(ends[1]);
    if (box < 0)
        return -1;
    collect_output(output, &tail);
    int code = helper_box_wait(box);
    if (!code)
        return 0;
    buf_add(&tail, "\n", tail.len && tail.data[tail.len - 1] != '\n');
    write_all(2, tail.data, tail.len);
    return explain_failure(verdict, code);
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
    int result = image_dir_open(base, &job.base) < 0 || store_prepare(store) < 0
                     ? -1
                     : store_build(store, image_place(&key), fill_derived, &job);
    image_dir_close(&job.base);
    return result < 0 ? NULL : store_absolute(store, image_place(&key));
}
