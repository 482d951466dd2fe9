#include "spec/plan.h"

void plan_default(struct strv *given, const char *name, const char *value)
{
    if (!strv_has(given, name))
        strv_extend(given, (char *[]){(char *)name, (char *)value, NULL});
}

void plan_default_caps(struct plan *plan)
{
    plan_default(&plan->cgroup, "--memory", DEFAULT_MEMORY);
    plan_default(&plan->cgroup, "--pids-limit", DEFAULT_PIDS);
    plan_default(&plan->cgroup, "--disk", DEFAULT_DISK);
}

void plan_add_variables(struct plan *plan, const struct env_options *env)
{
    const struct strv *const lists[] = {&env->from_files, &env->from_flags};
    for (size_t list = 0; list < COUNT(lists); list++)
        for (size_t i = 0; i < lists[list]->count; i++)
            strv_extend(&plan->ns, (char *[]){"--env", lists[list]->items[i], NULL});
}

static void add_stage(struct strv *chain, const char *name, const struct strv *given)
{
    strv_add(chain, name);
    strv_extend(chain, given->items);
}

struct strv plan_chain(const struct plan *plan)
{
    struct strv chain = {0};
    add_stage(&chain, "kern-verdict", &plan->verdict);
    if (plan->egress.count)
        add_stage(&chain, "kern-egress", &plan->egress);
    add_stage(&chain, "kern-cgroup", &plan->cgroup);
    add_stage(&chain, "kern-ns", &plan->ns);
    add_stage(&chain, "kern-seccomp", &plan->seccomp);
    strv_add(&chain, "kern-exec");
    return chain;
}
