/* What is true of every box of one kern-cell. */
#pragma once

#include "base/mem.h"
#include "spec/caps.h"
#include "spec/volume.h"

struct sandbox_facts {
    const char *image, *setup; /* `setup` may be NULL */
    int64_t limit[CAP_COUNT];  /* as in struct caps */
    int64_t timeout;           /* a request's default */
    bool host_network, kernel, writable;
    struct strv egress;            /* the hosts allowed */
    const struct volumes *volumes; /* beside the workspace */
};

/* From now on, `option` is called `name`. */
void facts_rename(const char *option, const char *name);
/* Returns `text` with each option, such as --memory or --setup, as this caller knows it. */
char *facts_reword(const char *text);
