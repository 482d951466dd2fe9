/* What kern-ps shows. Each run and each sandbox holds a file with no name that says what it is, so there is
 * nothing to leave behind, and kern-ps finds those in /proc. */
#pragma once

#include "spec/settings.h"

/* The caller adds the ports, as items of an array. A new sign replaces this process's last. */
struct json_out *sign_begin(const struct settings *settings);
/* A run that cannot have one runs all the same. */
void sign_end(struct json_out *out);

struct listing {
    struct listed {
        pid_t pid;
        struct json *sign; /* with "image", "persist" and "ports" */
        const char *name;  /* or NULL */
        int64_t age, processes, memory;
    } * items;
    size_t count;
};
/* Of this user's, the oldest first. */
struct listing signs_find(void);
void listing_free(struct listing *listing);
