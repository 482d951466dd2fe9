#include "net/upstream.h"

#include <ctype.h>

#include "base/base64.h"
#include "base/state.h"

static char *basic_header(const char *escaped, size_t len)
{
    scoped_buf plain = {0};
    for (size_t i = 0; i < len; i++) {
        char byte = escaped[i];
        if (byte == '%' && i + 2 < len && isxdigit((unsigned char)escaped[i + 1]) &&
            isxdigit((unsigned char)escaped[i + 2])) {
            byte = (char)strtoul((char[]){escaped[i + 1], escaped[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        buf_add(&plain, &byte, 1);
    }
    struct buf line = {0};
    buf_printf(&line, "Proxy-Authorization: Basic ");
    base64_encode(&line, plain.data, plain.len);
    buf_printf(&line, "\r\n");
    return line.data;
}

int upstream_from_env(bool tunnel, struct upstream *upstream)
{
    const char *lower = tunnel ? "https_proxy" : "http_proxy", *upper = tunnel ? "HTTPS_PROXY" : "HTTP_PROXY";
    const char *name = env_value(lower) ? lower : upper, *url = env_value(name);
    *upstream = (struct upstream){.authorization = ""};
    if (!url)
        return 0;
    const char *host = str_after(url, "http://") ? url + strlen("http://") : url, *at = strrchr(host, '@');
    /* The value is not shown: it may hold a password. */
    if (strstr(host, "://") ||
        endpoint_parse(at ? at + 1 : host, strcspn(at ? at + 1 : host, "/"), &upstream->at) < 0)
        return fail("%s is not http://[USER:PASSWORD@]HOST[:PORT], the one kind of proxy that kern-egress "
                    "can go through",
                    name);
    if (at)
        upstream->authorization = basic_header(host, (size_t)(at - host));
    upstream->at.port = upstream->at.port ? upstream->at.port : 80;
    return 0;
}

bool upstream_bypassed(const char *no_proxy, const struct endpoint *to)
{
    /* The proxy would take it for its own. */
    if (host_is_loopback(to->host))
        return true;
    scoped_str list = xstrdup(no_proxy ? no_proxy : "");
    for (char *rest = list, *word; (word = strsep(&rest, ", "));) {
        struct endpoint entry;
        const char *name = word + strspn(word, "*.");
        if (str_is(word, "*"))
            return true;
        if (endpoint_parse(name, strlen(name), &entry) < 0)
            continue;
        entry.port = entry.port ? entry.port : to->port;
        if (allowlist_has_host(&(struct allowlist){&entry, .count = 1}, to))
            return true;
    }
    return false;
}
