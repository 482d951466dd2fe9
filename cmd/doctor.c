#include <stdio.h>
#include <unistd.h>

#include "applets.h"
#include "base/chain.h"
#include "doctor/checks.h"
#include "doctor/trial.h"
#include "spec/isolation.h"

struct doctor_options {
    struct settings settings;
    bool as_json;
    const char *image, *trial;
};

static const struct opt options[] = {
    OPT(struct doctor_options, as_json, "json", 0, NULL, opt_flag, "print one line of JSON"),
    OPT(struct doctor_options, image, "image", 0, "IMAGE", opt_text,
        "try forked calls on this stored image (host)"),
    OPT(struct doctor_options, trial, "trial", 0, "NAME", opt_text,
        "be the program of one of doctor's own boxes"),
    {0},
};

static const char *const health_names[] = {"ok", "weak", "failed", "untried"};

static void print_text(const struct findings *findings)
{
    const char *last_remedy = NULL;
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        printf("%-8s%-12s", health_names[finding->health], finding->name);
        if (finding->mechanism)
            printf("%s: ", finding->mechanism);
        puts(finding->detail);
        if (finding->remedy)
            printf("%20s%s\n", "-> ", str_is(finding->remedy, last_remedy) ? "as above" : finding->remedy);
        last_remedy = finding->remedy;
    }
}

static void print_json(const struct findings *findings)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_int(out, "version", 1);
    json_put_bool(out, "can_start", findings->can_start);
    json_open_object(out, "checks");
    for (size_t i = 0; i < findings->count; i++) {
        const struct finding *finding = &findings->items[i];
        json_open_object(out, finding->name);
        json_put_text(out, "status", health_names[finding->health]);
        json_put_text(out, "mechanism", finding->mechanism);
        json_put_text(out, "detail", finding->detail);
        json_put_text(out, "remedy", finding->remedy);
        json_close_object(out);
    }
    json_close_object(out);
    json_close_object(out);
    scoped_str line = json_end(out);
    fputs(line, stdout);
}

static int doctor_main(char **args)
{
    struct doctor_options given = {0};
    char **operands = opt_parse(&doctor_applet, args, &given, NULL);
    if (*operands)
        usage_error("unexpected argument %s; doctor takes none", *operands);
    if (given.trial && !chain_in_box())
        usage_error("--trial runs only in a box; leave it out");
    if (given.trial)
        return trial_act(given.trial);
    if (isolation_settle(&given.settings) < 0)
        usage_fail();
    struct findings findings = checks_run(given.image ?: "host", given.settings.isolation);
    (given.as_json ? print_json : print_text)(&findings);
    findings_free(&findings);
    return fflush(stdout) != 0 ? fail("write to stdout: %m") : !findings.can_start;
}

const struct applet doctor_applet = {
    .name = "kern-doctor",
    .operands = "",
    .summary = "Start real boxes, and say what this host can enforce.",
    .groups = (const struct opt_group[]){{"Options", options, 0}, {NULL, setting_rows, IN_DOCTOR}, {0}},
    .main = doctor_main,
};
