/* Library code records one line about what went wrong and returns -1; the applet decides what to do with it.
 * A line reads "operation object: cause; remedy". "%m" stands for errno. */
#pragma once

#define printf_like(at) __attribute__((format(printf, at, (at) + 1)))

enum {
    ERROR_MAX = 2048
};

/* Records this thread's error and keeps errno. The arguments may include last_error(). */
printf_like(1) void error_set(const char *format, ...);
#define fail(...) (error_set(__VA_ARGS__), -1)
#define fail_null(...) (error_set(__VA_ARGS__), NULL)

const char *last_error(void);

/* Prints "PROGRAM: message" as one line on stderr. */
printf_like(1) void say(const char *format, ...);
void say_as(const char *program);
/* Prints an applet's one line on stdout, and fails if it could not be written. */
int print_result(const char *text);
