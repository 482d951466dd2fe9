#include "setup/command.h"

#include <netdb.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/state.h"
#include "base/units.h"
#include "image/helper_box.h"
#include "mirrors/mirrors.h"
#include "net/upstream.h"
#include "setup/secrets.h"
#include "spec/wording.h"

#define OUTPUT_SHOWN (32 * KIB)
#define BETWEEN_WORDS " \t\n\"'=;&|()<>"

/* An index of the user's own may be at an address that is otherwise closed. */
static void allow_index(struct settings *box, const char *url)
{
    struct endpoint index;
    struct addrinfo *found;
    scoped_str plain = without_credentials(url);
    const char *host = strstr(plain, "://");
    if (!host || endpoint_parse(host + 3, strcspn(host + 3, "/"), &index) < 0 ||
        getaddrinfo(index.host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return;
    int port = index.port ?: strstr(plain, "https://") ? 443 : 80;
    for (const struct addrinfo *at = found; at; at = at->ai_next) {
        char text[NI_MAXHOST];
        struct in6_addr address;
        if (getnameinfo(at->ai_addr, at->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST) != 0 ||
            !address_parse(text, &address) || !address_is_local(&address))
            continue;
        settings_give(box, SETTING(egress), xasprintf("[%s]:%d", text, port));
        if (!address_parse(index.host, &address))
            settings_give(box, SETTING(egress), xasprintf("%s:%d", index.host, port));
    }
    freeaddrinfo(found);
}

static void allow_indexes(struct settings *box, const char *command)
{
    const char *const *options = LIST("-i", "--index-url", "--extra-index-url", "--index", "--default-index",
                                      "--find-links", "--registry");
    scoped_mirrors mirrors = mirrors_read(&(struct strv){0});
    scoped_str words = xstrdup(command);
    const char *before = "";
    for (size_t i = 0; i < mirrors.urls.count; i++)
        allow_index(box, mirrors.urls.items[i]);
    for (char *rest = words, *word; (word = strsep(&rest, BETWEEN_WORDS)); before = *word ? word : before)
        if (str_in(before, options))
            allow_index(box, word);
}

static void give_network(struct settings *box, const struct settings *asked)
{
    settings_give(box, SETTING(host_network), asked->setup_host_network ? "host" : "none");
    for (size_t i = 0; i < asked->setup_egress.count; i++)
        settings_give(box, SETTING(egress), asked->setup_egress.items[i]);
    if (box->host_network || box->egress.count)
        return;
    settings_give(box, SETTING(egress), ANY_HOST);
    settings_give(box, SETTING(egress_private), NULL);
    allow_indexes(box, asked->setup);
}

static void give_variables(struct settings *box, const struct settings *asked)
{
    /* The image is the command's to change, whatever Debian has marked its Python as. */
    settings_give(box, SETTING(env), "PIP_BREAK_SYSTEM_PACKAGES=1");
    settings_give(box, SETTING(env), "PIP_ROOT_USER_ACTION=ignore");
    settings_give(box, SETTING(env), "DEBIAN_FRONTEND=noninteractive");
    /* Or a package from among the set-up's files would be a link to where those were. */
    settings_give(box, SETTING(env), "npm_config_install_links=true");
    for (size_t i = 0; i < asked->setup_env.count; i++)
        settings_give(box, SETTING(env), asked->setup_env.items[i]);
    /* The host's network may need the host's proxy. kern-egress finds that by itself. */
    static const char *const proxies[] = {"http_proxy", "https_proxy", "no_proxy",
                                          "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"};
    for (size_t i = 0; box->host_network && i < COUNT(proxies); i++)
        settings_give(box, SETTING(env), proxies[i]);
}

static struct settings box_for(const struct settings *asked, const char *image, const char *workdir)
{
    struct settings box = {0};
    settings_give(&box, SETTING(timeout), xasprintf("%.3f", (double)MAX(asked->setup_timeout, MS) / SECOND));
    give_network(&box, asked);
    settings_give(&box, SETTING(memory), "8G");
    settings_give(&box, SETTING(pids), "2048");
    settings_give(&box, SETTING(disk),
                  asked->setup_disk ? xasprintf("%lld", (long long)asked->setup_disk) : "none");
    settings_give(&box, SETTING(image_dir), image);
    settings_give(&box, SETTING(write_through), NULL);
    box.isolation = asked->isolation;
    settings_give(&box, SETTING(user), "0"); /* which kern-landlock is not given */
    settings_give(&box, SETTING(workdir), workdir);
    /* Packages bring setuid files. The store is closed to others, and a box mounts it nosuid. */
    settings_give(&box, SETTING(allow_setid), NULL);
    give_variables(&box, asked);
    return box;
}

/* Keeps the end of it. A terminal gets it as it comes. */
static void collect_output(int from, int to, struct buf *tail)
{
    char chunk[4096];
    bool live = isatty(to);
    for (ssize_t got; (got = TEMP_FAILURE_RETRY(read(from, chunk, sizeof chunk))) > 0;) {
        if (live)
            write_all(to, chunk, (size_t)got);
        buf_add(tail, chunk, (size_t)got);
        if (tail->len > 2 * OUTPUT_SHOWN) {
            memmove(tail->data, tail->data + tail->len - OUTPUT_SHOWN, OUTPUT_SHOWN);
            tail->len = OUTPUT_SHOWN;
        }
    }
}

static bool has_any(const struct buf *output, const char *const *phrases)
{
    for (; *phrases; phrases++)
        if (memmem(output->data, output->len, *phrases, strlen(*phrases)))
            return true;
    return false;
}

/* Whether the caller has a file by that name, which the command was not given. */
static bool is_left_behind(const struct setup *setup, const char *word)
{
    struct stat info;
    scoped_str name = path_clean(str_after(word, "/workspace/") ?: word);
    const char *const places[] = {setup->settings->workspace, "."};
    for (size_t i = 0; i < setup->count; i++)
        if (str_is(setup->files[i].name, name))
            return false;
    for (size_t i = 0; i < COUNT(places); i++) {
        scoped_str path = places[i] ? path_join(places[i], name) : NULL;
        if (path && stat(path, &info) == 0 && S_ISREG(info.st_mode))
            return true;
    }
    return false;
}

/* The first that the output complains of, or NULL. */
static char *find_left_behind(const struct setup *setup, const struct buf *output)
{
    scoped_str words = xasprintf("%s package.json package-lock.json pyproject.toml", setup->settings->setup);
    for (char *rest = words, *word; (word = strsep(&rest, BETWEEN_WORDS));)
        if (*word && has_any(output, LIST(word)) && is_left_behind(setup, word))
            return xstrdup(word);
    return NULL;
}

/* What may help after an exit code, with "; " ahead of it, or "". */
static char *advise(const struct setup *setup, const struct json *verdict, const struct buf *output)
{
    const struct settings *settings = setup->settings;
    scoped_buf refused = {0};
    scoped_str missing = find_left_behind(setup, output);
    json_each (host, json_get(verdict, "egress_denied"))
        buf_printf(&refused, "%s%s", refused.len ? ", " : "", host->text);
    if (missing)
        return xasprintf("; it does not see %s unless that is named in %s", missing, WORD(setup_files));
    if (refused.len && settings->setup_egress.count)
        return xasprintf("; %s refused %s", WORD(setup_egress), refused.data);
    if (has_any(output,
                LIST("E401", "401 Unauthorized", "401 Error", "401 Client Error", "error 401", "User for ")))
        return xasprintf(
            "; a server wants credentials (HTTP 401), which a set-up gets only from the variables named "
            "in %s, such as PIP_INDEX_URL or NPM_TOKEN",
            WORD(setup_env));
    bool is_filtered = !settings->setup_host_network && !settings->setup_egress.count;
    if (is_filtered &&
        (refused.len ||
         has_any(output, LIST("Connection refused", "ECONNREFUSED", "Failed to connect", "resolve",
                              "name resolution", "EAI_AGAIN", "bad address", "unreachable", "UnknownHost"))))
        return xasprintf(
            "; it has only an HTTP proxy, and not the host's loopback or link-local addresses%s%s; %s host "
            "gives it the host's whole network",
            refused.len ? ", and was refused " : "", refused.data ?: "", WORD(setup_host_network));
    return xstrdup("");
}

static int explain_failure(const struct json *verdict, const char *advice)
{
    const struct json *fault = json_get(verdict, "fault");
    const char *type = json_get_text(fault, "type");
    const char *setup = WORD(setup);
    if (!verdict)
        return fail_about(KEY(setup), "%s was killed, and nothing was stored", setup);
    /* The verdict's own remedies name the options of the run, which do not apply here. */
    if (str_is(type, "timeout"))
        return fail_about(KEY(setup_timeout), "%s ran past its deadline, and nothing was stored; raise %s",
                          setup, WORD(setup_timeout));
    if (str_is(type, "oom"))
        return fail_about(KEY(setup),
                          "%s used more than 8 GiB of memory, and nothing was stored; run fewer jobs at once",
                          setup);
    if (str_is(type, "disk_full"))
        return fail_about(KEY(setup_disk), "%s wrote more than its cap, and nothing was stored; raise %s",
                          setup, WORD(setup_disk));
    if (type)
        return fail_about(KEY(setup), "%s ended in %s, and nothing was stored: %s", setup, type,
                          json_get_text(fault, "message"));
    return fail_about(KEY(setup), "%s exited with %d, and nothing was stored%s", setup,
                      (int)json_get_count(verdict, "exit_code"), advice);
}

int setup_run_command(const struct setup *setup, const char *image, const char *workdir)
{
    const struct settings *asked = setup->settings;
    struct helper_box box;
    scoped_buf tail = {0};
    for (size_t i = 0; i < asked->setup_env.count; i++)
        if (!env_value(asked->setup_env.items[i]))
            return fail_about(KEY(setup_env), "%s names %s, which is not set; set it, or leave it out",
                              WORD(setup_env), asked->setup_env.items[i]);
    struct upstream via[2];
    if (!asked->setup_host_network &&
        (upstream_from_env(false, &via[0]) < 0 || upstream_from_env(true, &via[1]) < 0))
        return fail_about(KEY(setup), "%s; %s host leaves the proxy to the command", last_error(),
                          WORD(setup_host_network));
    struct settings settings = box_for(asked, image, workdir);
    if (helper_box_start(&box, &settings, NULL, (char *[]){"/bin/sh", "-c", (char *)asked->setup, NULL},
                         true) < 0)
        return -1;
    collect_output(box.output, setup->output, &tail);
    close(box.output);
    scoped_json verdict = helper_box_finish(&box);
    if (json_get_count(verdict, "exit_code") == 0)
        return 0;
    buf_add(&tail, "\n", tail.len && tail.data[tail.len - 1] != '\n');
    secrets_blot_out(&asked->setup_env, &tail);
    if (!isatty(setup->output))
        write_all(setup->output, tail.data, tail.len);
    scoped_str advice = advise(setup, verdict, &tail);
    return explain_failure(verdict, advice);
}
