/* Results that the compiled filter holds in place of those that are chosen when it is loaded.
 * Each is the data of a SECCOMP_RET_TRACE. */
#pragma once

enum seccomp_mark {
    MARK_NEXT = 1,
    MARK_FORBIDDEN,
    MARK_SETID,
    MARK_SETID_BY_CHMOD,
    MARK_OTHER_ID,

    /* In the second filter of a box under Landlock. */
    MARK_REFERRED,
    MARK_SIGNAL,       /* referred, unless Landlock keeps signals inside */
    MARK_BLIND_SIGNAL, /* the same, but refused, as its target cannot be told */
    MARK_NETWORK,      /* refused, but on the host's network */
    MARK_UNIX_SOCKET,  /* allowed, but referred on the host's network */
    MARK_BIRTH,        /* referred where no cgroup holds the PID cap */
    MARK_COUNT
};
