/* A child that has the fds it needs, and no others. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    SPAWN_NULL = -1, /* stands for /dev/null */
    SPAWN_KEPT_MAX = 4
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

/* For a child that was made just now, to work beside this process. Linux often queues it behind its parent,
 * with another core idle. This is only for speed, and keeps to the rules of bare.h. */
void send_to_another_core(pid_t child);
/* Looks at how busy the machine is, for that call in this process and its later children. */
void notice_load(void);

/* Lets this process have as many fds as it may, and returns that number. Arranging a child's undoes it. */
int64_t fd_limit_raise(void);
