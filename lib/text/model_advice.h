/* What kern tells a model about a request, in its own words: what the sandbox did, and what to do next. */
#pragma once

#include "base/json.h"
#include "runner/languages.h"
#include "spec/settings.h"
#include "text/model_excerpt.h"

struct situation {
    const struct json *verdict;
    const struct settings *settings;
    const struct language *language; /* NULL for argv */
    const char *out, *err;           /* cleaned */
    const char *timeout_argument;    /* with which the model can ask for more time, or NULL */
    const char *process_tool;        /* with which it can start a process in the background, or NULL */
    bool is_background;              /* this was such a process, and the model may have stopped it */
};

/* Adds a line for each thing worth saying, the most useful first. The code's output can only choose among
 * true statements about the sandbox. */
void model_advise(const struct situation *situation, struct excerpt *into);
