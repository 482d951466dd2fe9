/* A child that has the fds it needs, and no others. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    SPAWN_NULL = -1, /* stands for /dev/null */
    SPAWN_KEPT_MAX = 5
};

struct spawn {
    int stdio[3];
    int kept[SPAWN_KEPT_MAX]; /* these keep their numbers; one below 3 counts as none */
    const char *title;        /* for ps, or NULL */
    bool own_session;
    int death_signal; /* what it gets when this process ends, or 0 */
};

#define NO_STDIO                                                                                             \
    {                                                                                                        \
        SPAWN_NULL, SPAWN_NULL, SPAWN_NULL                                                                   \
    }

/* Like fork. The child has no signal blocked, and exits if it cannot be set up. Sets errno. */
pid_t spawn(const struct spawn *how);
/* For a child that was made some other way: gives it `how`'s stdio, and closes all fds but the kept. */
int spawn_arrange_fds(const struct spawn *how);

/* Lets this process have as many fds as it may, and returns that number. Arranging a child's undoes it. */
int64_t fd_limit_raise(void);
