/* Answers the system calls that a filter cannot judge, since that depends on a path, a pid or an address. It
 * runs in the supervisor. A box under Landlock refers many of them; any other, only a chmod with a setid bit.
 *
 * Another thread of the caller can change its memory and its fds while a call waits. So whatever is judged by
 * those is also carried out here, on a copy. A call is let through only if its registers alone allow it, or
 * if Landlock has the last word on it anyway. */
#pragma once

#include <linux/seccomp.h>

#include "base/mem.h"
#include "base/status.h"

/* What it knows of one box. */
struct broker {
    bool allows_setid;

    bool is_landlock; /* the rest is only for such a box */
    bool shares_network;
    int temporary;        /* its private directory, or -1 */
    struct strv writable; /* that and its writable volumes, by their paths */
    int proxy;            /* see REPORT_PROXY; or -1 */
    char *loopback;
};
#define NO_BROKER ((struct broker){.temporary = -1, .proxy = -1})

/* For REPORT_LANDLOCK, REPORT_WRITABLE and REPORT_PROXY. It may take over the report's fd. */
void broker_take_report(struct broker *broker, struct report *report);
/* Returns false for a call that is not its affair. `init` is the process above all of the box's. */
bool broker_answer(const struct broker *broker, pid_t init, int listener, const struct seccomp_notif *call);
void broker_let_through(int listener, const struct seccomp_notif *call);
/* For a call whose box is not known. */
void broker_refuse(int listener, const struct seccomp_notif *call);
/* Whether the temporary directory is still there, as it is if the box's init was killed. */
bool broker_has_leftovers(const struct broker *broker);
/* Removes those too. */
void broker_free(struct broker *broker);
