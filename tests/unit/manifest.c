#include "image/manifest.h"
#include "check.h"

#define ENTRY(id, platform) "{\"id\":\"" id "\",\"platform\":{" platform "}}"
#define LINUX(machine) "\"os\":\"linux\",\"architecture\":\"" machine "\""
#define VARIANT(machine, variant) LINUX(machine) ",\"variant\":\"" variant "\""

static void check_choice(const char *entries, const char *asked, const char *id)
{
    struct platform platform;
    scoped_json list = json_parse(entries, strlen(entries));
    CHECK(list && platform_parse(asked, &platform) == 0);
    CHECK_TEXT(json_get_text(manifest_choose(list, &platform), "id"), id);
}

TEST(an_index_gives_the_entry_that_fits_best)
{
    /* clang-format off */
    const char *entries = "["
        ENTRY("attestation", "\"os\":\"unknown\",\"architecture\":\"unknown\"") ","
        ENTRY("windows", "\"os\":\"windows\",\"architecture\":\"amd64\"") ","
        ENTRY("v3", VARIANT("amd64", "v3")) ","
        ENTRY("amd64", LINUX("amd64")) ","
        ENTRY("arm64", VARIANT("arm64", "v8")) ","
        ENTRY("v6", VARIANT("arm", "v6")) ","
        ENTRY("v7", VARIANT("arm", "v7")) "]";
    /* clang-format on */
    static const char *const cases[][2] = {
        {"linux/amd64", "amd64"},    {"x86_64", "amd64"}, {"linux/amd64/v3", "v3"}, {"aarch64", "arm64"},
        {"linux/arm64/v8", "arm64"}, {"linux/arm", "v6"}, {"armv7l", "v7"},         {"linux/arm/v5", NULL}};
    for (size_t i = 0; i < COUNT(cases); i++)
        check_choice(entries, cases[i][0], cases[i][1]);
    CHECK(
        strstr(last_error(), "only windows/amd64, linux/amd64/v3, linux/amd64, linux/arm64, linux/arm/v6,"));
}

TEST(an_entry_with_no_platform_is_the_last_resort)
{
    const char *entries = "[{\"id\":\"any\"}," ENTRY("arm64", LINUX("arm64")) "]";
    check_choice(entries, "arm64", "arm64");
    check_choice(entries, "amd64", "any");
    check_choice("[]", "amd64", NULL);
    CHECK(strstr(last_error(), "lists no image"));
}

TEST(malformed_platforms_are_refused)
{
    static const char *const cases[] = {
        "", "linux", "linux/", "/amd64", "darwin/arm64", "linux/arm/v7/x", "linux/amd64,linux/arm64"};
    struct platform platform;
    for (size_t i = 0; i < COUNT(cases); i++)
        CHECK_FAILS(platform_parse(cases[i], &platform), "expected linux/ARCH");
}

#define DIGEST "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define BLOB(size) "{\"digest\":\"" DIGEST "\",\"size\":" size "}"

/* Has any number of documents, and finds them by digest; the last is the one that the reference names. */
struct shelf {
    struct source source;
    struct strv documents;
};

static int from_shelf(struct source *source, struct digest *digest, struct buf *into)
{
    const struct strv *documents = &((struct shelf *)source)->documents;
    for (size_t i = documents->count; i--;) {
        struct digest own = digest_of(documents->items[i], strlen(documents->items[i]));
        if (!*digest->text || digest_equal(digest, &own)) {
            buf_printf(into, "%s", documents->items[i]);
            return 0;
        }
    }
    return fail("not on the shelf");
}

static int resolve(const char *manifest, int indexes_above)
{
    struct shelf shelf = {.source.manifest = from_shelf};
    strv_add(&shelf.documents, manifest);
    for (int i = 0; i < indexes_above; i++) {
        const char *below = shelf.documents.items[i];
        strv_add_owned(&shelf.documents, xasprintf("{\"manifests\":[{\"digest\":\"%s\",\"size\":%zu}]}",
                                                   digest_of(below, strlen(below)).text, strlen(below)));
    }
    scoped_record record = {0};
    struct platform platform = platform_native();
    int result = manifest_resolve(&shelf.source, NULL, &platform, &record);
    strv_free(&shelf.documents);
    return result;
}

TEST(indexes_nest_only_so_deep)
{
    const char *manifest = "{\"config\":" BLOB("2") ",\"layers\":[" BLOB("0") "]}";
    CHECK(resolve(manifest, 3) == 0);
    CHECK_FAILS(resolve(manifest, 4), "nested more than 3 deep");
}

TEST(malformed_manifests_are_refused)
{
    CHECK_FAILS(resolve("", 0), "not valid JSON");
    CHECK_FAILS(resolve("[]", 0), "not usable");
    CHECK_FAILS(resolve("{\"config\":" BLOB("-1") "}", 0), "no valid size");
    CHECK_FAILS(resolve("{\"config\":" BLOB("\"2\"") "}", 0), "no valid size");
    CHECK_FAILS(resolve("{\"config\":" BLOB("2") ",\"layers\":[{\"digest\":\"sha256:../x\",\"size\":1}]}", 0),
                "a digest is");
    CHECK_FAILS(resolve("{\"manifests\":[{\"digest\":\"" DIGEST "\\u0000\",\"size\":1}]}", 0), "a digest is");
}
