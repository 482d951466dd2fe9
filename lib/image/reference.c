#include "image/reference.h"

#include "base/fd.h"
#include "base/image_dir.h"
#include "base/path.h"
#include "base/units.h"
#include "image/digest.h"

#define LOWER_ALNUM "abcdefghijklmnopqrstuvwxyz0123456789"
#define ALNUM LOWER_ALNUM "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

enum {
    NAME_MAX_LEN = 255,
    TAG_MAX_LEN = 128,
    ID_MIN_LEN = 12
};

/* Runs of lower-case letters and digits, joined by "/", ".", "_", "__" or dashes. */
static bool is_repository(const char *at)
{
    for (size_t run; (run = strspn(at, LOWER_ALNUM));) {
        at += run;
        if (!*at)
            return true;
        at += *at == '-' ? strspn(at, "-") : str_after(at, "__") ? 2 : strchr("/._", *at) != NULL;
    }
    return false;
}

static bool is_tag(const char *tag)
{
    size_t len = strspn(tag, ALNUM "_.-");
    return len && len <= TAG_MAX_LEN && !tag[len] && !strchr(".-", *tag);
}

static bool is_registry(const char *host)
{
    size_t len = strspn(host, ALNUM) ? strspn(host, ALNUM ".-") : 0;
    if (*host == '[') {
        len = 1 + strspn(host + 1, "0123456789abcdefABCDEF:");
        len = len > 2 && host[len] == ']' ? len + 1 : 0;
    }
    int64_t port = 0;
    return len &&
           (!host[len] || (host[len] == ':' && parse_count(host + len + 1, 65535, &port) == 0 && port));
}

static int parse_registry_name(const char *text, struct reference *reference)
{
    if (strstr(text, "://"))
        return fail("leave out the scheme, as in HOST/NAME:TAG");
    if (str_after(text, "docker-daemon:") || str_after(text, "containers-storage:"))
        return fail("kern has its own store; use docker save or podman save, then docker-archive:FILE");
    if (*text && strchr("/.~", *text))
        return fail("for a path, write oci:DIR, rootfs:DIR, oci-archive:FILE or docker-archive:FILE");
    scoped_str copy = xstrdup(text);
    char *pinned = copy, *name = strsep(&pinned, "@"), *tag = strchr(path_base(name), ':');
    struct digest digest;
    if (pinned && digest_parse(pinned, &digest) < 0)
        return -1;
    if (tag)
        *tag++ = '\0';
    if (tag && !is_tag(tag))
        return fail("a tag is 1 to %d letters, digits, '_', '.' and '-'", TAG_MAX_LEN);

    /* As Docker has it, the first part is a host only if it could not be anything else. */
    const char *registry = "docker.io";
    size_t first = strcspn(name, "/");
    if (name[first] && (strcspn(name, ".:") < first || str_after(name, "localhost/")))
        registry = strsep(&name, "/");
    if (!is_registry(registry))
        return fail("'%s' is no HOST[:PORT]", registry);
    if (!is_repository(name))
        return fail("a name is lower-case letters and digits, joined by '/', '.', '_' or '-'");
    bool hub =
        str_in(registry, (const char *[]){"docker.io", "index.docker.io", "registry-1.docker.io", NULL});
    /* What the full name adds does not count, or a name that kern prints could be too long to give back. */
    const char *own = hub && str_after(name, "library/") ? name + strlen("library/") : name;
    if (strlen(registry) > NAME_MAX_LEN || strlen(own) > NAME_MAX_LEN)
        return fail("the name is longer than %d characters", NAME_MAX_LEN);
    reference->registry = xstrdup(hub ? "docker.io" : registry);
    reference->repository = xasprintf("%s%s", hub && !strchr(name, '/') ? "library/" : "", name);
    reference->version = xstrdup(pinned ? pinned : tag ? tag : "latest");
    reference->name = xasprintf("%s/%s%c%s", reference->registry, reference->repository, pinned ? '@' : ':',
                                reference->version);
    return 0;
}

/* Both a path and a tag may hold colons: the path is the longest start that exists. */
static int parse_local(const char *scheme, const char *text, bool tagged, struct reference *reference)
{
    if (!*text)
        return fail("a path must follow %s", scheme);
    scoped_str path = xstrdup(text);
    for (char *colon; tagged && access(path, F_OK) < 0 && (colon = strrchr(path, ':')) && colon != path;)
        *colon = '\0';
    const char *tag = text + strlen(path);
    reference->version = *tag && tag[1] ? xstrdup(tag + 1) : NULL;
    /* /dev/stdin and <(…) lead to a pipe, which has no path of its own. */
    reference->path =
        str_after(path, "/dev/") || str_after(path, "/proc/self/fd/") ? xstrdup(path) : path_absolute(path);
    if (!reference->path)
        return fail("%m");
    reference->name = xasprintf("%s%s%s", scheme, reference->path, reference->version ? tag : "");
    return 0;
}

static int parse(const char *text, struct reference *reference)
{
    static const struct {
        const char *scheme;
        enum source_kind kind;
    } locals[] = {{"oci:", SOURCE_OCI_DIR},
                  {"oci-archive:", SOURCE_ARCHIVE},
                  {"docker-archive:", SOURCE_ARCHIVE},
                  {ROOTFS_PREFIX, SOURCE_READY}};
    if (str_is(text, HOST_IMAGE)) {
        reference->kind = SOURCE_READY;
        reference->name = xstrdup(text);
        return 0;
    }
    for (size_t i = 0; i < COUNT(locals); i++) {
        const char *rest = str_after(text, locals[i].scheme);
        if (rest) {
            reference->kind = locals[i].kind;
            return parse_local(locals[i].scheme, rest, locals[i].kind != SOURCE_READY, reference);
        }
    }
    const char *hex = str_after(text, DIGEST_PREFIX) ?: text;
    if (strlen(hex) >= ID_MIN_LEN && !hex[strspn(hex, "0123456789abcdef")])
        reference->id = xstrdup(hex);
    return parse_registry_name(str_after(text, "docker://") ? text + strlen("docker://") : text, reference);
}

int reference_parse(const char *text, struct reference *reference)
{
    *reference = (struct reference){0};
    if (parse(text, reference) == 0)
        return 0;
    /* What stands before an "@" that a host and a name follow is USER:PASSWORD. */
    const char *at = strrchr(text, '@');
    if (at && str_after(at, "@" DIGEST_PREFIX))
        at = memrchr(text, '@', (size_t)(at - text));
    if (at && strchr(at, '/'))
        return fail("malformed image reference '...%s': credentials come from docker login or podman login",
                    at);
    return fail("malformed image reference '%s': %s", text, last_error());
}

void reference_free(struct reference *reference)
{
    free(reference->name);
    free(reference->registry);
    free(reference->repository);
    free(reference->version);
    free(reference->path);
    free(reference->id);
    *reference = (struct reference){0};
}
