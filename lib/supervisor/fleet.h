/* All the boxes of one sandbox, under one supervisor. Each has a control socket, which takes the commands of
 * kern-verdict(1) and gives its verdicts, and is closed when the box is gone. */
#pragma once

#include "cgroup/cgroup.h"
#include "spec/spec.h"
#include "supervisor/diskwatch.h"

struct fleet {
    const struct settings *settings;
    struct cgroup_site site;
    pid_t keeper;
    struct fleet_box **boxes;
    size_t count;
    int root; /* the latest that a box has offered for its siblings to copy, or -1; for the owner to take */
    uint64_t root_state;
    struct diskwatch disk;
    struct fleet_box *lasting; /* the latest such box, or NULL */
};

/* Blocks every signal. If this fails, the fleet can still refuse boxes and be closed. */
int fleet_open(struct fleet *fleet, const struct settings *settings);

struct fleet_order {
    int control; /* which it takes over */
    unsigned long namespaces;
    bool has_no_program; /* until its first request */
    uint64_t root_state; /* goes with any root that it offers */
    enum box_kind kind;
    uint32_t template; /* a template's own number, that of the one to fork from, or 0 */
    bool has_own_dirs; /* and so a disk cap of its own */
    bool has_yard;     /* it is a lasting box that templates can fork into */
};
/* Returns true in the new PID 1, which must call caps_await. A box that cannot start gets a verdict that says
 * why. `*orders` gets what box_spec has under that name. */
bool fleet_fork(struct fleet *fleet, struct fleet_order order, int *orders);
/* For the kind BOX_CALL, whose `template` may be 0. `streams` are its stdin, stdout, stderr and channel. */
void fleet_call(struct fleet *fleet, struct fleet_order order, const int *streams);
/* Gives the recorded error as the verdict, and closes the socket. */
void fleet_refuse(const struct fleet *fleet, int control);
/* Looks after the boxes until `fd` is readable. */
void fleet_serve(struct fleet *fleet, int fd);
/* Ends every box, and returns when they and their cgroups are gone. */
void fleet_close(struct fleet *fleet);
