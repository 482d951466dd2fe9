/* The input is kern run's command line, with a word on each line. */
#include "fuzz.h"
#include "image/platform.h"
#include "net/allowlist.h"
#include "spec/isolation.h"
#include "spec/plan.h"

static const struct stage {
    const char *name;
    unsigned tag;
} stages[] = {{"kern-verdict", OF_VERDICT}, {"kern-egress", OF_EGRESS},     {"kern-cgroup", OF_CGROUP},
              {"kern-ns", OF_NS},           {"kern-landlock", OF_LANDLOCK}, {"kern-seccomp", OF_SECCOMP},
              {"kern-exec", OF_EXEC}};

static char **read_options(char **words, unsigned tags, struct settings *into)
{
    const struct opt_group groups[] = {{NULL, options_that_read_files, 0}, {NULL, setting_rows, tags}, {0}};
    return opt_read(&(struct applet){.name = "kern-fuzz", .groups = groups}, words, into, &into->given);
}

/* Each stage takes its own options, and must then find the next stage. Returns the program. */
static char **read_chain(char **words, struct settings *into)
{
    for (const struct stage *stage = stages; stage < stages + COUNT(stages); stage++) {
        if (stage->tag & (OF_EGRESS | OF_BOX) && !str_is(*words, stage->name))
            continue;
        if (stage->tag & OF_BOX)
            into->isolation = stage->tag == OF_LANDLOCK ? BY_LANDLOCK : BY_NAMESPACES;
        REQUIRE(str_is(*words, stage->name) && (words = read_options(words + 1, stage->tag, into)));
    }
    REQUIRE(into->isolation && isolation_settle(into) == 0);
    return words;
}

static bool same_bytes(const void *a, const void *b, size_t size)
{
    return memcmp(a, b, size) == 0;
}

static bool same_texts(const char *const *a, const char *const *b, size_t size)
{
    (void)size;
    return same_text(*a, *b);
}

static bool same_lists(const struct strv *a, const struct strv *b, size_t size)
{
    (void)size;
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++)
        same = str_is(a->items[i], b->items[i]);
    return same;
}

static bool same_variables(const struct env_options *a, const struct env_options *b, size_t size)
{
    return same_lists(&a->from_flags, &b->from_flags, size);
}

static bool same_volumes(const struct volumes *a, const struct volumes *b, size_t size)
{
    (void)size;
    bool same = a->count == b->count;
    for (size_t i = 0; same && i < a->count; i++) {
        const struct volume *one = &a->items[i], *other = &b->items[i];
        same = same_text(one->source, other->source) && str_is(one->target, other->target) &&
               one->read_only == other->read_only && one->size == other->size &&
               one->no_symlinks == other->no_symlinks && one->writable_git == other->writable_git;
    }
    return same;
}

/* kern run deals with the image itself. Every other setting must reach a stage. */
static void require_same(const struct settings *run, const struct settings *chain)
{
    /* clang-format off */
#define SAME(type, field, ...) \
    REQUIRE(SETTING(field)->tags & (OF_PULL | OF_SETUP) || \
            _Generic(run->field, const char *: same_texts, struct strv: same_lists, \
                     struct env_options: same_variables, struct volumes: same_volumes, \
                     default: same_bytes)(&run->field, &chain->field, sizeof(type)));
    /* clang-format on */
#define NO_FIELD(...)
    SETTING_ROWS(SAME, NO_FIELD)
}

static void require_hosts_allowed(const struct strv *hosts)
{
    struct allowlist allowed = {0};
    for (size_t i = 0; i < hosts->count; i++)
        REQUIRE(allowlist_add(&allowed, hosts->items[i]) == 0);
    for (size_t i = 0; i < allowed.count; i++) {
        struct endpoint wanted = allowed.entries[i];
        wanted.port = wanted.port ? wanted.port : 443;
        REQUIRE(allowlist_has_host(&allowed, &wanted));
    }
    allowlist_free(&allowed);
}

static void require_stable_platform(const char *text)
{
    struct platform platform = {""}, again = {""};
    if (text && SUCCEEDS(platform_parse(text, &platform)))
        REQUIRE(platform_parse(platform.text, &again) == 0 && str_is(again.text, platform.text));
}

void fuzz_one(const char *text, size_t len)
{
    (void)len;
    scoped_str copy = xstrdup(text);
    scoped_strv words = {0};
    for (char *rest = copy; rest;)
        strv_add(&words, strsep(&rest, "\n"));
    scoped_settings run = {0}, staged = {0};
    char **program;
    if (!SUCCEEDS((program = read_options(words.items, IN_RUN, &run)) ? isolation_settle(&run) : -1) ||
        !SUCCEEDS(settings_check(&run)))
        return;
    require_sound_settings(&run);
    require_hosts_allowed(&run.egress);
    require_stable_platform(run.platform);

    if (run.name) /* kern run refuses to print a chain then */
        return;
    scoped_strv chain = plan_chain(&run, NULL, program);
    char **staged_program = read_chain(chain.items, &staged);
    require_same(&run, &staged);
    do
        REQUIRE(same_text(*program, *staged_program++));
    while (*program++);
}
