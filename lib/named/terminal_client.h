/* Runs one request in a lasting sandbox as if it were this process's own program: with its stdio, its
 * terminal and its signals. */
#pragma once

#include "spec/settings.h"
#include "spec/verdict.h"

/* `settings` has what is the call's own. With `detaches`, it returns as soon as the program has started, and
 * the verdict is empty. */
int terminal_client_run(int connection, char *const *argv, const struct settings *settings, bool detaches,
                        struct verdict *verdict);
/* Whether the program should have a terminal, as this process has one on all three streams and is in front.
 */
bool terminal_client_has_terminal(void);
