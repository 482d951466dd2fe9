#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"

static _Thread_local struct error recorded;
static const char *speaker = "kern";
static void (*printer)(const char *message);

/* Messages quote paths, arguments and servers' replies: none of them may add a line or steer a terminal. */
static void format_line(char line[ERROR_MAX], const char *format, va_list args)
{
    vsnprintf(line, ERROR_MAX, format, args);
    for (char *at = line; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = *at == '\n' ? ' ' : '?';
}

/* The arguments may point into the recorded text. */
static void replace_text(const char *format, va_list args)
{
    int saved = errno;
    char line[ERROR_MAX];
    format_line(line, format, args);
    memcpy(recorded.text, line, strlen(line) + 1);
    errno = saved;
}

void error_set(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    replace_text(format, args);
    va_end(args);
    recorded.kind = ERROR_PLAIN;
    recorded.cause = strstr(format, "%m") ? errno : 0;
    recorded.setting[0] = '\0';
}

void error_explain(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    replace_text(format, args);
    va_end(args);
}

void error_concerns(const char *setting)
{
    snprintf(recorded.setting, sizeof recorded.setting, "%s", setting ? setting : "");
}

void error_is(enum error_kind kind)
{
    recorded.kind = kind;
}

void error_caused_by(int cause)
{
    recorded.cause = cause;
}

const char *last_error(void)
{
    return recorded.text;
}

const struct error *error_recorded(void)
{
    return &recorded;
}

void error_record(const struct error *error)
{
    recorded = *error;
}

void say_as(const char *program)
{
    speaker = program;
}

void say_through(void (*print)(const char *message))
{
    printer = print;
}

void say(const char *format, ...)
{
    char line[ERROR_MAX], whole[ERROR_MAX + 64];
    va_list args;
    va_start(args, format);
    format_line(line, format, args);
    va_end(args);
    snprintf(whole, sizeof whole, "%s%s%s\n", speaker ? speaker : "", speaker ? ": " : "", line);
    if (printer)
        printer(line);
    else
        write_all(2, whole, strlen(whole));
}

int print_result(const char *text)
{
    return puts(text) < 0 || fflush(stdout) != 0 ? fail("write to stdout: %m") : 0;
}
