#include "image/pull.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/state.h"
#include "base/units.h"
#include "image/catalog.h"
#include "image/libs.h"
#include "image/manifest.h"
#include "image/progress.h"
#include "image/unpack.h"
#include "spec/wording.h"

enum {
    WORKERS = 4
};

struct download {
    struct source *source;
    const struct store *store;
    const struct record *record;
    struct blob_writer *writers;
    atomic_size_t next;
    _Atomic(char *) error; /* the first */
    int finished;          /* an eventfd that each worker adds to */
};

int pull_options_from(struct pull_options *options, const struct settings *settings)
{
    *options = (struct pull_options){.policy = settings->pull, .quiet = settings->quiet};
    return settings->platform && platform_parse(settings->platform, &options->platform) < 0
               ? opt_blame(SETTING(platform), WORD(platform), settings->platform)
               : 0;
}

static struct platform asked_platform(const struct pull_options *options)
{
    return *options->platform.text ? options->platform : platform_native();
}

bool pull_is_complete(const struct store *store, const struct record *record)
{
    if (store_has_image(store, &record->config.digest))
        return true;
    for (size_t i = 0; i < record->layer_count; i++)
        if (!store_has_blob(store, &record->layers[i]))
            return false;
    return store_has_blob(store, &record->config);
}

/* A derived image has no record, and needs none but for its ID. */
static bool find_by_id(const struct store *store, const char *id, struct record *record)
{
    struct selection found;
    scoped_catalog catalog = {0};
    if (catalog_read(store, &catalog) < 0 || catalog_select(&catalog, id, &found) < 0 || !found.image)
        return false;
    const struct stored_name *name = catalog_next_name(&catalog, found.image, NULL);
    if (name)
        return store_read_record(store, name->place, record) == 0;
    if (!store_has_image(store, &found.image->id))
        return false;
    *record = (struct record){xstrdup(found.image->id.text), .digest = found.image->id, platform_native(),
                              .config.digest = found.image->id};
    return true;
}

bool pull_find(const struct store *store, const struct reference *reference,
               const struct pull_options *options, struct record *record)
{
    if (reference->kind == SOURCE_READY) {
        *record = (struct record){.name = xstrdup(reference->name), .ready = true};
        return true;
    }
    if (reference->id && find_by_id(store, reference->id, record))
        return true;
    struct platform platform = asked_platform(options);
    if (options->policy == PULL_ALWAYS ||
        store_read_record(store, name_place(reference->name, &platform), record) < 0)
        return false;
    bool must_match = reference->kind != SOURCE_REGISTRY && options->policy != PULL_NEVER;
    scoped_str stamp = must_match ? local_stamp(reference) : NULL;
    if ((!must_match || str_is(stamp, record->stamp)) && pull_is_complete(store, record))
        return true;
    record_free(record);
    return false;
}

static int fill(struct source *source, struct blob_writer *writer)
{
    return writer->done < writer->blob->size && source->blob(source, writer) < 0 ? -1
                                                                                 : blob_writer_commit(writer);
}

static int fetch(struct source *source, const struct store *store, const struct blob *blob,
                 struct blob_writer *writer)
{
    int result = blob_writer_open(writer, store, blob);
    if (result == 0)
        result = fill(source, writer);
    /* The damage may have been in the part that an earlier pull left. */
    if (result < 0 && writer->resumed && !writer->done)
        result = fill(source, writer);
    blob_writer_close(writer);
    if (result > 0)
        writer->done = blob->size;
    return result < 0 ? -1 : 0;
}

static void *work(void *argument)
{
    struct download *download = argument;
    for (size_t i; !download->error && (i = download->next++) < download->record->layer_count;) {
        if (fetch(download->source, download->store, &download->record->layers[i], &download->writers[i]) ==
            0)
            continue;
        char *error = xstrdup(last_error()), *none = NULL;
        if (!atomic_compare_exchange_strong(&download->error, &none, error))
            free(error);
        for (size_t other = 0; other < download->record->layer_count; other++)
            download->writers[other].cancelled = true;
    }
    eventfd_write(download->finished, 1);
    return NULL;
}

static int fetch_layers(struct source *source, const struct store *store, const struct record *record,
                        bool quiet)
{
    scoped_fd finished = eventfd(0, EFD_CLOEXEC);
    if (finished < 0)
        return fail("make an eventfd: %m");
    struct download download = {source, store, record, xcalloc(record->layer_count, sizeof *download.writers),
                                .finished = finished};
    struct progress progress = {record->name, download.writers, record->layers, record->layer_count,
                                .next_line = now() + SECOND};
    pthread_t workers[WORKERS];
    size_t started = 0;
    while (started < WORKERS && pthread_create(&workers[started], NULL, work, &download) == 0)
        started++;
    if (!started)
        work(&download);
    for (eventfd_t ended = 0, more = 0; ended < started; ended += more, more = 0) {
        if (!quiet)
            progress_show(&progress);
        if (wait_readable(finished, 100 * MS) > 0)
            eventfd_read(finished, &more);
    }
    progress_clear(&progress);
    while (started)
        pthread_join(workers[--started], NULL);
    free(download.writers);
    scoped_str error = download.error;
    return error ? fail("%s", error) : 0;
}

static int check_config(const struct store *store, const struct platform *asked, struct record *record)
{
    scoped_json config = unpack_read_config(store, record);
    if (!config)
        return -1;
    record->platform = platform_from_json(config);
    /* A configuration often leaves out the variant that its index gives. */
    if (!json_get_text(config, "architecture") || platform_match(asked, &record->platform) ||
        platform_match(&record->platform, asked))
        return 0;
    if (!str_after(record->platform.text, "linux/"))
        return fail("it is built for %s; kern runs only Linux images", record->platform.text);
    return fail("it is built for %s, not %s; --platform %s takes it all the same", record->platform.text,
                asked->text, record->platform.text);
}

static int fetch_image(struct source *source, struct store *store, const struct reference *reference,
                       const struct pull_options *options, struct record *record)
{
    struct platform platform = asked_platform(options);
    struct digest pinned;
    bool is_pinned = reference->kind == SOURCE_REGISTRY && digest_parse(reference->version, &pinned) == 0;
    if (manifest_resolve(source, is_pinned ? &pinned : NULL, &platform, record) < 0)
        return -1;
    int64_t total = 0;
    for (size_t i = 0; i < record->layer_count; i++)
        if (__builtin_add_overflow(total, record->layers[i].size, &total) || total > UNPACK_SIZE_CEILING)
            return fail("its layers are larger than the limit of %s", size_label(UNPACK_SIZE_CEILING).text);
    if (store_prepare(store) < 0 || fetch(source, store, &record->config, &(struct blob_writer){0}) < 0 ||
        check_config(store, &platform, record) < 0)
        return -1;
    bool unpacked = store_has_image(store, &record->config.digest);
    if (!unpacked && fetch_layers(source, store, record, options->quiet) < 0)
        return -1;
    scoped_str line = record_json(record);
    if (store_put(store, name_place(record->name, &platform), line, strlen(line)) < 0)
        return -1;
    if (!options->quiet && !unpacked)
        say("pulled %s: %zu layer%s, %s", record->name, record->layer_count,
            record->layer_count == 1 ? "" : "s", size_label(total).text);
    return 0;
}

static int check_root(const struct reference *reference)
{
    scoped_fd root = open(reference->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return root < 0 ? fail("pull %s: %s%m; rootfs: takes a directory", reference->name,
                           errno == ENOENT ? "not found: " : "")
                    : 0;
}

static int fetch_from(struct source *source, struct store *store, const struct reference *reference,
                      const struct pull_options *options, struct record *record)
{
    record->name = xstrdup(reference->name);
    int result = source ? fetch_image(source, store, reference, options, record) : -1;
    if (source)
        source->close(source);
    return result;
}

/* Docker's "registry-mirrors", which stand in for Docker Hub alone. */
static struct strv hub_mirrors(void)
{
    scoped_str home = state_home();
    const char *config = env_value("XDG_CONFIG_HOME");
    const char *const files[][2] = {
        {config ?: home, config ? "/docker" : "/.config/docker"}, {home, "/.docker"}, {"/etc", "/docker"}};
    struct strv urls = {0};
    for (size_t i = 0; !urls.count && i < COUNT(files); i++) {
        scoped_str path = files[i][0] ? xasprintf("%s%s/daemon.json", files[i][0], files[i][1]) : NULL;
        if (!path || access(path, R_OK) < 0)
            continue;
        scoped_json settings = json_parse_file(AT_FDCWD, path, MIB);
        if (!settings)
            say("warning: %s gives no registry-mirrors: %s", path, last_error());
        json_each (url, json_get(settings, "registry-mirrors"))
            strv_add(&urls, json_text(url) ?: "");
    }
    return urls;
}

static int fetch_from_mirror(const char *url, struct store *store, const struct reference *reference,
                             const struct pull_options *options, struct record *record)
{
    const char *start = strstr(url, "://") ? strstr(url, "://") + strlen("://") : url;
    scoped_str host = xstrndup(start, strcspn(start, "/"));
    scoped_str clean = path_clean(start + strlen(host));
    scoped_str prefix = xasprintf("%s%s", *clean ? "/" : "", clean);
    struct reference mirrored = *reference;
    mirrored.registry = strrchr(host, '@') ? strrchr(host, '@') + 1 : host;
    if (fetch_from(registry_open(&mirrored, prefix), store, reference, options, record) == 0)
        return 0;
    record_free(record);
    if (!options->quiet)
        say("the mirror %s did not give %s: %s", mirrored.registry, reference->name, last_error());
    return -1;
}

int pull_image(struct store *store, const struct reference *reference, const struct pull_options *options,
               struct record *record)
{
    *record = (struct record){0};
    if (pull_find(store, reference, options, record))
        return record->ready && reference->path ? check_root(reference) : 0;
    if (options->policy == PULL_NEVER)
        return fail_about(KEY(pull), "image %s is not in the store, and --pull is never; pull it first",
                          reference->name);
    if (reference->id && (strlen(reference->id) == DIGEST_HEX || strstr(reference->name, "/" DIGEST_PREFIX)))
        return fail("no image %s in the store; kern image ls shows what there is", reference->id);
    struct platform platform = asked_platform(options);
    scoped_strv mirrors = str_is(reference->registry, "docker.io") ? hub_mirrors() : (struct strv){0};
    if (load_crypto() < 0)
        return fail("pull %s: %s", reference->name, last_error());
    for (size_t i = 0; i < mirrors.count; i++)
        if (fetch_from_mirror(mirrors.items[i], store, reference, options, record) == 0)
            return 0;
    bool remote = reference->kind == SOURCE_REGISTRY;
    /* First, so that a source which is replaced meanwhile is read again next time. */
    record->stamp = remote ? NULL : local_stamp(reference);
    struct source *source = remote ? registry_open(reference, "") : local_open(reference, &platform, store);
    return fetch_from(source, store, reference, options, record) < 0
               ? fail("pull %s: %s", reference->name, last_error())
               : 0;
}
