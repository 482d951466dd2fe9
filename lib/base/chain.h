/* How one stage hands over to the next. */
#pragma once

#include "base/opt.h"

/* Every applet, ending in NULL. The program that links this library defines it. */
extern const struct applet *const applets[];

/* Finds "kern-NAME". */
const struct applet *applet_find(const char *name);
_Noreturn void applet_run(const struct applet *applet, char **args);

/* Calls the applet that `argv` starts with, if its name is bare; otherwise execs. */
_Noreturn void hand_over(char **argv);
/* Execs, with a search of PATH. A failure is reported, and exits 127 or 126. */
_Noreturn void exec_program(char **argv);

/* Whether one of the words names this applet. */
bool chain_includes(char **argv, const char *name);
/* Records that this process is now inside a box, for the stages that it goes on to call. */
void chain_enter_box(int gate);
/* Nothing is exec'd until PID 1 has written an int to that gate: 0, or the errno with which it failed to
 * confine itself. Whoever closes fds must pass it first. */
void chain_pass_gate(void);
bool chain_in_box(void);
bool chain_has_earlier_stage(void);

/* Returns a copy of the process's arguments, so that chain_retitle may overwrite them. */
char **chain_adopt_args(int argc, char **argv);
/* Replaces what /proc/PID/cmdline shows. */
void chain_retitle(const char *title);

/* 0 to 255, as a shell would report a wait status. */
int exit_code_of(int wait_status);
/* Adds `word` so that a POSIX shell reads it back unchanged. */
void shell_quote(struct buf *into, const char *word);
