#include "image/platform.h"

#include <stdio.h>
#include <sys/utsname.h>

static struct platform make(const char *system, const char *machine, const char *variant)
{
    /* The kernel's name, then the architecture and variant that images give. */
    static const char *const aliases[][3] = {
        {"x86_64", "amd64"},     {"aarch64", "arm64"},    {"i386", "386"},           {"i686", "386"},
        {"armv6l", "arm", "v6"}, {"armv7l", "arm", "v7"}, {"loongarch64", "loong64"}};
    for (size_t i = 0; i < COUNT(aliases); i++)
        if (str_is(machine, aliases[i][0])) {
            machine = aliases[i][1];
            variant = variant ? variant : aliases[i][2];
        }
    /* These are the baseline, which goes without saying. */
    if (!variant || (str_is(machine, "arm64") && str_is(variant, "v8")) ||
        (str_is(machine, "amd64") && str_is(variant, "v1")))
        variant = "";
    struct platform platform;
    snprintf(platform.text, sizeof platform.text, "%.16s/%.16s%s%.16s", system && *system ? system : "linux",
             machine ? machine : "unknown", *variant ? "/" : "", variant);
    return platform;
}

struct platform platform_native(void)
{
    struct utsname host = {0};
    uname(&host);
    return make("linux", host.machine, NULL);
}

int platform_parse(const char *text, struct platform *platform)
{
    scoped_str copy = xstrdup(text);
    char *rest = copy;
    const char *system = strchr(text, '/') ? strsep(&rest, "/") : "linux", *machine = strsep(&rest, "/");
    if (!str_is(system, "linux") || !*machine ||
        text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_./")] || (rest && strchr(rest, '/')) ||
        str_is(machine, "linux"))
        return fail("expected linux/ARCH or linux/ARCH/VARIANT, such as linux/arm64");
    *platform = make(system, machine, rest);
    return 0;
}

struct platform platform_from_json(const struct json *object)
{
    return make(json_get_text(object, "os"), json_get_text(object, "architecture"),
                json_get_text(object, "variant"));
}

int platform_match(const struct platform *wanted, const struct platform *offered)
{
    const char *rest = str_after(offered->text, wanted->text);
    return !rest ? 0 : !*rest ? 2 : *rest == '/';
}
