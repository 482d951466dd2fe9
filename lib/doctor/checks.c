#include "doctor/checks.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/fd.h"
#include "base/host_policy.h"
#include "base/landlock.h"
#include "base/path.h"
#include "base/state.h"
#include "doctor/cgroup_remedy.h"
#include "doctor/trial.h"

static const char *chosen_isolation;

static struct trial trial_with(char *act, const struct opt *setting, const char *value)
{
    struct settings settings = {.isolation = chosen_isolation};
    settings_give(&settings, setting, value);
    return trial_run(act, &settings);
}

void finding_set(struct finding *finding, enum health health, const char *format, ...)
{
    char detail[ERROR_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(detail, sizeof detail, format, args);
    va_end(args);
    finding->health = health;
    free(finding->detail);
    finding->detail = xstrdup(detail);
}

void finding_from_error(struct finding *finding, const char *line)
{
    const char *split = strstr(line, "; ");
    finding_set(finding, HEALTH_FAILED, "%.*s", (int)(split ? (size_t)(split - line) : strlen(line)), line);
    finding->remedy = split ? xstrdup(split + 2) : NULL;
}

static bool went_through(const struct trial *trial)
{
    return !trial->fault && trial->exit_code == 0;
}

static void blame_trial(struct finding *finding, const struct trial *trial)
{
    if (trial->fault)
        finding_from_error(finding, trial->message);
    else
        finding_set(finding, HEALTH_FAILED, "it did not hold in a trial box");
}

static void check_kernel(struct finding *finding)
{
    struct utsname host;
    if (host_check_kernel() < 0)
        finding_from_error(finding, last_error());
    else if (uname(&host) == 0)
        finding_set(finding, HEALTH_OK, "Linux %s on %s", host.release, host.machine);
}

static void check_namespaces(struct finding *finding)
{
    scoped_trial trial = trial_run("idle", &(struct settings){0});
    if (!went_through(&trial))
        blame_trial(finding, &trial);
    else
        finding_set(finding, HEALTH_OK, "a box has its own users, mounts, PIDs, network, IPC and host name");
}

static void check_landlock(struct finding *finding)
{
    scoped_trial trial = trial_run("idle", &(struct settings){.isolation = BY_LANDLOCK});
    if (went_through(&trial)) {
        finding_set(finding, HEALTH_OK,
                    "a weaker box, which needs no namespace, starts with --isolation landlock (ABI %d)",
                    landlock_abi());
        return;
    }
    blame_trial(finding, &trial);
    if (!str_is(chosen_isolation, BY_LANDLOCK))
        finding->health = HEALTH_UNTRIED;
}

/* The caps that every run has: a bad $KERN_CGROUP stops them all. */
static void check_start(struct finding *finding)
{
    struct settings settings = {.isolation = chosen_isolation};
    settings_give(&settings, SETTING(memory), SETTING(memory)->usual);
    settings_give(&settings, SETTING(pids), SETTING(pids)->usual);
    scoped_trial trial = trial_run("idle", &settings);
    if (!went_through(&trial))
        blame_trial(finding, &trial);
    else
        finding_set(finding, HEALTH_OK, "a box starts under the default caps");
}

static void take_mechanism(struct finding *finding, const struct trial *trial)
{
    const char *holder = json_get_text(json_get(trial->verdict, "limits"), finding->name);
    finding->mechanism = xstrdup(holder ? holder : "none");
}

/* `outcome` is what the trial showed, or NULL if the cap did not hold. */
static void judge_cap(struct finding *finding, const struct trial *trial, const char *outcome,
                      const char *drawback)
{
    take_mechanism(finding, trial);
    if (!outcome) {
        blame_trial(finding, trial);
    } else if (str_after(finding->mechanism, "cgroup")) {
        finding_set(finding, HEALTH_OK, "%s", outcome);
    } else {
        finding_set(finding, HEALTH_WEAK, "%s, but %s", outcome, drawback);
        finding->remedy = cgroup_remedy();
    }
}

static void check_memory(struct finding *finding)
{
    scoped_trial trial = trial_with("memory", SETTING(memory), TRIAL_MEMORY);
    judge_cap(finding, &trial, str_is(trial.fault, "oom") ? "a box over its cap was ended" : NULL,
              "by sampling, so it can overshoot");
}

static void check_pids(struct finding *finding)
{
    scoped_trial trial = trial_with("pids", SETTING(pids), TRIAL_PIDS);
    if (went_through(&trial))
        judge_cap(finding, &trial, "a fork over the cap was refused", "--require-limits needs a cgroup");
    else
        judge_cap(finding, &trial, str_is(trial.fault, "killed") ? "a box over its cap was ended" : NULL,
                  "by sampling, so it can overshoot");
}

/* To measure a share of the CPU takes seconds and an idle host, so this one is only set. */
static void check_cpu(struct finding *finding)
{
    scoped_trial trial = trial_with("idle", SETTING(cpus), "1");
    judge_cap(finding, &trial, went_through(&trial) ? "a box started under a cap" : NULL,
              "it is held by pausing the box, which is coarse");
}

static void try_disk(struct finding *finding, char *scratch)
{
    scoped_str volume = xasprintf("%s:%s", scratch, scratch);
    struct settings settings = {.isolation = chosen_isolation};
    settings_give(&settings, SETTING(disk), TRIAL_DISK);
    settings_give(&settings, SETTING(volumes), volume);
    settings_give(&settings, SETTING(workdir), scratch);
    scoped_trial trial = trial_run("disk", &settings);
    take_mechanism(finding, &trial);
    if (!str_is(trial.fault, "disk_full"))
        blame_trial(finding, &trial);
    else
        finding_set(finding, HEALTH_OK, "a box whose volume grew past the cap was ended");
}

static void try_overlay(struct finding *finding, char *scratch)
{
    struct settings settings = {.isolation = chosen_isolation};
    settings_give(&settings, SETTING(root_dir), scratch);
    settings_give(&settings, SETTING(writable), NULL);
    scoped_trial trial = trial_run("overlay", &settings);
    if (went_through(&trial)) {
        finding_set(finding, HEALTH_OK, "a box wrote to a throw-away root");
        return;
    }
    blame_trial(finding, &trial);
    if (!finding->remedy)
        finding->remedy = xstrdup("load the kernel's module with: sudo modprobe overlay");
}

/* A signal waits until the directory is gone. */
static void with_scratch(struct finding *finding, void (*try)(struct finding *, char *))
{
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    const char *place = env_value("TMPDIR") ? env_value("TMPDIR") : "/tmp";
    scoped_str whole = path_absolute(place);
    scoped_str scratch = xasprintf("%s/kern-doctor.XXXXXX", whole ?: place);
    if (mkdtemp(scratch)) {
        try(finding, scratch);
        remove_tree(AT_FDCWD, scratch);
    } else {
        finding_set(finding, HEALTH_UNTRIED, "make a directory in %s: %m", place);
        finding->remedy = xstrdup("set TMPDIR to a directory that you can write");
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
}

static void check_disk(struct finding *finding)
{
    with_scratch(finding, try_disk);
}

static void check_overlay(struct finding *finding)
{
    if (str_is(chosen_isolation, BY_LANDLOCK))
        finding_set(finding, HEALTH_UNTRIED, "a box under Landlock has no root of its own");
    else
        with_scratch(finding, try_overlay);
}

static void check_seccomp(struct finding *finding)
{
    scoped_trial trial = trial_run("seccomp", &(struct settings){.isolation = chosen_isolation});
    if (str_is(trial.fault, "escape_blocked")) {
        finding_set(finding, HEALTH_OK, "a forbidden syscall ended its box");
    } else if (went_through(&trial)) {
        finding_set(finding, HEALTH_WEAK, "a forbidden syscall was refused, but does not end its box");
        finding->remedy = xstrdup("run kern outside the sandbox that already has a seccomp listener");
    } else {
        blame_trial(finding, &trial);
    }
}

struct findings checks_run(const char *image, const char *isolation)
{
    const bool by_landlock = str_is(chosen_isolation = isolation, BY_LANDLOCK);
    const struct {
        const char *name;
        void (*check)(struct finding *);
        enum {
            VITAL,
            IN_A_BOX,
            ON_THE_HOST
        } kind;
    } checks[] = {
        {"kernel", check_kernel, VITAL},
        {"namespaces", check_namespaces, by_landlock ? ON_THE_HOST : VITAL},
        {"landlock", check_landlock, by_landlock ? VITAL : ON_THE_HOST},
        {"start", check_start, VITAL},
        {"memory", check_memory, IN_A_BOX},
        {"pids", check_pids, IN_A_BOX},
        {"cpu", check_cpu, IN_A_BOX},
        {"disk", check_disk, IN_A_BOX},
        {"seccomp", check_seccomp, IN_A_BOX},
        {"overlay", check_overlay, IN_A_BOX},
        {"store", check_store, ON_THE_HOST},
        {"libraries", check_libraries, ON_THE_HOST},
    };
    struct findings findings = {.can_start = true};
    for (size_t i = 0; i < COUNT(checks); i++) {
        struct finding *finding = array_push(findings.items, findings.count);
        finding->name = checks[i].name;
        finding_set(finding, HEALTH_UNTRIED, "no box can start");
        if (findings.can_start || checks[i].kind == ON_THE_HOST)
            checks[i].check(finding);
        if (checks[i].kind == VITAL && finding->health != HEALTH_OK)
            findings.can_start = false;
    }
    struct finding *forking = array_push(findings.items, findings.count);
    forking->name = "forking";
    finding_set(forking, HEALTH_UNTRIED, "no box can start");
    if (findings.can_start)
        check_forking(forking, image, isolation);
    return findings;
}

void findings_free(struct findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        free(findings->items[i].mechanism);
        free(findings->items[i].detail);
        free(findings->items[i].remedy);
    }
    free(findings->items);
}
