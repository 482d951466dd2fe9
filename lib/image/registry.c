/* A registry as a source: authentication, retries, and what to tell the user when it says no. */
#include <pthread.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/units.h"
#include "image/challenge.h"
#include "image/credentials.h"
#include "image/http.h"
#include "image/libs.h"
#include "image/source.h"

#define MANIFEST_TYPES                                                                                       \
    "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, "                  \
    "application/vnd.docker.distribution.manifest.list.v2+json, "                                            \
    "application/vnd.docker.distribution.manifest.v2+json"

enum {
    TRIES = 5,
    RESUMES_MAX = 100,
    RETRY_AFTER_MAX = 30
};

struct registry {
    struct source source;
    const struct reference *reference;
    const char *prefix;
    char *authorities;
    bool on_loopback, plain;
    bool answered; /* at least once, so a failure to connect is likely to pass */

    pthread_mutex_t lock; /* over the rest */
    char *authorization;
    bool looked_for_credentials;
    struct credentials credentials;
};

static int into_buf(void *buf, const void *data, size_t len, int64_t offset)
{
    struct buf *into = buf;
    if (!offset)
        into->len = 0;
    buf_add(into, data, len);
    return into->len > MANIFEST_MAX
               ? fail("its manifest is larger than the limit of %s", size_label(MANIFEST_MAX).text)
               : 0;
}

static int into_blob(void *context, const void *data, size_t len, int64_t offset)
{
    struct blob_writer *writer = context;
    if (!offset && writer->done && blob_writer_restart(writer) < 0) /* the server ignores ranges */
        return -1;
    return offset != writer->done ? fail("the registry sent another range than was asked for")
                                  : blob_writer_add(writer, data, len);
}

static int denied(const struct registry *registry, long status)
{
    const struct credentials *own = &registry->credentials;
    const char *host = registry->reference->registry;
    if (own->basic || own->refresh_token)
        return fail("denied: %s refused the credentials from %s (HTTP %ld); check the name, or log in again "
                    "with docker login or podman login",
                    host, own->origin, status);
    return fail("denied: %s wants credentials, or has no such repository (HTTP %ld); check the name, or log "
                "in with docker login or podman login%s%s",
                host, status, own->origin ? "; " : "", own->origin ? own->origin : "");
}

static int refusal(const struct registry *registry, const struct http_answer *answer)
{
    const char *host = registry->reference->registry;
    if (answer->status == 407)
        return fail("the proxy wants credentials (HTTP 407); check http_proxy and NO_PROXY");
    if (answer->status == 429)
        return fail(
            "rate-limited: %s allows no more pulls for now; try again %s, or log in for a higher limit", host,
            answer->retry_after > RETRY_AFTER_MAX ? "much later" : "later");
    if (answer->redirected)
        return fail("%s redirected to a host that answered HTTP %ld; a firewall may have to allow that host",
                    host, answer->status);
    if (answer->status == 401 || answer->status == 403)
        return denied(registry, answer->status);
    if (answer->status == 404)
        return fail("not found: %s does not have it; check the name and the tag", host);
    return fail("%s answered HTTP %ld; %s", host, answer->status,
                answer->status >= 500 ? "try again later" : "check that it is a registry");
}

static int token_refusal(const struct registry *registry, const struct http_answer *answer)
{
    /* OAuth answers 400 to a refresh token that is no longer good. */
    if (answer->status == 400 || answer->status == 401 || answer->status == 403)
        return denied(registry, answer->status);
    return answer->status == 429 ? refusal(registry, answer)
                                 : fail("the token service of %s answered HTTP %ld; try again later",
                                        registry->reference->registry, answer->status);
}

/* On failure, `answer` is the token service's, so that the caller can tell whether to try again. */
static char *fetch_token(const struct registry *registry, const struct challenge *challenge,
                         struct http_answer *answer)
{
    const struct credentials *own = &registry->credentials;
    scoped_buf query = {0};
    scoped_buf body = {0};
    scoped_str scope = xasprintf("repository:%s:pull", registry->reference->repository);
    if (challenge->service)
        http_add_parameter(&query, "service", challenge->service);
    http_add_parameter(&query, "scope", scope);
    scoped_str url =
        xasprintf("%s%c%s", challenge->realm, strchr(challenge->realm, '?') ? '&' : '?', query.data);
    struct http_request request = {url,
                                   own->basic,
                                   .allow_plain = registry->on_loopback,
                                   .authorities = registry->authorities,
                                   .sink = into_buf,
                                   .context = &body};
    if (own->refresh_token) {
        http_add_parameter(&query, "grant_type", "refresh_token");
        http_add_parameter(&query, "client_id", "kern");
        http_add_parameter(&query, "refresh_token", own->refresh_token);
        request.url = challenge->realm;
        request.form = query.data;
    }
    if (http_perform(&request, answer) < 0)
        return NULL;
    if (answer->status != 200) {
        token_refusal(registry, answer);
        return NULL;
    }
    scoped_json root = json_parse(body.data, body.len);
    const char *token = json_get_text(root, "token");
    if (!token || !*token)
        token = json_get_text(root, "access_token");
    return token && *token && !strpbrk(token, "\r\n")
               ? xasprintf("Bearer %s", token)
               : fail_null("the registry's token service gave no token");
}

/* Answers a 401. `used` is what it refused, which another thread may have replaced since. */
static int authenticate(struct registry *registry, const char *used, struct http_answer *answer)
{
    if (registry->authorization && !str_is(registry->authorization, used))
        return 0;
    if (!registry->looked_for_credentials)
        registry->credentials =
            credentials_find(registry->reference->registry, registry->reference->repository);
    registry->looked_for_credentials = true;
    scoped_challenge challenge = challenge_parse(answer->challenges.data);
    const char *basic = challenge.basic ? registry->credentials.basic : NULL;
    if (!challenge.realm && (!basic || str_is(basic, used)))
        return denied(registry, answer->status);
    char *next = challenge.realm ? fetch_token(registry, &challenge, answer) : xstrdup(basic);
    if (!next)
        return -1;
    free(registry->authorization);
    registry->authorization = next;
    return 0;
}

static int send_as(const struct registry *registry, bool plain, const char *path, struct http_request request,
                   struct http_answer *answer)
{
    const char *host = registry->reference->registry;
    scoped_str url = xasprintf("%s://%s%s/v2/%s/%s", plain ? "http" : "https",
                               str_is(host, "docker.io") ? "registry-1.docker.io" : host, registry->prefix,
                               registry->reference->repository, path);
    request.url = url;
    request.allow_plain = registry->on_loopback;
    request.authorities = registry->authorities;
    return http_perform(&request, answer);
}

/* A TLS port takes plain HTTP with a 400 or by hanging up, and so may a plain one that has trouble. If TLS
 * does no better, the first outcome stands. No credentials have been sent yet. */
static int switch_to_tls(struct registry *registry, const char *path, struct http_request request,
                         struct http_answer *answer, int plain_result)
{
    scoped_str plain_error = xstrdup(last_error());
    scoped_answer secure = {0};
    int result = send_as(registry, false, path, request, &secure);
    if (result < 0 && secure.failure == HTTP_INTERRUPTED && !secure.status)
        return plain_result < 0 ? fail("%s", plain_error) : 0;
    registry->plain = false;
    http_answer_free(answer);
    *answer = secure;
    secure = (struct http_answer){0};
    return result;
}

static int send_request(struct registry *registry, const char *path, struct http_request request,
                        struct http_answer *answer)
{
    int result = send_as(registry, registry->plain, path, request, answer);
    if (registry->answered)
        return result;
    if (registry->plain &&
        (result < 0 ? answer->failure == HTTP_INTERRUPTED && !answer->status : answer->status == 400))
        result = switch_to_tls(registry, path, request, answer, result);
    registry->answered = result == 0;
    return result;
}

/* One try, with a fresh token if the last has expired. */
static int attempt(struct registry *registry, const char *path, struct http_request request,
                   struct http_answer *answer)
{
    for (int renewals = 0;; renewals++) {
        pthread_mutex_lock(&registry->lock);
        scoped_str used = registry->authorization ? xstrdup(registry->authorization) : NULL;
        pthread_mutex_unlock(&registry->lock);
        request.authorization = used;
        if (send_request(registry, path, request, answer) < 0)
            return -1;
        if (answer->status / 100 == 2)
            return 0;
        pthread_mutex_lock(&registry->lock);
        bool challenged = answer->status == 401 && !answer->redirected && renewals < 2;
        int result = challenged ? authenticate(registry, used, answer) : refusal(registry, answer);
        pthread_mutex_unlock(&registry->lock);
        if (result < 0)
            return -1;
    }
}

static bool may_pass(const struct registry *registry, const struct http_answer *answer)
{
    if (answer->failure != HTTP_ANSWERED)
        return answer->failure == HTTP_INTERRUPTED || answer->failure == HTTP_STALLED ||
               (answer->failure == HTTP_UNREACHABLE && registry->answered);
    return (answer->status == 408 || answer->status == 429 || answer->status >= 500) &&
           answer->retry_after <= RETRY_AFTER_MAX;
}

/* Waits, and returns true, if another try is worth it. */
static bool back_off(const struct registry *registry, const struct http_answer *answer, int failures,
                     const atomic_bool *cancelled)
{
    if (failures >= TRIES || !may_pass(registry, answer))
        return false;
    int64_t until = now() + MAX(answer->retry_after * SECOND, (100 * MS) << failures);
    while (now() < until && !(cancelled && *cancelled))
        nap(50 * MS);
    return now() >= until;
}

static int get_manifest(struct source *source, struct digest *digest, struct buf *into)
{
    struct registry *registry = (struct registry *)source;
    scoped_str path = xasprintf("manifests/%s", *digest->text ? digest->text : registry->reference->version);
    struct http_request request = {.accept = MANIFEST_TYPES, .sink = into_buf, .context = into};
    scoped_answer answer = {0};
    for (int failures = 1; attempt(registry, path, request, &answer) < 0; failures++)
        if (!back_off(registry, &answer, failures, NULL))
            return -1;
    if (!*digest->text)
        *digest = answer.digest;
    return 0;
}

/* Each try goes on from where the last one broke off, and one that got further than any before is not
 * counted. A blob that is short at its source is left for the caller to find. */
static int get_blob(struct source *source, struct blob_writer *writer)
{
    struct registry *registry = (struct registry *)source;
    scoped_str path = xasprintf("blobs/%s", writer->blob->digest.text);
    struct http_request request = {.cancelled = &writer->cancelled, .sink = into_blob, .context = writer};
    int64_t furthest = writer->done;
    for (int failures = 0, tries = 1;; tries++) {
        scoped_answer answer = {0};
        request.from = writer->done;
        bool ended = attempt(registry, path, request, &answer) == 0, further = writer->done > furthest;
        /* An answer with no length ends in the same way whether it is whole or was cut off. */
        if (writer->done == writer->blob->size || (ended && !further) ||
            (answer.status == 416 && request.from))
            return 0;
        if (answer.status == 404 && !answer.redirected)
            return fail("not found: %s lacks blob %s, which its manifest names; push the image again",
                        registry->reference->registry, writer->blob->digest.text);
        furthest = MAX(furthest, writer->done);
        failures = further ? 1 : failures + 1;
        if (tries == RESUMES_MAX)
            return fail("blob %s broke off %d times; try again", writer->blob->digest.text, RESUMES_MAX);
        if (!ended && !back_off(registry, &answer, failures, &writer->cancelled))
            return -1;
    }
}

static void close_registry(struct source *source)
{
    struct registry *registry = (struct registry *)source;
    credentials_free(&registry->credentials);
    free(registry->authorities);
    free(registry->authorization);
    free(registry);
}

struct source *registry_open(const struct reference *reference, const char *prefix)
{
    struct registry *registry = xcalloc(1, sizeof *registry);
    bool on_loopback = http_is_loopback(reference->registry);
    *registry = (struct registry){{get_manifest, get_blob, close_registry},
                                  reference,
                                  prefix,
                                  .on_loopback = on_loopback,
                                  .plain = on_loopback,
                                  .lock = PTHREAD_MUTEX_INITIALIZER};
    if (load_curl() == 0 && (registry->authorities = http_gather_authorities(reference->registry)))
        return &registry->source;
    close_registry(&registry->source);
    return NULL;
}
