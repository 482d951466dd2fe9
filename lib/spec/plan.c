#include "spec/plan.h"

static void add_stage(struct strv *chain, const char *name, unsigned tag, const struct opt_uses *given)
{
    strv_add(chain, name);
    for (size_t i = 0; i < given->count; i++) {
        const struct opt_use *use = &given->items[i];
        if (!(use->option->tags & tag))
            continue;
        strv_add_owned(chain, xasprintf("--%s", use->option->name));
        if (use->text)
            strv_add(chain, use->text);
    }
}

struct strv plan_chain(const struct settings *settings, char *applet, char *const *program)
{
    struct strv chain = {0};
    add_stage(&chain, "kern-verdict", OF_VERDICT, &settings->given);
    if (settings->egress.count)
        add_stage(&chain, "kern-egress", OF_EGRESS, &settings->given);
    add_stage(&chain, "kern-cgroup", OF_CGROUP, &settings->given);
    if (settings_use_landlock(settings))
        add_stage(&chain, "kern-landlock", OF_LANDLOCK, &settings->given);
    else
        add_stage(&chain, "kern-ns", OF_NS, &settings->given);
    add_stage(&chain, "kern-seccomp", OF_SECCOMP, &settings->given);
    strv_extend(&chain, applet ? (char *[]){applet, NULL} : (char *[]){"kern-exec", "--", NULL});
    strv_extend(&chain, program);
    return chain;
}
