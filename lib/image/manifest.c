#include "image/manifest.h"

enum {
    NESTING_MAX = 3
};

int manifest_fit(const struct json *entry, const struct platform *platform)
{
    const struct json *stated = json_get(entry, "platform");
    struct platform own = platform_from_json(stated);
    /* An entry that names no platform is the last resort; its configuration is checked later. */
    return stated ? 2 * platform_match(platform, &own) : 1;
}

const struct json *manifest_choose(const struct json *entries, const struct platform *platform)
{
    const struct json *best = NULL;
    int best_score = 0;
    scoped_buf offered = {0};
    json_each (entry, entries) {
        struct platform own = platform_from_json(json_get(entry, "platform"));
        int score = manifest_fit(entry, platform);
        if (score > best_score) {
            best = entry;
            best_score = score;
        }
        if (!str_after(own.text, "unknown/")) /* an attestation */
            buf_printf(&offered, "%s%s", offered.len ? ", " : "", own.text);
    }
    if (!best && !offered.len)
        return fail_null("its index lists no image");
    return best ? best
                : fail_null("it has no image for %s, only %s; --platform picks another", platform->text,
                            offered.data);
}

static int read_manifest(const struct json *manifest, struct record *record)
{
    static const char *const runnable[] = {"application/vnd.oci.image.config.v1+json",
                                           "application/vnd.docker.container.image.v1+json",
                                           "application/octet-stream", NULL};
    const char *type = json_get_text(json_get(manifest, "config"), "mediaType");
    if (type && !str_in(type, runnable))
        return fail("it is not a container image, but %s", type);
    return record_read_blobs(manifest, record) < 0 ? fail("its manifest is not usable: %s", last_error()) : 0;
}

int manifest_resolve(struct source *source, const struct digest *pinned, const struct platform *platform,
                     struct record *record)
{
    struct blob next = {.digest = pinned ? *pinned : (struct digest){""}};
    for (int depth = 0; depth <= NESTING_MAX; depth++) {
        scoped_buf text = {0};
        if (source->manifest(source, &next.digest, &text) < 0)
            return -1;
        scoped_json root = json_parse(text.data, text.len);
        /* First, because the digest of such a manifest leaves out its signatures. */
        if (json_get_count(root, "schemaVersion") == 1)
            return fail("its manifest has Docker's schema 1, which is obsolete; push the image again with a "
                        "current tool");
        struct digest actual = digest_of(text.data, text.len);
        if (*next.digest.text && !digest_equal(&next.digest, &actual))
            return fail("manifest %s is corrupt: what arrived does not match its digest", next.digest.text);
        if (!root)
            return fail("its manifest is %s", last_error());
        if (!depth)
            record->digest = actual;
        const struct json *entries = json_get(root, "manifests");
        if (!entries)
            return read_manifest(root, record);
        const struct json *entry = manifest_choose(entries, platform);
        if (!entry || blob_from_json(entry, &next) < 0)
            return -1;
    }
    return fail("its indexes are nested more than %d deep", NESTING_MAX);
}
