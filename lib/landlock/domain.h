/* A box with no namespaces. Its program is in a Landlock domain, under a second filter whose calls the
 * supervisor answers. Its init is a subreaper outside that domain, and ends whatever the program leaves. */
#pragma once

#include "box/init.h"

/* As box_become_init. */
_Noreturn void domain_become_init(struct box_spec *spec, struct program program);
/* For kern when a template has exec'd it as INIT_NAME, with the pid of the template's child as its argument.
 */
_Noreturn void domain_adopt(char **args);
