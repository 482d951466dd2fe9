#include "image/http.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <pthread.h>
#include <sys/mman.h>

#include "base/authorities.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/state.h"
#include "base/units.h"
#include "image/libs.h"

enum {
    REDIRECTS_MAX = 10,
    BODY_KEPT = 4096,
    CONNECT_SECONDS = 10,
    STALL_SECONDS = 20
};

struct transfer {
    CURL *handle;
    const struct http_request *request;
    struct http_answer *answer;
    int64_t offset;
    int64_t patience, last_heard; /* libcurl's own limit is on an average, which notices a stall late */
    bool sink_failed;
};

static bool offline(void)
{
    return env_value("KERN_OFFLINE") && !str_is(env_value("KERN_OFFLINE"), "0");
}

bool http_is_loopback(const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;
    scoped_str name =
        *host == '[' ? xstrndup(host + 1, strcspn(host + 1, "]")) : xstrndup(host, strcspn(host, ":"));
    return strcasecmp(name, "localhost") == 0 ||
           (inet_pton(AF_INET, name, &v4) == 1 && ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, name, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

void http_add_parameter(struct buf *query, const char *name, const char *value)
{
    buf_printf(query, "%s%s=", query->len ? "&" : "", name);
    for (; *value; value++)
        buf_printf(query, isalnum((unsigned char)*value) || strchr("-._~", *value) ? "%c" : "%%%02X",
                   (unsigned char)*value);
}

static int add_authorities(const char *dir, const char *registry, struct buf *into)
{
    scoped_str path = xasprintf("%s/certs.d/%s", dir, registry);
    scoped_dir listing = opendir(path);
    for (struct dirent *entry; (entry = dir_next(listing));) {
        if (!str_is(strrchr(entry->d_name, '.'), ".crt"))
            continue;
        if (read_file(dirfd(listing), entry->d_name, into, MIB) < 0)
            return fail("read %s/%s: %m", path, entry->d_name);
        buf_add(into, "\n", 1);
    }
    return 0;
}

static int load_authorities(const char *registry, struct buf *into)
{
    const char *named = env_value("SSL_CERT_FILE");
    if (named && read_file(AT_FDCWD, named, into, 16 * MIB) < 0)
        return fail("read SSL_CERT_FILE, %s: %m", named);
    if (!into->len)
        authorities_add_system(-1, into);
    buf_add(into, "\n", into->len > 0);
    scoped_str home = state_home();
    const char *const dirs[] = {"/etc/docker", "/etc/containers", ".docker", ".config/docker",
                                ".config/containers"};
    for (size_t i = 0; i < COUNT(dirs); i++) {
        scoped_str dir = xasprintf("%s/%s", dirs[i][0] == '/' || !home ? "" : home, dirs[i]);
        if (add_authorities(dir, registry, into) < 0)
            return -1;
    }
    return 0;
}

/* The file stays open, as libcurl remembers what it has read by the path. */
char *http_gather_authorities(const char *registry)
{
    scoped_buf all = {0};
    if (load_authorities(registry, &all) < 0)
        return NULL;
    if (!all.len)
        return xstrdup("");
    int file = memfd_create("authorities", MFD_CLOEXEC);
    return file < 0 || write_all(file, all.data, all.len) < 0
               ? fail_null("gather the certificate authorities: %m")
               : xstrdup(fd_link(file).path);
}

/* Each thread keeps one handle, and with it its connections. */
static pthread_key_t handle_key;

static void make_handle_key(void)
{
    pthread_key_create(&handle_key, curl.easy_cleanup);
}

static CURL *thread_handle(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_handle_key);
    if (!pthread_getspecific(handle_key))
        pthread_setspecific(handle_key, curl.easy_init());
    return pthread_getspecific(handle_key);
}

static size_t on_header(char *data, size_t size, size_t count, void *argument)
{
    struct transfer *transfer = argument;
    scoped_str line = xstrndup(data, size * count);
    line[strcspn(line, "\r\n")] = '\0';
    transfer->last_heard = now();
    char *value = line;
    const char *name = strsep(&value, ":");
    if (value && strcasecmp(name, "www-authenticate") == 0)
        buf_printf(&transfer->answer->challenges, "%s,", value);
    if (value && strcasecmp(name, "docker-content-digest") == 0)
        digest_parse(value + strspn(value, " \t"), &transfer->answer->digest);
    if (value && strcasecmp(name, "content-range") == 0)
        transfer->offset = strtoll(value + strcspn(value, "0123456789"), NULL, 10);
    return size * count;
}

static size_t on_body(char *data, size_t size, size_t count, void *argument)
{
    struct transfer *transfer = argument;
    struct http_answer *answer = transfer->answer;
    size_t len = size * count;
    curl.easy_getinfo(transfer->handle, CURLINFO_RESPONSE_CODE, &answer->status);
    if (answer->status / 100 != 2) {
        buf_add(&answer->body, data, len);
        return answer->body.len > BODY_KEPT ? 0 : len;
    }
    transfer->sink_failed =
        transfer->request->sink(transfer->request->context, data, len, transfer->offset) < 0;
    transfer->offset += (int64_t)len;
    transfer->last_heard = now();
    return transfer->sink_failed ? 0 : len;
}

static bool is_cancelled(const struct http_request *request)
{
    return request->cancelled && *request->cancelled;
}

static bool has_connected(const struct transfer *transfer)
{
    curl_off_t ready_after = 0;
    curl.easy_getinfo(transfer->handle, CURLINFO_PRETRANSFER_TIME_T, &ready_after);
    return ready_after > 0;
}

/* Runs at least once a second. Anything but 0 ends the transfer. */
static int on_tick(void *argument, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    struct transfer *transfer = argument;
    if (!has_connected(transfer)) /* that has a limit of its own */
        transfer->last_heard = now();
    return is_cancelled(transfer->request) || now() - transfer->last_heard > transfer->patience;
}

/* The name was checked before; this also holds for a proxy, and for a "localhost" that resolves elsewhere. */
static curl_socket_t open_socket(void *unused, curlsocktype purpose, struct curl_sockaddr *to)
{
    (void)unused;
    (void)purpose;
    char address[INET6_ADDRSTRLEN + 1] = "[";
    if (to->family == AF_INET)
        inet_ntop(AF_INET, &((struct sockaddr_in *)&to->addr)->sin_addr, address, sizeof address);
    else
        inet_ntop(AF_INET6, (char *)&to->addr + offsetof(struct sockaddr_in6, sin6_addr), address + 1,
                  sizeof address - 1);
    return offline() && !http_is_loopback(address)
               ? CURL_SOCKET_BAD
               : socket(to->family, to->socktype | SOCK_CLOEXEC, to->protocol);
}

/* "SCHEME://HOST:PORT", the part of a URL that is safe to show: the rest may carry a signature. */
static char *origin_of(const char *url)
{
    char *parts[3] = {0}, *origin = NULL;
    CURLU *parsed = curl.url();
    if (parsed && !curl.url_set(parsed, CURLUPART_URL, url, 0) &&
        !curl.url_get(parsed, CURLUPART_SCHEME, &parts[0], 0) &&
        !curl.url_get(parsed, CURLUPART_HOST, &parts[1], 0) &&
        !curl.url_get(parsed, CURLUPART_PORT, &parts[2], CURLU_DEFAULT_PORT))
        origin = xasprintf("%s://%s:%s", parts[0], parts[1], parts[2]);
    for (size_t i = 0; i < COUNT(parts); i++)
        curl.free(parts[i]);
    curl.url_cleanup(parsed);
    return origin ? origin : fail_null("the registry named a malformed URL");
}

int http_check_origin(const char *origin, bool allow_plain)
{
    const char *host = strstr(origin, "://") + 3;
    if (offline() && !http_is_loopback(host))
        return fail(
            "offline: KERN_OFFLINE forbids connecting to %s; unset it, or use the built-in image 'host'",
            host);
    if (!str_after(origin, "https:") &&
        !(str_after(origin, "http:") && allow_plain && http_is_loopback(host)))
        return fail("refused to use %s: only a registry on loopback may go without TLS", origin);
    return 0;
}

static struct curl_slist *add_header(struct curl_slist *headers, const char *name, const char *value)
{
    scoped_str line = value ? xasprintf("%s: %s", name, value) : NULL;
    return line ? curl.slist_append(headers, line) : headers;
}

static int64_t stall_timeout(void)
{
    int64_t span;
    const char *text = env_value("KERN_STALL_TIMEOUT");
    return text && parse_duration(text, &span) == 0 && span >= SECOND ? span : STALL_SECONDS * SECOND;
}

/* libcurl reads the variables itself, and NO_PROXY too. */
static bool may_use_proxy(const char *origin)
{
    static const char *const variables[] = {"https_proxy", "HTTPS_PROXY", "http_proxy", "all_proxy",
                                            "ALL_PROXY"};
    const char *host = strstr(origin, "://") + 3;
    /* To a proxy, these names would mean the proxy's own machine. */
    if (str_after(host, "localhost:") || str_after(host, "127.0.0.1:") || str_after(host, "[::1]:"))
        return false;
    for (size_t i = 0; i < COUNT(variables); i++)
        if (env_value(variables[i]))
            return true;
    return false;
}

static void set_trust(CURL *handle, const char *authorities)
{
    if (*authorities) {
        curl.easy_setopt(handle, CURLOPT_CAINFO, authorities);
        curl.easy_setopt(handle, CURLOPT_PROXY_CAINFO, authorities);
    }
    if (env_value("SSL_CERT_DIR"))
        curl.easy_setopt(handle, CURLOPT_CAPATH, env_value("SSL_CERT_DIR"));
}

static CURLcode send_once(struct transfer *transfer, const char *url, const char *origin, char *detail)
{
    const struct http_request *request = transfer->request;
    bool own = !transfer->answer->redirected;
    CURL *handle = transfer->handle;
    scoped_str range = request->from ? xasprintf("bytes=%lld-", (long long)request->from) : NULL;
    struct curl_slist *headers = add_header(add_header(NULL, "Accept", request->accept), "Range", range);
    headers = add_header(headers, "Authorization", own ? request->authorization : NULL);
    curl.easy_reset(handle);
    curl.easy_setopt(handle, CURLOPT_URL, url);
    curl.easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
    curl.easy_setopt(handle, CURLOPT_USERAGENT, "kern/" KERN_VERSION);
    curl.easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl.easy_setopt(handle, CURLOPT_BUFFERSIZE, 512L << 10);
    curl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl.easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
    curl.easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl.easy_setopt(handle, CURLOPT_XFERINFODATA, transfer);
    curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, detail);
    curl.easy_setopt(handle, CURLOPT_OPENSOCKETFUNCTION, open_socket);
    curl.easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    curl.easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl.easy_setopt(handle, CURLOPT_HEADERDATA, transfer);
    curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl.easy_setopt(handle, CURLOPT_WRITEDATA, transfer);
    if (request->form && own)
        curl.easy_setopt(handle, CURLOPT_POSTFIELDS, request->form);
    set_trust(handle, request->authorities);
    if (!may_use_proxy(origin))
        curl.easy_setopt(handle, CURLOPT_NOPROXY, "*");
    CURLcode code = curl.easy_perform(handle);
    curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, NULL);
    curl.slist_free_all(headers);
    return code;
}

static int classify(const struct transfer *transfer, CURLcode code, const char *origin, const char *detail)
{
    struct http_answer *answer = transfer->answer;
    long proxy_status = 0;
    curl.easy_getinfo(transfer->handle, CURLINFO_HTTP_CONNECTCODE, &proxy_status);
    if (transfer->sink_failed)
        return -1;
    if (is_cancelled(transfer->request))
        return fail("cancelled");
    /* libcurl quotes a proxy's URL that it cannot use, password and all. */
    if (strchr(detail, '@'))
        return fail("the proxy's URL is not usable; check HTTPS_PROXY and ALL_PROXY");
    if (code == CURLE_ABORTED_BY_CALLBACK) {
        code = CURLE_OPERATION_TIMEDOUT;
        detail = "it stalled";
    }
    if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
        return fail("bad certificate at %s: %s; if a private authority signed it, name that in "
                    "SSL_CERT_FILE, or put it in ~/.config/containers/certs.d/HOST:PORT/ca.crt",
                    origin, detail);
    if (proxy_status >= 400) {
        answer->failure = proxy_status >= 500 ? HTTP_UNREACHABLE : HTTP_FATAL;
        return fail("the proxy refused to connect to %s (HTTP %ld); check HTTPS_PROXY and NO_PROXY", origin,
                    proxy_status);
    }
    if (code == CURLE_COULDNT_RESOLVE_HOST || code == CURLE_COULDNT_RESOLVE_PROXY ||
        code == CURLE_COULDNT_CONNECT || (code == CURLE_OPERATION_TIMEDOUT && !has_connected(transfer))) {
        answer->failure = HTTP_UNREACHABLE;
        return fail("offline: cannot reach %s: %s; check the network%s, or use the built-in image 'host'",
                    origin, detail, may_use_proxy(origin) ? " and the proxy" : "");
    }
    answer->failure = code == CURLE_OPERATION_TIMEDOUT ? HTTP_STALLED : HTTP_INTERRUPTED;
    if (code == CURLE_SSL_CONNECT_ERROR)
        return fail("no TLS with %s: %s; only a registry on loopback may go without", origin, detail);
    return fail("the connection to %s broke: %s; try again", origin, detail);
}

int http_perform(const struct http_request *request, struct http_answer *answer)
{
    scoped_str url = xstrdup(request->url);
    scoped_str home = origin_of(url);
    for (int hops = 0; hops <= REDIRECTS_MAX; hops++) {
        scoped_str origin = origin_of(url);
        http_answer_free(answer);
        *answer = (struct http_answer){.failure = HTTP_FATAL, .redirected = !str_is(origin, home)};
        struct transfer transfer = {thread_handle(), request, answer, .patience = stall_timeout(),
                                    .last_heard = now()};
        if (!origin || http_check_origin(origin, request->allow_plain) < 0)
            return -1;
        if (!transfer.handle)
            return fail("start libcurl");
        char detail[CURL_ERROR_SIZE] = "", *next = NULL;
        CURLcode code = send_once(&transfer, url, origin, detail);
        if (code != CURLE_OK && answer->body.len <= BODY_KEPT)
            return classify(&transfer, code, origin, *detail ? detail : curl.easy_strerror(code));
        curl_off_t retry_after = 0;
        curl.easy_getinfo(transfer.handle, CURLINFO_RESPONSE_CODE, &answer->status);
        curl.easy_getinfo(transfer.handle, CURLINFO_RETRY_AFTER, &retry_after);
        curl.easy_getinfo(transfer.handle, CURLINFO_REDIRECT_URL, &next);
        if (!next) {
            answer->retry_after = retry_after;
            answer->failure = HTTP_ANSWERED;
            return 0;
        }
        free(url);
        url = xstrdup(next);
    }
    return fail("the registry redirected more than %d times", REDIRECTS_MAX);
}

void http_answer_free(struct http_answer *answer)
{
    buf_free(&answer->challenges);
    buf_free(&answer->body);
}
