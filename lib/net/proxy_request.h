/* The head of a request to an HTTP proxy. It comes from the box, and is not trusted. */
#pragma once

#include <stdint.h>

#include "base/mem.h"
#include "net/allowlist.h"

enum {
    PROXY_HEAD_MAX = 32 << 10
};

struct proxy_request {
    struct endpoint to;
    bool tunnel; /* CONNECT */
    char *method, *version;
    char *authority;    /* as the client wrote it */
    char *path;         /* NULL for a tunnel */
    int64_t body_len;   /* INT64_MAX if it is not known, as in a tunnel */
    struct buf headers; /* those to pass on, each with its CRLF */
};

/* `head` runs up to and including the empty line. */
int proxy_request_parse(const char *head, size_t len, struct proxy_request *request);
/* The head to send on: to the server itself or, with `via_proxy`, to another proxy. `extra` holds whole
 * lines. */
void proxy_request_write(const struct proxy_request *request, bool via_proxy, const char *extra,
                         struct buf *into);
void proxy_request_free(struct proxy_request *request);
#define scoped_proxy_request __attribute__((cleanup(proxy_request_free))) struct proxy_request
