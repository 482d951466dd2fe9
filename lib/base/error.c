#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fd.h"

static _Thread_local char recorded[ERROR_MAX];
static const char *speaker = "kern";

/* Messages quote paths, arguments and servers' replies: none of them may add a line or steer a terminal. */
static void format_line(char line[ERROR_MAX], const char *format, va_list args)
{
    vsnprintf(line, ERROR_MAX, format, args);
    for (char *at = line; *at; at++)
        if ((unsigned char)*at < ' ' || *at == '\x7f')
            *at = *at == '\n' ? ' ' : '?';
}

void error_set(const char *format, ...)
{
    int saved = errno;
    char line[ERROR_MAX];
    va_list args;
    va_start(args, format);
    format_line(line, format, args);
    va_end(args);
    memcpy(recorded, line, strlen(line) + 1);
    errno = saved;
}

const char *last_error(void)
{
    return recorded;
}

void say_as(const char *program)
{
    speaker = program;
}

void say(const char *format, ...)
{
    char line[ERROR_MAX], whole[ERROR_MAX + 64];
    va_list args;
    va_start(args, format);
    format_line(line, format, args);
    va_end(args);
    snprintf(whole, sizeof whole, "%s: %s\n", speaker, line);
    write_all(2, whole, strlen(whole));
}

int print_result(const char *text)
{
    return puts(text) < 0 || fflush(stdout) != 0 ? fail("write to stdout: %m") : 0;
}
