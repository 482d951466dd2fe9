/* The AppArmor profiles that let kern use user namespaces where a host keeps them from other programs. */
#pragma once

/* A profile goes by path, so the path must be one that only root can write. */
#define INSTALLED_BINARY "/usr/local/bin/kern"
#define PROFILE_FILE "/etc/apparmor.d/kern"

/* One shell command that installs this binary with its profiles. */
char *apparmor_command(void);
