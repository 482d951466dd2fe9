#include "../fuzz.h"
#include "base/clock.h"
#include "base/endpoint.h"
#include "base/units.h"

const struct opt options_that_read_files[] = {{.name = "env-file", .help = "it would read any file"}, {0}};

void settings_free(struct settings *settings)
{
    for (size_t i = 0; i < settings->volumes.count; i++) {
        free(settings->volumes.items[i].source);
        free(settings->volumes.items[i].target);
    }
    free(settings->volumes.items);
    free(settings->given.items);
    struct strv *const lists[] = {&settings->preload,       &settings->egress,       &settings->setup_files,
                                  &settings->setup_env,     &settings->setup_egress, &settings->publish,
                                  &settings->env.from_flags};
    for (size_t i = 0; i < COUNT(lists); i++)
        strv_free(lists[i]);
}

static bool is_off_or_at_least(int64_t cap, int64_t least)
{
    return !cap || cap >= least;
}

void require_sound_settings(const struct settings *settings)
{
    for (size_t i = 0; i < settings->volumes.count; i++) {
        const struct volume *volume = &settings->volumes.items[i];
        REQUIRE(matches(volume->target, "^(/[^/]+)+$") && !matches(volume->target, "/\\.\\.?(/|$)"));
        REQUIRE(!matches(volume->target, "^/(dev$|(proc|sys)(/|$))"));
        REQUIRE(volume->source ? *volume->source && !volume->size : volume->size >= 0);
    }
    for (size_t i = 0; i < settings->env.from_flags.count; i++)
        REQUIRE(matches(settings->env.from_flags.items[i], "^[^= \t\n]+="));
    REQUIRE(!settings->name || matches(settings->name, "^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$"));
    each_item (text, &settings->publish) {
        struct port_map map;
        REQUIRE(port_map_parse(*text, &map) == 0 && map.port > 0 && map.port < 65536);
        /* Only an address that was typed opens a port beyond the loopback. */
        REQUIRE(str_is(map.host.host, "127.0.0.1") || matches(*text, ".:.*:."));
    }
    REQUIRE(is_off_or_at_least(settings->memory, 4 * MIB) && is_off_or_at_least(settings->disk, 64 * KIB));
    REQUIRE(is_off_or_at_least(settings->cpus, 10) && settings->pids >= 0 && settings->concurrency >= 0);
    REQUIRE(settings->prewarm >= 0 && settings->prewarm <= PREWARM_MAX && settings->max_output >= 0);
    REQUIRE(settings->timeout > 0 || !settings_has(settings, SETTING(timeout)));
}
