/* Library code records one line about what went wrong and returns -1; the applet decides what to do with it.
 * A line reads "operation object: cause; remedy". "%m" stands for errno. */
#pragma once

#define printf_like(at) __attribute__((format(printf, at, (at) + 1)))

enum {
    ERROR_MAX = 2048,
    SETTING_KEY_MAX = 32
};

enum error_kind {
    ERROR_PLAIN,
    ERROR_MOUNT_REFUSED
};

struct error {
    enum error_kind kind;
    int cause;                     /* an errno, or 0 */
    char setting[SETTING_KEY_MAX]; /* the one that it concerns, or "" */
    char text[ERROR_MAX];
};

/* Records this thread's error, which is plain and concerns no setting, and keeps errno. That is its cause
 * only if the format has "%m", since it may be stale otherwise. */
printf_like(1) void error_set(const char *format, ...);
#define fail(...) (error_set(__VA_ARGS__), -1)
#define fail_null(...) (error_set(__VA_ARGS__), NULL)
#define fail_about(setting, ...) (error_set(__VA_ARGS__), error_concerns(setting), -1)
#define fail_as(kind, ...) (error_set(__VA_ARGS__), error_is(kind), -1)
#define fail_because(cause, ...) (error_set(__VA_ARGS__), error_caused_by(cause), -1)
#define fail_null_because(cause, ...) (error_set(__VA_ARGS__), error_caused_by(cause), NULL)
/* Gives the recorded error a new text, which usually quotes last_error(). The rest of it stays. */
printf_like(1) void error_explain(const char *format, ...);
#define fail_explained(...) (error_explain(__VA_ARGS__), -1)

/* These add to the error that has just been recorded. `setting` may be NULL. */
void error_concerns(const char *setting);
void error_is(enum error_kind kind);
void error_caused_by(int cause);

const char *last_error(void);
const struct error *error_recorded(void);
void error_record(const struct error *error);

/* Prints "PROGRAM: message" as one line on stderr. */
printf_like(1) void say(const char *format, ...);
/* With NULL, a line is the message alone. */
void say_as(const char *program);
/* Has `print` take each message in place of stderr, or with NULL, no longer. */
void say_through(void (*print)(const char *message));
/* Prints an applet's one line on stdout, and fails if it could not be written. */
int print_result(const char *text);
