#include "base/state.h"

#include "base/accounts.h"
#include "base/fd.h"

const char *env_value(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

uid_t caller_uid(void)
{
    static uid_t uid = (uid_t)-1;
    return uid == (uid_t)-1 ? uid = geteuid() : uid;
}

char *state_account_home(void)
{
    scoped_buf passwd = {0};
    scoped_account account = {0};
    if (read_file(AT_FDCWD, "/etc/passwd", &passwd, ACCOUNTS_FILE_MAX) < 0 ||
        !account_find(passwd.data, NULL, caller_uid(), &account) || !*account.home)
        return NULL;
    return xstrdup(account.home);
}

char *state_home(void)
{
    return env_value("HOME") ? xstrdup(env_value("HOME")) : state_account_home();
}

char *state_store_path(void)
{
    if (env_value("KERN_HOME"))
        return xstrdup(env_value("KERN_HOME"));
    if (env_value("XDG_DATA_HOME"))
        return xasprintf("%s/kern", env_value("XDG_DATA_HOME"));
    scoped_str home = state_home();
    return home ? xasprintf("%s/.local/share/kern", home)
                : fail_null("no place for the image store; set KERN_HOME or HOME");
}
