/* The chain of stages for a box with every protection on. */
#pragma once

#include "box/environment.h"

/* The options that each stage was given. */
struct plan {
    struct strv verdict, egress, cgroup, ns, seccomp;
};

#define DEFAULT_MEMORY "512M"
#define DEFAULT_PIDS "256"
#define DEFAULT_DISK "4G"

/* Adds an option unless it is there. */
void plan_default(struct strv *given, const char *name, const char *value);
void plan_default_caps(struct plan *plan);
/* A chain that holds values must never be exec'd, or they would be on a command line. */
void plan_add_variables(struct plan *plan, const struct env_options *env);
/* Up to the word "kern-exec". */
struct strv plan_chain(const struct plan *plan);
