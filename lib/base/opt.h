/* An option is declared once; parsing, --help, completion and forwarding all come from its row. */
#pragma once

#include <stdint.h>

#include "base/mem.h"
#include "base/status.h"

/* Stores `text` in `dest`, or records why not. `text` is NULL for an option that takes no value. */
typedef int opt_parser(const char *text, void *dest);

struct opt {
    const char *name;
    char letter;
    const char *value; /* its name in --help; NULL if it takes none */
    opt_parser *parse; /* NULL: refused, and `help` says what to use instead */
    size_t offset;     /* of its place among the applet's values */
    const char *help;

    /* The rest is for the rows of spec/settings.h. */
    unsigned tags;                /* which applets take it */
    const char *usual;            /* its default, as it would be typed */
    const char *key;              /* in JSON */
    const struct json_form *form; /* how JSON gives it; NULL if another row has the same key */
    const char *variable;         /* for kern-mcp */
    const char *usual_in_mcp;
};

struct opt_group {
    const char *title;
    const struct opt *options;
    unsigned tags; /* it has only the rows with all of these */
};

/* The options that were given, in their order. */
struct opt_uses {
    struct opt_use {
        const struct opt *option;
        const char *text; /* NULL for one that takes no value, or that came as JSON */
    } * items;
    size_t count;
};

opt_parser opt_flag;   /* bool */
opt_parser opt_text;   /* const char *, not empty */
opt_parser opt_list;   /* struct strv */
opt_parser opt_fd;     /* int, an open fd */
opt_parser opt_size;   /* int64_t, in bytes */
opt_parser opt_ignore; /* accepted, because it asks for what kern always does */

/* A row of an applet's own, whose value goes to that field of a structure. */
#define OPT(type, field, long_name, short_name, value_name, parser, words)                                   \
    {                                                                                                        \
        .name = (long_name), .letter = (short_name), .value = (value_name), .parse = (parser),               \
        .offset = offsetof(type, field), .help = (words)                                                     \
    }

struct applet {
    const char *name;     /* "kern-NAME" */
    const char *operands; /* for the usage line */
    const char *summary;
    const struct opt_group *groups;
    /* Returns the exit code, or -1 with an error recorded. */
    int (*main)(char **args);
    bool reports; /* it is a stage, and tells its errors to the supervisor above it */
    /* An option's default here, or NULL for none. An applet with no defaults leaves this out. */
    const char *(*usual)(const struct opt *option);
};

/* The row after `option` in a group or, after NULL, the first. NULL at the end. */
const struct opt *opt_next(const struct opt_group *group, const struct opt *option);
/* Looks up a long name of `len` bytes or, with a `len` of 0, a letter. */
const struct opt *opt_find(const struct applet *applet, const char *name, size_t len);

/* In the calls below, `values` is the applet's own structure, and `given` may be NULL. */

/* Stores one value. The error is the parser's own. */
int opt_store(const struct opt *option, const char *text, void *values, struct opt_uses *given);
/* Puts the option, called `word`, and its value before the recorded error, which then concerns it. */
int opt_blame(const struct opt *option, const char *word, const char *text);
bool opt_is_given(const struct opt_uses *given, const struct opt *option);

/* Takes options up to "--" or the first operand, and returns the operands, or NULL with an error. */
char **opt_read(const struct applet *applet, char **args, void *values, struct opt_uses *given);
/* The same for a command line: it exits on --help and on bad usage. */
char **opt_parse(const struct applet *applet, char **args, void *values, struct opt_uses *given);
/* For an applet that runs no command: options may also follow operands. */
struct strv opt_parse_mixed(const struct applet *applet, char **args, void *values, struct opt_uses *given);
/* For a stage, which must be given a command. */
char **opt_parse_stage(const struct applet *applet, char **args, void *values, struct opt_uses *given);
