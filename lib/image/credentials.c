#include "image/credentials.h"

#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/base64.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/json.h"
#include "base/path.h"
#include "base/state.h"
#include "base/units.h"

#define HUB_SERVER "https://index.docker.io/v1/"
/* Long enough to unlock a keychain. */
#define HELPER_PATIENCE (60 * SECOND)

static void set_origin(struct credentials *found, char *origin)
{
    free(found->origin);
    found->origin = origin;
}

static char *basic_of(const char *user, const char *password)
{
    scoped_str pair = xasprintf("%s:%s", user, password);
    struct buf header = {0};
    buf_printf(&header, "Basic ");
    base64_encode(&header, pair, strlen(pair));
    return header.data;
}

/* Docker takes it wrapped, as base64(1) leaves it, and with no padding. A registry may not. */
static char *basic_of_encoded(const char *encoded)
{
    struct buf header = {0};
    buf_printf(&header, "Basic ");
    for (; *encoded; encoded++)
        buf_add(&header, encoded, (unsigned char)*encoded > ' ');
    while ((header.len - strlen("Basic ")) % 4)
        buf_add(&header, "=", 1);
    return header.data;
}

/* The server goes to the helper's stdin, and the secret comes from its stdout. */
static struct json *run_helper(char *program, const char *server)
{
    int in[2], out[2];
    if (pipe2(in, O_CLOEXEC) < 0)
        return fail_null("%m");
    scoped_fd question = in[0];
    write_all(in[1], server, strlen(server));
    close(in[1]);
    if (pipe2(out, O_CLOEXEC) < 0)
        return fail_null("%m");
    scoped_fd reply = out[0];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, question, 0);
    posix_spawn_file_actions_adddup2(&actions, out[1], 1);
    posix_spawn_file_actions_addopen(&actions, 2, "/dev/null", O_WRONLY, 0);
    pid_t pid;
    int cause = posix_spawnp(&pid, program, &actions, NULL, (char *[]){program, "get", NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(out[1]);
    if (cause)
        return fail_null("%s", cause == ENOENT ? "it is not installed" : strerror(cause));
    scoped_buf text = {0};
    if (wait_readable(reply, HELPER_PATIENCE) <= 0 || read_all(reply, &text, MIB) < 0)
        kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    struct json *answer = json_parse(text.data, text.len);
    return answer ? answer : fail_null("it has none for this registry");
}

static bool from_helper(const char *helper, const char *registry, struct credentials *found)
{
    if (!helper || !*helper || strchr(helper, '/'))
        return false;
    scoped_str program = xasprintf("docker-credential-%s", helper);
    scoped_json answer = run_helper(program, str_is(registry, "docker.io") ? HUB_SERVER : registry);
    const char *user = json_get_text(answer, "Username"), *secret = json_get_text(answer, "Secret");
    if (!user || !secret || !*secret) {
        set_origin(found,
                   xasprintf("%s gave none: %s", program, answer ? "its answer is empty" : last_error()));
        return false;
    }
    if (str_is(user, "<token>"))
        found->refresh_token = xstrdup(secret);
    else
        found->basic = basic_of(user, secret);
    set_origin(found, str_take(&program));
    return true;
}

/* Docker's keys may be URLs. podman's may name a namespace, and the longest wins. */
static const struct json *entry_for(const struct json *entries, const char *image)
{
    const struct json *best = NULL;
    size_t longest = 0;
    json_each (entry, entries) {
        const char *key = entry->key ? entry->key : "", *host = strstr(key, "://");
        scoped_str scope = host ? xstrndup(host + 3, strcspn(host + 3, "/")) : xstrdup(key);
        if (*scope && scope[strlen(scope) - 1] == '/')
            scope[strlen(scope) - 1] = '\0';
        const char *prefix =
            str_is(scope, "index.docker.io") || str_is(scope, "registry-1.docker.io") ? "docker.io" : scope;
        if (strlen(prefix) > longest && path_within(image, prefix)) {
            best = entry;
            longest = strlen(prefix);
        }
    }
    return best;
}

static bool from_entry(const struct json *entry, struct credentials *found)
{
    const char *encoded = json_get_text(entry, "auth"), *token = json_get_text(entry, "identitytoken");
    const char *user = json_get_text(entry, "username"), *password = json_get_text(entry, "password");
    if (token && *token)
        found->refresh_token = xstrdup(token);
    else if (encoded && *encoded)
        found->basic = basic_of_encoded(encoded);
    else if (user && password)
        found->basic = basic_of(user, password);
    return found->basic || found->refresh_token;
}

static bool from_file(const char *path, const char *registry, const char *image, struct credentials *found)
{
    if (access(path, F_OK) < 0 && !str_is(path, env_value("REGISTRY_AUTH_FILE")))
        return false;
    scoped_json file = json_parse_file(AT_FDCWD, path, 4 * MIB);
    if (!file)
        set_origin(found, xasprintf("%s could not be read: %s", path, last_error()));
    if (from_helper(json_text(entry_for(json_get(file, "credHelpers"), image)), registry, found) ||
        from_helper(json_get_text(file, "credsStore"), registry, found))
        return true;
    if (!from_entry(entry_for(json_get(file, "auths"), image), found))
        return false;
    set_origin(found, xstrdup(path));
    return true;
}

struct credentials credentials_find(const char *registry, const char *repository)
{
    scoped_str home = state_home();
    scoped_str image = xasprintf("%s/%s", registry, repository);
    const char *config = env_value("XDG_CONFIG_HOME"), *docker = env_value("DOCKER_CONFIG");
    const char *const files[][2] = {
        {env_value("REGISTRY_AUTH_FILE"), ""},
        {env_value("XDG_RUNTIME_DIR"), "/containers/auth.json"},
        {config ? config : home, config ? "/containers/auth.json" : "/.config/containers/auth.json"},
        {docker ? docker : home, docker ? "/config.json" : "/.docker/config.json"},
    };
    struct credentials found = {0};
    for (size_t i = 0; i < COUNT(files); i++) {
        scoped_str path = files[i][0] ? xasprintf("%s%s", files[i][0], files[i][1]) : NULL;
        if (path && from_file(path, registry, image, &found))
            break;
    }
    return found;
}

void credentials_free(struct credentials *credentials)
{
    free(credentials->basic);
    free(credentials->refresh_token);
    free(credentials->origin);
}
