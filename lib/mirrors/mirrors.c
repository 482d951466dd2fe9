#include "mirrors/mirrors.h"

#include <ctype.h>

#include "base/authorities.h"
#include "base/config_file.h"
#include "base/fd.h"
#include "base/state.h"

#define SEPARATORS " \t\n\"',{}"

char *without_credentials(const char *text)
{
    struct buf plain = {0};
    for (const char *host; (host = strstr(text, "://"));) {
        host += strlen("://");
        buf_add(&plain, text, (size_t)(host - text));
        const char *at = memrchr(host, '@', strcspn(host, "/ \t\n"));
        text = at ? at + 1 : host;
    }
    buf_add(&plain, text, strlen(text));
    return plain.data;
}

/* The URLs in a value, as a box may see them, with a space between them. A query can hold a token. */
static char *take_urls(struct mirrors *mirrors, const char *value)
{
    struct buf list = {0};
    scoped_str words = without_credentials(value ?: "");
    for (char *rest = words, *word; (word = strsep(&rest, SEPARATORS));) {
        if (!strstr(word, "://"))
            continue;
        word[strcspn(word, "?")] = '\0';
        buf_printf(&list, "%s%s", list.len ? " " : "", word);
        strv_add(&mirrors->urls, word);
    }
    return list.data;
}

static void set(struct mirrors *mirrors, const char *name, const char *value)
{
    if (value && *value)
        strv_add_owned(&mirrors->variables, xasprintf("%s=%s", name, value));
}

static void trust(struct mirrors *mirrors, const char *path)
{
    scoped_str home = path && str_after(path, "~/") ? state_home() : NULL;
    scoped_str whole = home ? xasprintf("%s%s", home, path + 1) : NULL;
    if (path && *path && !strv_has(&mirrors->authorities, whole ?: path))
        strv_add(&mirrors->authorities, whole ?: path);
}

static void read_xdg(struct config *config, const char *name, enum dialect dialect)
{
    scoped_str home = state_home();
    scoped_str usual = home ? xasprintf("%s/.config", home) : NULL;
    config_read(config, env_value("XDG_CONFIG_HOME") ?: usual, name, dialect);
}

/* What pip and uv have in common. Each is a list with spaces, or NULL. */
struct python_indexes {
    char *main, *extra, *links, *trusted;
    bool is_offline;
};

static void python_indexes_free(struct python_indexes *indexes)
{
    free(indexes->main);
    free(indexes->extra);
    free(indexes->links);
    free(indexes->trusted);
}

static const char *pip_value(const struct config *config, const char *variable, const char *key)
{
    return env_value(variable) ?: config_get(config, "install", key) ?: config_get(config, "global", key);
}

static struct python_indexes read_pip(struct mirrors *mirrors)
{
    scoped_config config = {0};
    scoped_str home = state_home();
    const char *named = env_value("PIP_CONFIG_FILE");
    if (!str_is(named, "/dev/null")) {
        config_read(&config, "/etc/xdg", "/pip/pip.conf", DIALECT_PIP);
        config_read(&config, "/etc", "/pip.conf", DIALECT_PIP);
        config_read(&config, home, "/.pip/pip.conf", DIALECT_PIP);
        read_xdg(&config, "/pip/pip.conf", DIALECT_PIP);
        config_read(&config, env_value("VIRTUAL_ENV"), "/pip.conf", DIALECT_PIP);
        config_read(&config, named, "", DIALECT_PIP);
    }
    trust(mirrors, pip_value(&config, "PIP_CERT", "cert"));
    const char *trusted = pip_value(&config, "PIP_TRUSTED_HOST", "trusted-host");
    const char *no_index = pip_value(&config, "PIP_NO_INDEX", "no-index") ?: "0";
    return (struct python_indexes){
        take_urls(mirrors, pip_value(&config, "PIP_INDEX_URL", "index-url")),
        take_urls(mirrors, pip_value(&config, "PIP_EXTRA_INDEX_URL", "extra-index-url")),
        take_urls(mirrors, pip_value(&config, "PIP_FIND_LINKS", "find-links")),
        trusted ? xstrdup(trusted) : NULL,
        (*no_index && strchr("1tTyY", *no_index)) || strcasecmp(no_index, "on") == 0};
}

/* index = [{url = "…"}, …] says the same as tables that are headed [[index]]. */
static void unfold_indexes(struct config *config)
{
    scoped_buf tables = {0};
    for (const char *at = config_get(config, "", "index") ?: ""; *at; at++)
        if (*at == '{')
            buf_printf(&tables, "\n[[index]]\n");
        else
            buf_add(&tables, strchr(",}", *at) ? "\n" : at, 1);
    if (tables.len)
        config_parse(config, tables.data, DIALECT_TOML);
}

/* Adds the [[index]] tables to those lists, each as [NAME=]URL. */
static void list_indexes(const struct config *config, struct buf *main, struct buf *extra)
{
    for (size_t start = 0, end; start < config->count; start = end) {
        for (end = start + 1; end < config->count && *config->items[end].key;)
            end++;
        const struct config table = {config->items + start, end - start};
        const char *url = config_get(&table, "index", "url"), *name = config_get(&table, "index", "name");
        bool is_main = str_is(config_get(&table, "index", "default"), "true");
        if (!url || str_is(config_get(&table, "index", "explicit"), "true"))
            continue;
        main->len = is_main ? 0 : main->len;
        buf_printf(is_main ? main : extra, " %s%s%s", name ?: "", name ? "=" : "", url);
    }
}

static const char *uv_value(const struct config *config, const char *variable, const char *key)
{
    return env_value(variable) ?: config_get(config, "pip", key) ?: config_get(config, "", key);
}

static struct python_indexes read_uv(struct mirrors *mirrors)
{
    scoped_config config = {0};
    scoped_buf main = {0};
    scoped_buf extra = {0};
    if (env_value("UV_CONFIG_FILE")) {
        config_read(&config, env_value("UV_CONFIG_FILE"), "", DIALECT_TOML);
    } else if (!env_value("UV_NO_CONFIG")) {
        config_read(&config, "/etc", "/uv/uv.toml", DIALECT_TOML);
        read_xdg(&config, "/uv/uv.toml", DIALECT_TOML);
    }
    unfold_indexes(&config);
    buf_printf(&extra, "%s %s", env_value("UV_INDEX") ?: "",
               uv_value(&config, "UV_EXTRA_INDEX_URL", "extra-index-url") ?: "");
    list_indexes(&config, &main, &extra);
    const char *named = env_value("UV_DEFAULT_INDEX") ?: env_value("UV_INDEX_URL") ?: main.data;
    const char *trusted = env_value("UV_INSECURE_HOST");
    return (struct python_indexes){
        take_urls(mirrors, named ?: uv_value(&config, "UV_INDEX_URL", "index-url")),
        take_urls(mirrors, extra.data), .trusted = trusted ? xstrdup(trusted) : NULL};
}

/* pip takes no NAME= ahead of a URL. */
static void set_for_pip(struct mirrors *mirrors, const char *name, const char *list)
{
    scoped_buf urls = {0};
    scoped_str words = xstrdup(list ?: "");
    for (char *rest = words, *word; (word = strsep(&rest, " "));) {
        size_t label = strcspn(word, "=:");
        buf_printf(&urls, "%s%s", urls.len ? " " : "", word[label] == '=' ? word + label + 1 : word);
    }
    set(mirrors, name, urls.data);
}

/* Whichever of the two has no settings takes the other's, or it would ask the public index. */
static void read_python(struct mirrors *mirrors, const struct strv *given)
{
    struct python_indexes pip = read_pip(mirrors), uv = read_uv(mirrors);
    const struct python_indexes *for_pip = pip.main || pip.extra ? &pip : &uv;
    const struct python_indexes *for_uv = uv.main || uv.extra ? &uv : &pip;
    set_for_pip(mirrors, "PIP_INDEX_URL", for_pip->main);
    set_for_pip(mirrors, "PIP_EXTRA_INDEX_URL", for_pip->extra);
    set(mirrors, "PIP_FIND_LINKS", pip.links);
    set(mirrors, "PIP_NO_INDEX", pip.is_offline ? "1" : NULL);
    set(mirrors, "PIP_TRUSTED_HOST", pip.trusted ?: for_pip->trusted);
    set(mirrors, "UV_DEFAULT_INDEX", strv_after(given, "UV_INDEX_URL=") ? NULL : for_uv->main);
    set(mirrors, "UV_INDEX", strv_after(given, "UV_EXTRA_INDEX_URL=") ? NULL : for_uv->extra);
    set(mirrors, "UV_INSECURE_HOST", uv.trusted ?: for_uv->trusted);
    python_indexes_free(&pip);
    python_indexes_free(&uv);
}

static bool ends_in(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && str_is(text + strlen(text) - strlen(end), end);
}

/* NAME, if the whole value is ${NAME}. */
static char *variable_named(const char *value)
{
    return str_after(value, "${") && strchr(value, '}') == strchr(value, '\0') - 1
               ? xstrndup(value + 2, strcspn(value + 2, "?}"))
               : NULL;
}

/* A token that is written in the file stands for $NPM_TOKEN, unless there are several, of which all but one
 * would go to the wrong registry. */
static void add_npm_credential(struct mirrors *mirrors, const struct config *config,
                               const struct config_entry *entry, const struct strv *given)
{
    scoped_str named = variable_named(entry->value);
    bool is_the_token = ends_in(entry->key, ":_authToken");
    each_item (other, config)
        is_the_token &= !ends_in(other->key, ":_authToken") || str_is(other->value, entry->value);
    const char *name = named ?: is_the_token ? "NPM_TOKEN" : NULL;
    scoped_str prefix = name ? xasprintf("%s=", name) : NULL;
    if (prefix && strv_after(given, prefix))
        buf_printf(&mirrors->npmrc, "%s=${%s}\n", entry->key, name);
}

static void read_npm(struct mirrors *mirrors, const struct strv *given)
{
    scoped_config config = {0};
    scoped_buf variables = {0};
    scoped_str home = state_home();
    buf_add(&variables, "", 0);
    for (char **item = environ; *item; item++) {
        const char *at = *item + strlen("npm_config_");
        if (strncasecmp(*item, "npm_config_", strlen("npm_config_")) != 0 || strchr(at, '\n'))
            continue;
        for (bool keeps_case = *at == '/'; *at && *at != '='; at++)
            buf_add(&variables, &(char){(char)(keeps_case ? *at : tolower((unsigned char)*at))}, 1);
        buf_printf(&variables, "%s\n", at);
    }
    config_parse(&config, variables.data, DIALECT_NPM);
    const char *users = config_get(&config, "", "userconfig");
    config_read(&config, "/etc", "/npmrc", DIALECT_NPM);
    config_read(&config, "/usr/etc", "/npmrc", DIALECT_NPM);
    config_read(&config, "/usr/local/etc", "/npmrc", DIALECT_NPM);
    config_read(&config, config_get(&config, "", "globalconfig"), "", DIALECT_NPM);
    config_read(&config, users ?: home, users ? "" : "/.npmrc", DIALECT_NPM);
    config_parse(&config, variables.data, DIALECT_NPM); /* again, as they count most */
    trust(mirrors, config_get(&config, "", "cafile"));
    each_item (entry, &config) {
        bool is_registry =
            str_is(entry->key, "registry") || (*entry->key == '@' && ends_in(entry->key, ":registry"));
        if (config_get(&config, "", entry->key) != entry->value)
            continue;
        scoped_str named = is_registry ? variable_named(entry->value) : NULL;
        scoped_str url = is_registry ? take_urls(mirrors, named ? env_value(named) : entry->value) : NULL;
        if (url)
            buf_printf(&mirrors->npmrc, "%s=%s\n", entry->key, url);
        else if (str_after(entry->key, "//"))
            add_npm_credential(mirrors, &config, entry, given);
    }
}

static void read_authorities(struct mirrors *mirrors)
{
    static const char *const variables[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
                                            "NODE_EXTRA_CA_CERTS"};
    /* Where an administrator adds one, on Debian, Fedora, SUSE and Arch. */
    static const char *const added[] = {"/usr/local/share/ca-certificates",
                                        "/etc/pki/ca-trust/source/anchors", "/etc/pki/trust/anchors",
                                        "/etc/ca-certificates/trust-source/anchors"};
    for (size_t i = 0; i < COUNT(variables); i++)
        trust(mirrors, env_value(variables[i]));
    for (size_t i = 0; i < COUNT(added); i++) {
        scoped_dir listing = opendir(added[i]);
        trust(mirrors, dir_next(listing) ? added[i] : NULL);
    }
}

struct mirrors mirrors_read(const struct strv *given)
{
    static const char *const bundle_users[] = {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
                                               "PIP_CERT", "GIT_SSL_CAINFO"};
    struct mirrors mirrors = {0};
    read_python(&mirrors, given);
    read_npm(&mirrors, given);
    read_authorities(&mirrors);
    set(&mirrors, "npm_config_globalconfig", mirrors.npmrc.len ? MIRRORS_NPMRC : NULL);
    set(&mirrors, "NODE_EXTRA_CA_CERTS", mirrors.authorities.count ? MIRRORS_OWN_AUTHORITIES : NULL);
    /* Some programs read several of these, so one of ours could outrank one that was given. */
    bool wants_bundle = mirrors.authorities.count;
    for (size_t i = 0; i < COUNT(bundle_users); i++) {
        scoped_str prefix = xasprintf("%s=", bundle_users[i]);
        wants_bundle &= !strv_after(given, prefix);
    }
    /* A …_CA_BUNDLE would also outrank pip's --cert, so it is set only where the user has it too. */
    for (size_t i = 0; wants_bundle && i < COUNT(bundle_users); i++)
        if (!ends_in(bundle_users[i], "_CA_BUNDLE") || env_value(bundle_users[i]))
            set(&mirrors, bundle_users[i], MIRRORS_ALL_AUTHORITIES);
    return mirrors;
}

void mirrors_gather_authorities(const struct mirrors *mirrors, int root, struct buf *own, struct buf *all)
{
    scoped_strmap seen = {0};
    buf_add(own, "", 0);
    for (size_t i = 0; i < mirrors->authorities.count; i++)
        authorities_add(mirrors->authorities.items[i], &seen, own);
    if (root >= 0)
        authorities_add_system(root, all);
    if (!all->len)
        authorities_add_system(-1, all);
    buf_add(all, own->data, own->len);
}

void mirrors_free(struct mirrors *mirrors)
{
    strv_free(&mirrors->variables);
    strv_free(&mirrors->urls);
    buf_free(&mirrors->npmrc);
    strv_free(&mirrors->authorities);
}
