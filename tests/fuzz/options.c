/* The input is a command line, with a word on each line. */
#include <setjmp.h>

#include "base/path.h"
#include "fuzz.h"
#include "image/platform.h"
#include "net/allowlist.h"
#include "spec/volume.h"

struct parsed {
    struct volumes volumes;
    struct allowlist allowed;
    struct platform platform;
    const char *workdir;
    bool tty;
    struct strv given;
    char **operands;
};

static jmp_buf refused;

/* Linked in the place of status_exit. */
_Noreturn void __wrap_status_exit(enum report_kind kind, int code)
{
    REQUIRE(kind == REPORT_FAILED && code == 2 && *last_error());
    longjmp(refused, 1);
}

static bool parse(char **words, struct parsed *into)
{
    const struct opt options[] = {{"volume", 'v', "", opt_volume, &into->volumes, ""},
                                  {"mount", 0, "", opt_mount, &into->volumes, ""},
                                  {"tmpfs", 0, "", opt_tmpfs, &into->volumes, ""},
                                  {"egress-allow", 0, "", opt_allow, &into->allowed, ""},
                                  {"platform", 0, "", opt_platform, &into->platform, ""},
                                  {"workdir", 'w', "", opt_text, &into->workdir, ""},
                                  {"tty", 't', NULL, opt_flag, &into->tty, ""},
                                  {"help", 'h', NULL, NULL, NULL, "it would exit"},
                                  {0}};
    const struct opt_group groups[] = {{NULL, options, &into->given}, {0}};
    if (setjmp(refused))
        return false;
    into->operands = opt_parse(&(struct applet){.name = "kern-fuzz", .groups = groups}, words);
    return true;
}

static void parsed_free(struct parsed *parsed)
{
    for (size_t i = 0; i < parsed->volumes.count; i++) {
        free(parsed->volumes.items[i].source);
        free(parsed->volumes.items[i].target);
    }
    free(parsed->volumes.items);
    allowlist_free(&parsed->allowed);
    strv_free(&parsed->given);
}

void fuzz_one(const char *text, size_t len)
{
    (void)len;
    scoped_str copy = xstrdup(text);
    scoped_strv words = {0};
    for (char *rest = copy; rest;)
        strv_add(&words, strsep(&rest, "\n"));
    __attribute__((cleanup(parsed_free))) struct parsed run = {0}, stage = {0};
    if (!parse(words.items, &run) || !run.given.count)
        return;
    /* kern run hands its options on to the stages, which must read the same from them. */
    REQUIRE(parse(run.given.items, &stage) && !*stage.operands);
    REQUIRE(same_text(run.workdir, stage.workdir) && run.tty == stage.tty);
    REQUIRE(run.volumes.count == stage.volumes.count && run.allowed.count == stage.allowed.count);
    for (size_t i = 0; i < run.volumes.count; i++) {
        const struct volume *volume = &run.volumes.items[i];
        REQUIRE(matches(volume->target, "^(/[^/]+)+$") && !matches(volume->target, "/\\.\\.?(/|$)"));
        REQUIRE(!matches(volume->target, "^/(dev$|(proc|sys)(/|$))"));
        REQUIRE(volume->source ? *volume->source && !volume->size : volume->size >= 0);
    }
    for (size_t i = 0; i < run.allowed.count; i++) {
        struct endpoint wanted = run.allowed.entries[i];
        wanted.port = wanted.port ? wanted.port : 443;
        REQUIRE(allowlist_has_host(&stage.allowed, &wanted));
    }
    struct platform again = {""};
    REQUIRE(!*run.platform.text ||
            (opt_platform(run.platform.text, &again) == 0 && str_is(again.text, run.platform.text)));
}
