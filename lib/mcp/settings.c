#include "mcp/settings.h"

#include <strings.h>
#include <unistd.h>

#include "base/path.h"
#include "base/state.h"

#define PREFIX "KERN_MCP_"

static const struct setting {
    const char *key, *flag, *variable;
    enum {
        AS_NOTHING, /* it is only named, or is dealt with apart */
        AS_TEXT,
        AS_NUMBER,
        AS_LIST
    } form;
    const char *usual;
} table[] = {
    {"image", "IMAGE", PREFIX "IMAGE", AS_TEXT, NULL},
    {"setup", "--setup", PREFIX "SETUP", AS_TEXT, NULL},
    {"memory_mb", "--memory", PREFIX "MEMORY_MB", AS_NUMBER, "1024"},
    {"timeout_s", "--timeout", PREFIX "TIMEOUT", AS_NUMBER, "50"}, /* clients wait 60 s */
    {"prewarm", "--prewarm", PREFIX "PREWARM", AS_NUMBER, "1"},
    {"egress_allow", "--egress-allow", PREFIX "EGRESS", AS_LIST, NULL},
    {"workspace", "--workspace", PREFIX "WORKSPACE", AS_NOTHING, NULL},
    {"kernel", "--kernel", PREFIX "KERNEL", AS_NOTHING, NULL},
    {"setup_files", "--setup-file", NULL, AS_NOTHING, NULL},
    {"cpus", "--cpus", NULL, AS_NOTHING, NULL},
    {"pids", "--pids-limit", NULL, AS_NOTHING, NULL},
    {"disk_mb", "--disk", NULL, AS_NOTHING, NULL},
    {"network", "--network", NULL, AS_NOTHING, NULL},
    {"mounts", "--volume", NULL, AS_NOTHING, NULL},
    {"tmpfs", "--tmpfs", NULL, AS_NOTHING, NULL},
    {"env", "--env", NULL, AS_NOTHING, NULL},
    {"user", "--user", NULL, AS_NOTHING, NULL},
    {"require_limits", "--require-limits", NULL, AS_NOTHING, NULL},
    {"preload", "--preload", NULL, AS_NOTHING, NULL},
};

static void warn_of_misspellings(void)
{
    for (char **entry = environ; *entry; entry++) {
        scoped_str name = xstrndup(*entry, strcspn(*entry, "="));
        bool known = !str_after(name, PREFIX);
        for (size_t i = 0; i < COUNT(table); i++)
            known |= str_is(name, table[i].variable);
        if (!known)
            say("%s is not a setting, and is ignored; see man kern-mcp", name);
    }
}

/* A client's settings pass through no shell, and not every client fills in the same ${names}. */
static char *find_workspace(const char *given)
{
    if (strstr(given, "${"))
        return fail_null("the workspace is %s, which the client did not fill in; give the path itself",
                         given);
    if (!path_within(given, "~"))
        return path_absolute(given) ?: fail_null("find the workspace %s: %m", given);
    scoped_str home = state_home();
    if (!home)
        return fail_null("the workspace is %s, and HOME is not set; give the path itself", given);
    scoped_str path = xasprintf("%s%s", home, given + 1);
    return path_absolute(path) ?: fail_null("find the workspace %s: %m", path);
}

int mcp_settings_read(struct mcp_settings *settings, const char *workspace)
{
    warn_of_misspellings();
    const char *kernel = env_value(PREFIX "KERNEL");
    bool on = str_in(kernel, (const char *[]){"1", "true", "yes", "on", NULL});
    if (kernel && !on && !str_in(kernel, (const char *[]){"0", "false", "no", "off", NULL}))
        return fail(PREFIX "KERNEL '%s': expected 1 or 0", kernel);
    settings->kernel = on || strv_has(&settings->flags, "--kernel");
    workspace = workspace ? workspace : env_value(PREFIX "WORKSPACE");
    return workspace && !(settings->workspace = find_workspace(workspace)) ? -1 : 0;
}

static void put_setting(struct json_out *out, const struct setting *setting, const char *value)
{
    if (setting->form == AS_LIST) {
        scoped_strv items = {0};
        scoped_str copy = xstrdup(value);
        for (char *rest = copy, *item; (item = strsep(&rest, ", \t\n"));)
            if (*item)
                strv_add(&items, item);
        json_put_texts(out, setting->key, &items);
        return;
    }
    /* What is no number goes as text, for kern-cell to refuse. */
    scoped_json number = setting->form == AS_NUMBER ? json_parse(value, strlen(value)) : NULL;
    if (number && number->type == JSON_NUMBER)
        json_put_value(out, setting->key, number);
    else if (str_is(setting->key, "memory_mb") && (!strcasecmp(value, "none") || str_is(value, "null")))
        json_put_text(out, setting->key, NULL);
    else
        json_put_text(out, setting->key, value);
}

static const char *value_of(const struct mcp_settings *settings, const struct setting *setting)
{
    if (setting->form == AS_NOTHING || strv_has(&settings->flags, setting->flag))
        return NULL;
    if (settings->image && str_is(setting->key, "image"))
        return settings->image;
    const char *value = env_value(setting->variable);
    return value || (settings->kernel && str_is(setting->key, "prewarm")) ? value : setting->usual;
}

char *mcp_settings_line(const struct mcp_settings *settings, const char *session, const struct json *sources)
{
    bool check = !session;
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_open_object(out, "open");
    json_put_bool(out, "check", check);
    json_put_bool(out, "kernel", settings->kernel);
    json_put_text(out, "workspace", settings->workspace);
    /* The text is made ahead of this cut, and nobody reads the output events. */
    json_put_int(out, "max_output_bytes", 2);
    for (const struct setting *setting = table; setting < table + COUNT(table); setting++) {
        const char *value = value_of(settings, setting);
        if (value)
            put_setting(out, setting, value);
    }
    json_put_texts(out, "args", &settings->flags);
    if (session) {
        json_open_object(out, "join");
        json_put_text(out, "session", session);
        json_put_bool(out, "alone", true);
        json_put_value(out, "sources", sources);
        json_close_object(out);
    }

    /* A message names what the user would have to change. A call's deadline is the model's to change. */
    json_open_object(out, "names");
    for (const struct setting *setting = table; setting < table + COUNT(table); setting++) {
        bool by_flag = !setting->variable || strv_has(&settings->flags, setting->flag);
        if (check || !str_is(setting->key, "timeout_s"))
            json_put_text(out, setting->key, by_flag ? setting->flag : setting->variable);
    }
    json_close_object(out);
    json_close_object(out);
    json_close_object(out);
    return json_end(out);
}
