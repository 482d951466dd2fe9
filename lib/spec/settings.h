/* What a box or a sandbox is to be, as one value. Options, JSON and variables all fill in the same one. */
#pragma once

#include "base/json.h"
#include "spec/caps.h"
#include "spec/setting_rows.h"
#include "spec/variables.h"
#include "spec/volume.h"

enum {
    PREWARM_MAX = 64
};

enum pull_policy {
    PULL_MISSING,
    PULL_ALWAYS,
    PULL_NEVER
};

/* A row's tags: the applet that it belongs to, and the front ends that take it too. */
enum {
    OF_VERDICT = 1 << 0,
    OF_EGRESS = 1 << 1,
    OF_CGROUP = 1 << 2,
    OF_NS = 1 << 3,
    OF_SECCOMP = 1 << 4,
    OF_EXEC = 1 << 5,
    OF_PULL = 1 << 6,
    OF_SETUP = 1 << 7,
    OF_CELL = 1 << 8,
    OF_LANDLOCK = 1 << 9,
    OF_BOX = OF_NS | OF_LANDLOCK,

    IN_RUN = 1 << 10,
    IN_CELL = 1 << 11,
    IN_MCP = 1 << 12,
    IN_ENTER = 1 << 13,
    IN_DOCTOR = 1 << 14,
    IN_SANDBOX = IN_CELL | IN_MCP,
    IN_ALL = IN_RUN | IN_SANDBOX,
};

#define WORKSPACE_IN_BOX "/workspace"
/* In a lasting box's scratch directory: what the code has changed in its home. */
#define SCRATCH_HOME "home"
#define SCRATCH_HOME_CHANGES "upper"

/* What lib/project has found out about --project, beside its volumes. Each may be NULL. */
struct project_facts {
    char *venv;
    char *programs;                 /* directories for the front of PATH, each followed by a colon */
    char *git_config, *git_ignored; /* the user's name and email, and the patterns that their git ignores */
    char *note;
    bool has_git_elsewhere; /* it is a worktree or submodule, whose git directory is read-only */
};

/* One that is not set is zero, which for a cap means none. */
struct settings {
    struct opt_uses given;
    struct project_facts of_project;
    /* The host's directory for what a sandbox's boxes write outside their volumes, if they last or are under
     * Landlock. */
    const char *scratch;
#define FIELD(type, field, ...) type field;
#define NO_FIELD(...)
    SETTING_ROWS(FIELD, NO_FIELD)
#undef FIELD
#undef NO_FIELD
};

enum {
#define ROW_NUMBER(type, field, ...) ROW_##field,
#define FLAG_NUMBER(name, ...) ROW_##name,
    SETTING_ROWS(ROW_NUMBER, FLAG_NUMBER) ROW_COUNT
#undef ROW_NUMBER
#undef FLAG_NUMBER
};

extern const struct opt setting_rows[ROW_COUNT + 1];
#define SETTING(field) (&setting_rows[ROW_##field])

/* Sets one as its flag would. `text` is NULL for one that takes no value, and must outlast the settings. */
int settings_give(struct settings *settings, const struct opt *setting, const char *text);
bool settings_has(const struct settings *settings, const struct opt *setting);
/* A row's own default, for an applet's `usual`. */
const char *setting_usual(const struct opt *setting);
/* Gives each setting that has not been given the default that it has in this applet. */
void settings_complete(struct settings *settings, const struct applet *applet);
/* Whether they agree with each other. */
int settings_check(const struct settings *settings);

#define BY_NAMESPACES "namespaces"
#define BY_LANDLOCK "landlock"
static inline bool settings_use_landlock(const struct settings *settings)
{
    return str_is(settings->isolation, BY_LANDLOCK);
}

struct caps settings_caps(const struct settings *settings);
static inline bool settings_have_network(const struct settings *settings)
{
    return settings->host_network || settings->egress.count;
}

/* Where a sandbox's boxes have its workspace. Under Landlock that is wherever it lies on the host, and this
 * gives the words for it. */
static inline const char *settings_workspace_in_box(const struct settings *settings)
{
    return settings->project ?: settings_use_landlock(settings) ? "the working directory" : WORKSPACE_IN_BOX;
}
