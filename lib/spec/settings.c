#include "spec/settings.h"

#include "base/clock.h"
#include "base/endpoint.h"
#include "base/units.h"
#include "spec/settings_json.h"
#include "spec/wording.h"

/* The kernel's limit. musl's HOST_NAME_MAX is larger. */
enum {
    HOSTNAME_ROOM = 64,
    NAME_LONGEST = 128
};

static int parse_cap(const char *text, int64_t *limit, int (*parse)(const char *, int64_t *), int64_t least,
                     const char *least_text)
{
    *limit = 0;
    if (str_is(text, "none"))
        return 0;
    if (parse(text, limit) < 0)
        return fail("%s, or none", last_error());
    return *limit < least ? fail("the least is %s; none lifts the cap", least_text) : 0;
}

static int parse_tasks(const char *text, int64_t *tasks)
{
    return parse_count(text, 4 << 20, tasks);
}

static int parse_cores(const char *text, int64_t *thousandths)
{
    if (parse_thousandths(text, thousandths) < 0)
        return -1;
    return *thousandths > 65536000 ? fail("the number is too large") : 0;
}

static int opt_memory(const char *text, void *dest)
{
    return parse_cap(text, dest, parse_size, 4 * MIB, "4M (a bare number is bytes)");
}

static int opt_disk(const char *text, void *dest)
{
    return parse_cap(text, dest, parse_size, 64 * KIB, "64K (a bare number is bytes)");
}

static int opt_tasks(const char *text, void *dest)
{
    return parse_cap(str_is(text, "-1") ? "none" : text, dest, parse_tasks, 1, "1"); /* -1 is Docker's word */
}

static int opt_cores(const char *text, void *dest)
{
    return parse_cap(text, dest, parse_cores, 10, "0.01");
}

static int opt_deadline(const char *text, void *dest)
{
    if (!str_is(text, "none") && parse_duration(text, dest) < 0)
        return -1;
    return str_is(text, "none") || !*(int64_t *)dest
               ? fail("the deadline cannot be turned off; give a long one, such as 24h")
               : 0;
}

static int opt_cpu_time(const char *text, void *dest)
{
    return parse_cap(text, dest, parse_duration, MS, "1ms");
}

static int opt_prewarm(const char *text, void *dest)
{
    return parse_count(text, PREWARM_MAX, dest);
}

static int opt_module(const char *text, void *dest)
{
    return text[strcspn(text, " ,;/\n-")] ? fail("expected one module's name, as in an import")
                                          : opt_list(text, dest);
}

static int opt_network(const char *text, void *dest)
{
    *(bool *)dest = str_is(text, "host");
    return str_is(text, "host") || str_is(text, "none")
               ? 0
               : fail("expected none or host; for some hosts only, use %s", WORD(egress));
}

static int opt_setup_network(const char *text, void *dest)
{
    *(bool *)dest = str_is(text, "host");
    return str_is(text, "host") || str_is(text, "proxy")
               ? 0
               : fail("expected proxy or host; for some hosts only, use %s", WORD(setup_egress));
}

static int opt_hostname(const char *text, void *dest)
{
    size_t len = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");
    return text[len] || len >= HOSTNAME_ROOM
               ? fail("expected up to %d letters, digits, '.' and '-'", HOSTNAME_ROOM - 1)
               : opt_text(text, dest);
}

/* It is also the name of a file, and a word on a command line. */
static int opt_name(const char *text, void *dest)
{
    size_t len = strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");
    return text[len] || len > NAME_LONGEST || strchr(".-", *text)
               ? fail("expected up to %d letters, digits, '_', '.' and '-', with neither of the last two "
                      "first",
                      NAME_LONGEST)
               : opt_text(text, dest);
}

static int opt_port(const char *text, void *dest)
{
    return port_map_parse(text, &(struct port_map){0}) < 0 ? -1 : opt_list(text, dest);
}

static int opt_box_path(const char *text, void *dest)
{
    return text[0] == '/' ? opt_text(text, dest) : fail("expected an absolute path in the box");
}

static int opt_user(const char *text, void *dest)
{
    const char *colon = strchr(text, ':');
    return colon && (colon == text || !colon[1] || strchr(colon + 1, ':'))
               ? fail("expected USER or USER:GROUP")
               : opt_text(text, dest);
}

static int opt_hosts(const char *text, void *dest)
{
    struct endpoint checked;
    for (const char *rest = text; rest;)
        if (endpoint_next(&rest, &checked) < 0)
            return -1;
    return opt_list(text, dest);
}

static int opt_pull_policy(const char *text, void *dest)
{
    static const char *const names[] = {"missing", "always", "never"};
    for (enum pull_policy policy = 0; policy < COUNT(names); policy++)
        if (str_is(text, names[policy])) {
            *(enum pull_policy *)dest = policy;
            return 0;
        }
    return fail("expected missing, always or never");
}

static int opt_isolation(const char *text, void *dest)
{
    return str_in(text, LIST(BY_NAMESPACES, BY_LANDLOCK)) ? opt_text(text, dest)
                                                          : fail("expected namespaces or landlock");
}

static int opt_one_command(const char *text, void *dest)
{
    return *(const char **)dest ? fail("it is given twice; join the commands with &&") : opt_text(text, dest);
}

#define ROW(first, field, ...) {.offset = offsetof(struct settings, field), .name = __VA_ARGS__},
const struct opt setting_rows[ROW_COUNT + 1] = {SETTING_ROWS(ROW, ROW)};

int settings_give(struct settings *settings, const struct opt *setting, const char *text)
{
    return opt_store(setting, text, settings, &settings->given) < 0
               ? opt_blame(setting, setting_word(setting), text)
               : 0;
}

bool settings_has(const struct settings *settings, const struct opt *setting)
{
    return opt_is_given(&settings->given, setting);
}

const char *setting_usual(const struct opt *setting)
{
    return setting->usual;
}

void settings_complete(struct settings *settings, const struct applet *applet)
{
    for (const struct opt *setting = setting_rows; setting->name; setting++) {
        const char *usual = applet->usual(setting);
        if (usual && !settings_has(settings, setting))
            settings_give(settings, setting, usual);
    }
    settings->volumes.are_unmounted = settings_use_landlock(settings);
    settings->volumes.allow_git_writes = settings->allow_git_writes;
}

int settings_check(const struct settings *settings)
{
    const char *network = WORD(host_network);
    if (settings->egress.count && settings->host_network)
        return fail_about(KEY(egress), "%s and %s%s exclude each other; give one", WORD(egress), network,
                          str_after(network, "--") ? " host" : "");
    if (settings->publish.count && settings->host_network)
        return fail_about(KEY(publish), "on the host's network, the box's ports are the host's; leave out %s",
                          WORD(publish));
    if (settings->project && settings->workspace)
        return fail_about(KEY(project),
                          "%s and %s exclude each other, as the project is the workspace; give one",
                          WORD(project), WORD(workspace));
    if (settings->setup_egress.count && settings->setup_host_network)
        return fail_about(KEY(setup_egress), "%s and %s host exclude each other; give one",
                          WORD(setup_egress), WORD(setup_host_network));
    for (size_t i = 0; i < settings->setup_env.count; i++)
        if (strchr(settings->setup_env.items[i], '='))
            return fail_about(KEY(setup_env),
                              "%s takes only a name; put the value in the caller's environment",
                              WORD(setup_env));
    for (size_t i = 0; !settings->setup && i < settings->given.count; i++) {
        const struct opt *given = settings->given.items[i].option;
        if (given->tags & OF_SETUP)
            return fail_about(setting_key(given), "%s needs %s", setting_word(given), WORD(setup));
    }
    return 0;
}

struct caps settings_caps(const struct settings *settings)
{
    return (struct caps){.limit = {[CAP_MEMORY] = settings->memory,
                                   [CAP_PIDS] = settings->pids,
                                   [CAP_CPU] = settings->cpus,
                                   [CAP_DISK] = settings->disk}};
}
