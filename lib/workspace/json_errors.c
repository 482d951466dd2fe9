#include "workspace/json_errors.h"

#include "base/fd.h"
#include "base/json.h"

#define NAMED(cause) [cause] = #cause

/* musl has no strerrorname_np. These are the ones that a call on a file can end with. */
static const char *const names[] = {
    NAMED(E2BIG),     NAMED(EACCES),  NAMED(EAGAIN), NAMED(EBADF),        NAMED(EBUSY),    NAMED(EDQUOT),
    NAMED(EEXIST),    NAMED(EFBIG),   NAMED(EINTR),  NAMED(EINVAL),       NAMED(EIO),      NAMED(EISDIR),
    NAMED(ELOOP),     NAMED(EMFILE),  NAMED(EMLINK), NAMED(ENAMETOOLONG), NAMED(ENFILE),   NAMED(ENODEV),
    NAMED(ENOENT),    NAMED(ENOMEM),  NAMED(ENOSPC), NAMED(ENOSYS),       NAMED(ENOTCONN), NAMED(ENOTDIR),
    NAMED(ENOTEMPTY), NAMED(ENOTSUP), NAMED(ENXIO),  NAMED(EOVERFLOW),    NAMED(EPERM),    NAMED(EPIPE),
    NAMED(EROFS),     NAMED(ESRCH),   NAMED(ESTALE), NAMED(ETIMEDOUT),    NAMED(ETXTBSY),  NAMED(EXDEV),
};

void json_error_print(const char *message)
{
    int cause = error_recorded()->cause;
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_text(out, "message", message);
    if (cause)
        json_put_int(out, "errno", cause);
    else
        json_put_text(out, "errno", NULL);
    json_put_text(out, "code", (size_t)cause < COUNT(names) ? names[cause] : NULL);
    json_close_object(out);
    scoped_str line = json_end(out);
    write_all(STDERR_FILENO, line, strlen(line));
}
