#pragma once

struct ids {
    unsigned uid, gid;
};

/* Maps one user and one group of the outer user namespace into the one that this process has just made.
 * `proc` is a writable /proc. Sets errno. */
int map_ids(int proc, struct ids inner, struct ids outer);
/* Moves this process into a new user namespace, in which its own ids are called `inner`. Sets errno. */
int enter_user_namespace(int proc, struct ids inner);
