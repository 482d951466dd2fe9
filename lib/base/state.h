/* Where kern keeps things on the host. */
#pragma once

#include <sys/types.h>

/* An environment variable, or NULL if it is unset or empty. */
const char *env_value(const char *name);

/* The image store: $KERN_HOME, else $XDG_DATA_HOME/kern, else ~/.local/share/kern. It need not exist yet. */
char *state_store_path(void);
/* The caller's home according to /etc/passwd, or NULL. */
char *state_account_home(void);
/* $HOME, else the account's. */
char *state_home(void);
/* As the host knows it. The first call must come before any user namespace is entered. */
uid_t caller_uid(void);
