#include "net/proxy_request.h"

#include <strings.h>

#include "base/units.h"

static char *next_line(char **rest)
{
    char *line = strsep(rest, "\n");
    size_t len = line ? strlen(line) : 0;
    if (len && line[len - 1] == '\r')
        line[len - 1] = '\0';
    return line;
}

static bool is_header(const char *line, const char *name)
{
    return strncasecmp(line, name, strlen(name)) == 0 && line[strlen(name)] == ':';
}

static int parse_target(const char *target, struct proxy_request *request)
{
    if (!request->tunnel && strncasecmp(target, "http://", strlen("http://")) != 0)
        return fail("this is a proxy: it takes CONNECT, or a whole http:// URL");
    target += request->tunnel ? 0 : strlen("http://");
    size_t len = request->tunnel ? strlen(target) : strcspn(target, "/?#");
    if (endpoint_parse(target, len, &request->to) < 0)
        return fail("the request names no valid host");
    if (!request->to.port)
        request->to.port = request->tunnel ? 443 : 80;
    request->authority = xstrndup(target, len);
    request->path = request->tunnel ? NULL : xasprintf("%s%s", target[len] == '/' ? "" : "/", target + len);
    return 0;
}

static int note_body_length(const char *line, struct proxy_request *request, bool *framed)
{
    bool chunked = is_header(line, "transfer-encoding");
    if (request->tunnel || (!chunked && !is_header(line, "content-length")))
        return 0;
    const char *value = strchr(line, ':') + 1;
    value += strspn(value, " \t");
    size_t len = strlen(value);
    while (len && strchr(" \t", value[len - 1]))
        len--;
    scoped_str number = xstrndup(value, len);
    request->body_len = INT64_MAX;
    if (*framed || (!chunked && parse_count(number, INT64_MAX - 1, &request->body_len) < 0))
        return fail("the body's length is malformed, or given twice");
    *framed = true;
    return 0;
}

int proxy_request_parse(const char *head, size_t len, struct proxy_request *request)
{
    *request = (struct proxy_request){0};
    scoped_str copy = xstrndup(head, len);
    if (strlen(copy) != len)
        return fail("the request holds a NUL byte");
    char *rest = copy, *line = next_line(&rest);
    if (strchr(line, '\r'))
        return fail("the request line is malformed");
    const char *method = strsep(&line, " "), *target = strsep(&line, " ");
    if (!*method || method[strspn(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-")] ||
        !(str_is(line, "HTTP/1.1") || str_is(line, "HTTP/1.0")))
        return fail("the request line is malformed");
    request->method = xstrdup(method);
    request->version = xstrdup(line);
    request->tunnel = str_is(method, "CONNECT");
    if (parse_target(target, request) < 0)
        return -1;
    buf_add(&request->headers, "", 0);
    request->body_len = request->tunnel ? INT64_MAX : 0;
    bool framed = false;
    while ((line = next_line(&rest)) && *line) {
        if (strchr(line, '\r') || *line == ':' || line[strcspn(line, ": \t")] != ':')
            return fail("a header is malformed");
        if (note_body_length(line, request, &framed) < 0)
            return -1;
        /* Host is written anew, so that it cannot name another site behind the same address. */
        if (!is_header(line, "host") && !is_header(line, "connection") && !is_header(line, "keep-alive") &&
            strncasecmp(line, "proxy-", strlen("proxy-")) != 0)
            buf_printf(&request->headers, "%s\r\n", line);
    }
    return 0;
}

void proxy_request_write(const struct proxy_request *request, bool via_proxy, const char *extra,
                         struct buf *into)
{
    const char *authority = request->authority;
    if (request->tunnel) {
        bool v6 = strchr(request->to.host, ':');
        buf_printf(into, "CONNECT %s%s%s:%d HTTP/1.1\r\nHost: %s\r\n%s\r\n", v6 ? "[" : "", request->to.host,
                   v6 ? "]" : "", request->to.port, authority, extra);
        return;
    }
    /* One request to a connection: the client's next one may be for another host. */
    buf_printf(into, "%s %s%s%s %s\r\nHost: %s\r\n%sConnection: close\r\n%s\r\n", request->method,
               via_proxy ? "http://" : "", via_proxy ? authority : "", request->path, request->version,
               authority, request->headers.data, extra);
}

void proxy_request_free(struct proxy_request *request)
{
    free(request->method);
    free(request->version);
    free(request->authority);
    free(request->path);
    buf_free(&request->headers);
}
