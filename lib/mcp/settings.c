#include "mcp/settings.h"

#include <strings.h>
#include <unistd.h>

#include "base/path.h"
#include "base/state.h"
#include "spec/settings_json.h"
#include "spec/wording.h"

#define PREFIX "KERN_MCP_"

static void warn_of_misspellings(void)
{
    for (char **entry = environ; *entry; entry++) {
        scoped_str name = xstrndup(*entry, strcspn(*entry, "="));
        bool known = !str_after(name, PREFIX);
        for (const struct opt *setting = setting_rows; setting->name; setting++)
            known |= str_is(name, setting->variable);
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

const char *mcp_usual(const struct opt *setting)
{
    return setting->usual_in_mcp ?: setting->usual;
}

/* A variable means what the setting's JSON would. What does not fit its type goes as text, to be refused. */
static struct json *json_for(const struct opt *setting, const char *text)
{
    struct json_out *out = json_begin();
    enum json_type type = setting->form->type;
    scoped_json number = type == JSON_NUMBER ? json_parse(text, strlen(text)) : NULL;
    if (type == JSON_TRUE && str_in(text, (const char *[]){"1", "true", "yes", "on", NULL})) {
        json_put_bool(out, NULL, true);
    } else if (type == JSON_TRUE && str_in(text, (const char *[]){"0", "false", "no", "off", NULL})) {
        json_put_bool(out, NULL, false);
    } else if (type == JSON_ARRAY) {
        scoped_strv items = {0};
        scoped_str copy = xstrdup(text);
        for (char *rest = copy, *item; (item = strsep(&rest, ", \t\n"));)
            if (*item)
                strv_add(&items, item);
        json_put_texts(out, NULL, &items);
    } else if (number && number->type == JSON_NUMBER) {
        json_put_value(out, NULL, number);
    } else {
        json_put_text(out, NULL,
                      type == JSON_NUMBER && (!strcasecmp(text, "none") || str_is(text, "null")) ? NULL
                                                                                                 : text);
    }
    scoped_str line = json_end(out);
    return json_parse(line, strlen(line));
}

static int read_variable(struct settings *settings, const struct opt *setting)
{
    const char *text = env_value(setting->variable);
    wording_use(setting, setting->variable);
    if (!text)
        return 0;
    /* Text is taken as it is, whether or not JSON could hold it. */
    if (setting->form->type == JSON_STRING)
        return settings_give(settings, setting, text);
    const struct json *value = json_for(setting, text); /* the settings point into it */
    if (setting->form->type == JSON_TRUE && value->type == JSON_STRING)
        return fail("%s '%s': expected 1 or 0", setting->variable, text);
    return settings_give_json(settings, setting, value);
}

int mcp_settings_read(struct settings *settings)
{
    warn_of_misspellings();
    for (const struct opt *setting = setting_rows; setting->name; setting++)
        if (setting->variable && !settings_has(settings, setting) && read_variable(settings, setting) < 0)
            return -1;
    const char **folder = settings->project ? &settings->project : &settings->workspace;
    return *folder && !(*folder = find_workspace(*folder)) ? -1 : 0;
}
