/* Results that the compiled filter holds in place of those that are chosen when it is loaded.
 * Each is the data of a SECCOMP_RET_TRACE. */
#pragma once

enum seccomp_mark {
    MARK_NEXT = 1,
    MARK_FORBIDDEN,
    MARK_SETID,
    MARK_SETID_BY_CHMOD,
    MARK_OTHER_ID
};
