#include "supervisor/strays.h"

#include <sys/wait.h>

#include "base/procs.h"

bool strays_kill(bool (*is_known)(void *context, pid_t child), void *context)
{
    bool has_any = false;
    scoped_procs children = procs_own_children();
    each_item (child, &children) {
        if ((is_known && is_known(context, child->pid)) || proc_added_filters(child->pid) <= 0)
            continue;
        has_any = true;
        proc_kill_child(child->pid);
        if (is_known)
            waitpid(child->pid, NULL, WNOHANG);
    }
    return has_any;
}
