/* One request over libcurl. Redirects are followed here, so that each hop meets the same rules: TLS unless
 * both ends are on loopback, nothing else under KERN_OFFLINE, and credentials only to the origin that they
 * were meant for. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/mem.h"
#include "image/digest.h"

enum http_failure {
    HTTP_ANSWERED,    /* there is a status */
    HTTP_UNREACHABLE, /* no route, no name, no listener */
    HTTP_INTERRUPTED, /* dropped */
    HTTP_STALLED,     /* connected, and then silent */
    HTTP_FATAL,       /* another try would end the same way */
};

struct http_request {
    const char *url;
    const char *authorization, *accept, *form; /* each may be NULL; a form makes it a POST */
    int64_t from;                              /* the first byte wanted */
    bool allow_plain;                          /* plain HTTP to loopback */
    const char *authorities;                   /* a file; "" for libcurl's default */
    const atomic_bool *cancelled;              /* ends the request when it turns true; may be NULL */
    /* Gets the body of a 2xx answer. `offset` says where in the resource the data starts. */
    int (*sink)(void *context, const void *data, size_t len, int64_t offset);
    void *context;
};

struct http_answer {
    enum http_failure failure;
    long status;
    bool redirected;       /* to another origin */
    struct buf challenges; /* WWW-Authenticate, joined by commas */
    int64_t retry_after;   /* in seconds, or 0 */
    struct digest digest;  /* Docker-Content-Digest, or "" */
    struct buf body;       /* the start of it, unless the sink got it */
};

/* Returns -1, with `failure` set, if there is no complete answer. */
int http_perform(const struct http_request *request, struct http_answer *answer);
void http_answer_free(struct http_answer *answer);
#define scoped_answer __attribute__((cleanup(http_answer_free))) struct http_answer

/* `host` may carry a port. By its text alone: no name is looked up. */
bool http_is_loopback(const char *host);
/* Whether a request may go to "SCHEME://HOST:PORT". It connects to nothing. */
int http_check_origin(const char *origin, bool allow_plain);
/* Adds NAME=VALUE to a query or form. */
void http_add_parameter(struct buf *query, const char *name, const char *value);
/* The path of a file with the system's authorities, and those kept for `registry` in Docker's and podman's
 * certs.d; or "" if there are none. */
char *http_gather_authorities(const char *registry);
