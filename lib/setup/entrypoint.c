#include "setup/entrypoint.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/image_dir.h"
#include "base/units.h"
#include "image/helper_box.h"
#include "spec/wording.h"

#define PATIENCE (10 * SECOND)

bool entrypoint_applies(const char *location, const struct settings *settings)
{
    scoped_image_dir image = {.lock = -1};
    return !settings->no_entrypoint && image_dir_open(location, &image) == 0 && image.config.entrypoint.count;
}

static void give_cap(struct settings *box, const struct opt *setting, int64_t limit)
{
    if (limit)
        settings_give(box, setting, xasprintf("%lld", (long long)limit));
}

/* Like a cell's, but with no volume and no network. */
static struct settings box_for(const char *location, const struct settings *asked)
{
    struct settings box = {0};
    const struct strv *const variables[] = {&asked->env.from_files, &asked->env.from_flags};
    settings_give(&box, SETTING(timeout),
                  xasprintf("%.3f", (double)MAX(PATIENCE, asked->timeout / 3) / SECOND));
    give_cap(&box, SETTING(memory), asked->memory);
    give_cap(&box, SETTING(pids), asked->pids);
    settings_give(&box, SETTING(image_dir), location);
    settings_give(&box, SETTING(hostname), asked->hostname);
    if (asked->user)
        settings_give(&box, SETTING(user), asked->user);
    if (asked->writable)
        settings_give(&box, SETTING(writable), NULL);
    for (size_t list = 0; list < COUNT(variables); list++)
        for (size_t i = 0; i < variables[list]->count; i++)
            settings_give(&box, SETTING(env), variables[list]->items[i]);
    return box;
}

/* What `env -0` prints after those words. It is empty if that did not run. */
static struct strv list_variables(const char *location, const struct settings *asked,
                                  const struct strv *ahead)
{
    struct helper_box box;
    struct settings settings = box_for(location, asked);
    struct strv found = {0};
    scoped_strv argv = {0};
    scoped_buf text = {0};
    bool takes_one_word = ahead->count && str_in(ahead->items[ahead->count - 1],
                                                 (const char *[]){"-c", "-lc", "-ec", "-ic", NULL});
    strv_extend(&argv, ahead->items);
    strv_extend(&argv, takes_one_word ? (char *[]){"env -0", NULL} : (char *[]){"env", "-0", NULL});
    if (helper_box_start(&box, &settings, NULL, argv.items, false) < 0)
        return found;
    int result = read_all(box.output, &text, 4 * MIB);
    close(box.output);
    scoped_json verdict = helper_box_finish(&box);
    if (result < 0 || json_get_count(verdict, "exit_code") != 0)
        return found;
    /* A banner may come first. */
    const char *banner_end = strrchr(text.data, '\n');
    for (const char *at = banner_end ? banner_end + 1 : text.data; at + strlen(at) < text.data + text.len;
         at += strlen(at) + 1)
        if (strchr(at, '='))
            strv_add(&found, at);
    return found;
}

static bool is_the_shells_own(const char *variable)
{
    return str_after(variable, "PWD=") || str_after(variable, "OLDPWD=") || str_after(variable, "SHLVL=") ||
           str_after(variable, "_=");
}

void entrypoint_variables(const char *location, const struct settings *settings, struct buf *into)
{
    scoped_image_dir image = {.lock = -1};
    if (image_dir_open(location, &image) < 0)
        return;
    scoped_strv before = list_variables(location, settings, &(struct strv){0});
    scoped_strv after =
        before.count ? list_variables(location, settings, &image.config.entrypoint) : (struct strv){0};
    if (!after.count)
        say("warning: the image's Entrypoint, %.100s, did not run the command that it was given, so cells "
            "run "
            "without it; %s leaves it untried",
            image.config.entrypoint.items[0], WORD(no_entrypoint));
    for (size_t i = 0; i < after.count; i++) {
        const char *variable = after.items[i];
        if (!strv_has(&before, variable) && !is_the_shells_own(variable) &&
            strlen(variable) < ENTRYPOINT_VARIABLE_MAX)
            buf_add(into, variable, strlen(variable) + 1);
    }
}
