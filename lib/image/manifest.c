#include "image/manifest.h"

enum {
    NESTING_MAX = 4
};

const struct json *manifest_choose(const struct json *entries, const struct platform *platform)
{
    const struct json *best = NULL;
    int best_score = 0;
    scoped_buf offered = {0};
    json_each (entry, entries) {
        const struct json *stated = json_get(entry, "platform");
        struct platform own = platform_from_json(stated);
        /* An entry that names no platform is the last resort; its configuration is checked later. */
        int score = stated ? 2 * platform_match(platform, &own) : 1;
        if (score > best_score) {
            best = entry;
            best_score = score;
        }
        if (!str_after(own.text, "unknown/")) /* an attestation */
            buf_printf(&offered, "%s%s", offered.len ? ", " : "", own.text);
    }
    return best ? best
                : fail_null("it has no image for %s, only %s; --platform picks another", platform->text,
                            offered.len ? offered.data : "none at all");
}

static int read_manifest(const struct json *manifest, struct record *record)
{
    static const char *const runnable[] = {"application/vnd.oci.image.config.v1+json",
                                           "application/vnd.docker.container.image.v1+json",
                                           "application/octet-stream", NULL};
    const char *type = json_get_text(json_get(manifest, "config"), "mediaType");
    if (json_get_count(manifest, "schemaVersion") == 1)
        return fail("its manifest has Docker's schema 1, which is obsolete; push the image again with a "
                    "current tool");
    if (type && !str_in(type, runnable))
        return fail("it is not a container image, but %s", type);
    return record_read_blobs(manifest, record) < 0 ? fail("its manifest is not usable: %s", last_error()) : 0;
}

int manifest_resolve(struct source *source, const struct digest *pinned, const struct platform *platform,
                     struct record *record)
{
    struct blob next;
    for (int depth = 0; depth < NESTING_MAX; depth++) {
        scoped_buf text = {0};
        if (source->manifest(source, pinned, &text) < 0)
            return -1;
        struct digest actual = digest_of(text.data, text.len);
        if (pinned && !digest_equal(pinned, &actual))
            return fail("manifest %s is corrupt: what arrived does not match its digest", pinned->text);
        if (!depth)
            record->digest = actual;
        scoped_json root = json_parse(text.data, text.len);
        if (!root)
            return fail("its manifest is %s", last_error());
        const struct json *entries = json_get(root, "manifests");
        if (!entries)
            return read_manifest(root, record);
        const struct json *entry = manifest_choose(entries, platform);
        if (!entry || blob_from_json(entry, &next) < 0)
            return -1;
        pinned = &next.digest;
    }
    return fail("its indexes are nested more than %d deep", NESTING_MAX);
}
