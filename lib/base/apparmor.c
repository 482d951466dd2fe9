#include "base/apparmor.h"

#include <stdlib.h>

#include "base/chain.h"

/* The kernel ignores the exec rules of a profile in the unconfined mode, so whatever kern starts would
 * inherit such a one. These two are enforced, and allow each kind of access by name. The rule "all" would
 * bring an exec rule of its own, and the permission "l" would refuse a link whose two names differ in their
 * exec rules. The flags let through a file that is deleted, or has no path from the root. A memfd then goes
 * by the name "/". */
#define OPENING                                                                                              \
    "flags=(attach_disconnected,mediate_deleted) { capability, network, unix, dbus, signal, ptrace, "        \
    "mqueue, io_uring, mount, umount, pivot_root, /{,**} rwmk, link /{,**} -> /{,**},"

/* Under no_new_privs an exec must keep the profiles that the process had when that was set. So a program gets
 * the second profile stacked on the first, and not in its place. */
#define KERN_RULES "userns, /{,**} px -> kern//&kern-started, " INSTALLED_BINARY " ix,"

/* A chain may have another program between two stages, so an exec of kern takes this profile off again. */
#define STARTED_RULES "audit deny userns, /{,**} ix, " INSTALLED_BINARY " px -> kern,"

char *apparmor_command(void)
{
    static const char script[] =
        "both=\"" OPENING "\"; "
        "[ \"$1\" -ef " INSTALLED_BINARY " ] || install -D -m 755 \"$1\" " INSTALLED_BINARY " && "
        "echo \"abi <abi/4.0>, profile kern " INSTALLED_BINARY " $both " KERN_RULES " } "
        "profile kern-started $both " STARTED_RULES " }\" >" PROFILE_FILE " && "
        "apparmor_parser -r " PROFILE_FILE;
    scoped_str self = realpath("/proc/self/exe", NULL);
    struct buf command = {0};
    buf_printf(&command, "sudo sh -c '%s' sh ", script);
    shell_quote(&command, self ? self : "kern");
    return command.data;
}
