#include <signal.h>

#include "applets.h"
#include "cell/launcher.h"
#include "named/names.h"
#include "named/sign.h"

static void tell_ports(const char *name)
{
    struct listing all = signs_find();
    each_item (listed, &all)
        json_each (port, str_is(listed->name, name) ? json_get(listed->sign, "ports") : NULL)
            say("port %lld of the box is at %s", (long long)json_get_count(port, "port"),
                json_get_text(port, "host"));
    listing_free(&all);
}

static int start_main(char **args)
{
    struct sandbox sandbox = {0};
    struct settings *settings = &sandbox.settings;
    struct named_link link = {0};
    struct opening opening = {0};
    scoped_strv operands = opt_parse_mixed(&start_applet, args, settings, &settings->given);
    if (!operands.count || operands.count > 2 || settings->name)
        usage_error(
            "give a name, and then an image, as in: kern start dev host; a command goes to kern enter");
    settings->image = operands.items[1];
    launcher_prepare(settings);
    if (settings_give(settings, SETTING(name), operands.items[0]) < 0 ||
        sandbox_check(&sandbox, &start_applet, NULL) < 0)
        usage_fail();
    if (launcher_open(&link, &sandbox, &opening, false) < 0)
        return -1;
    /* A sandbox opens even if its box cannot start, and here that would go unseen. */
    scoped_json view = launcher_ask(&link, "{\"view\":true}\n", &opening);
    struct error error = *error_recorded();
    if (!view && link.is_new)
        name_stop(settings->name);
    if (view)
        tell_ports(settings->name);
    error_record(&error);
    json_free(link.ready);
    buf_free(&link.events.pending);
    return view ? 0 : -1;
}

const struct applet start_applet = {
    .name = "kern-start",
    .operands = "NAME [IMAGE]",
    .summary = "Start a sandbox that lasts, under a name to come back to.",
    .groups = (const struct opt_group[]){{"The sandbox", setting_rows, OF_CELL | IN_SANDBOX},
                                         BOX_SETTINGS(IN_CELL),
                                         {0}},
    .main = start_main,
    .usual = setting_usual,
};
