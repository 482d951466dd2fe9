#include "guard/names.h"

#include <strings.h>

#include "spec/refuse.h"

/* Unlike those of refuse.h, these are shown if the caller mounts them by name. */
static const char *const hidden_files[] = {".envrc",
                                           ".dev.vars",
                                           ".pgpass",
                                           ".vault-token",
                                           ".yarnrc.yml",
                                           ".gitconfig",
                                           "id_rsa",
                                           "id_dsa",
                                           "id_ecdsa",
                                           "id_ed25519",
                                           ".cargo/credentials",
                                           ".cargo/credentials.toml",
                                           ".gem/credentials",
                                           NULL};
/* Most of these hold only settings. */
static const char *const settings_files[] = {".npmrc", ".yarnrc.yml", ".gitconfig", NULL};

static bool has_any(const char *text, const char *const *parts)
{
    while (*parts && !strcasestr(text, *parts))
        parts++;
    return *parts;
}

bool is_dotenv(const char *name)
{
    return strncasecmp(name, ".env", 4) == 0 && (!name[4] || name[4] == '.') &&
           !has_any(name,
                    LIST("example", "sample", "template", ".tmpl", ".tpl", ".dist", ".defaults", ".schema"));
}

static void add_matches(const char *const *names, const char *entry, struct strv *into)
{
    size_t len = strlen(entry);
    for (; *names; names++)
        if (strncasecmp(*names, entry, len) == 0 && (!(*names)[len] || (*names)[len] == '/'))
            strv_add_owned(into, xasprintf("%s%s", entry, *names + len));
}

void credentials_named(const char *entry, bool is_dir, struct strv *into)
{
    if (entry[0] != '.' && ((entry[0] != 'i' && entry[0] != 'I') || strncasecmp(entry, "id_", 3) != 0))
        return;
    if (!is_dir && is_dotenv(entry)) /* such a directory is a virtual environment */
        strv_add(into, entry);
    add_matches(credential_names, entry, into);
    add_matches(hidden_files, entry, into);
}

/* A value that only names a variable, or turns something on, gives nothing away. */
static bool is_secret_line(const char *line)
{
    scoped_str key = xstrndup(line, strcspn(line, strchr(line, '=') ? "=" : " \t"));
    const char *value = line + strlen(key);
    value += strspn(value, "= \t\"'");
    scoped_str word = xstrndup(value, strcspn(value, " \t\r\n\"'"));
    if (!*word || str_in(word, LIST("true", "false")) || (str_after(word, "${") && !strpbrk(word, ":-")))
        return false;
    return has_any(value,
                   LIST("password=", "token=", "authorization:", "PRIVATE KEY", "AuthToken", "AuthIdent")) ||
           (*key != '[' && !strcasestr(key, "askpass") &&
            has_any(key, LIST("_auth", "authident", "token", "pass", "secret", "extraheader", "apikey",
                              "api-key")));
}

/* A long user name with no password is a token. */
static void add_without_logins(struct buf *into, const char *line)
{
    enum {
        TOKEN_LEN_MIN = 20
    };
    for (const char *host; (host = strstr(line, "://")); line = host) {
        host += strlen("://");
        buf_add(into, line, (size_t)(host - line));
        const char *at = memrchr(host, '@', strcspn(host, "/ \t\""));
        if (at && (at - host >= TOKEN_LEN_MIN || memchr(host, ':', (size_t)(at - host))))
            host = at + 1;
    }
    buf_add(into, line, strlen(line));
}

/* With its end, and with those that a backslash joins to it. */
static size_t line_len(const char *text)
{
    for (size_t len = 0;;) {
        len += strcspn(text + len, "\r\n");
        bool goes_on = text[len] && len && text[len - 1] == '\\';
        len += str_after(text + len, "\r\n") ? 2 : text[len] != '\0';
        if (!goes_on)
            return len;
    }
}

struct buf credentials_removed(const struct buf *text)
{
    struct buf kept = {0};
    buf_add(&kept, "", 0);
    for (const char *at = text->data; *at; at += line_len(at)) {
        scoped_str line = xstrndup(at, line_len(at));
        char *setting = line + strspn(line, " \t#;");
        char *heading_end = *setting == '[' ? strchr(setting, ']') : NULL;
        setting = heading_end ? heading_end + 1 + strspn(heading_end + 1, " \t") : setting;
        if (is_secret_line(setting))
            memcpy(setting, "\n", 2);
        add_without_logins(&kept, line);
    }
    return kept;
}

/* npm would not take such a line for a setting, so there is no telling what it is. */
static bool has_stray_line(const char *text)
{
    for (text = str_after(text, "\xef\xbb\xbf") ?: text; *text; text += line_len(text)) {
        char first = text[strspn(text, " \t")];
        if (!strchr("#;[\r\n", first) && text[strcspn(text, "=\r\n")] != '=')
            return true;
    }
    return false;
}

bool credentials_are_absent(const char *name, const struct buf *text)
{
    if (strspn(text->data, " \t\r\n") == text->len)
        return true;
    if (!str_in(name, settings_files) || (str_is(name, ".npmrc") && has_stray_line(text->data)))
        return false;
    scoped_buf kept = credentials_removed(text);
    return kept.len == text->len; /* which is not so either if there is a NUL, as in UTF-16 */
}
