/* The text that a model reads: what a sandbox is like, and what came of a request. */
#pragma once

#include "base/json.h"
#include "spec/settings.h"
#include "text/model_excerpt.h"

enum {
    MODEL_IMAGE_SIDE = 2000
};

/* `tools` are those of an open line, or NULL. */
char *model_describe(const struct settings *settings, const struct json *tools);

/* Gathers one request's output, in bounded memory. */
struct transcript;
/* `options` is the request's "text": an object, or true. Records why and returns NULL if they are bad.
 * `language` is NULL for argv.
 */
struct transcript *transcript_new(const struct json *options, const char *language);
/* All that the program wrote, ahead of any cut that --max-output makes. `stream` is 1 or 2. */
void transcript_output(struct transcript *transcript, int stream, const char *data, size_t len);
/* The "data" of a result event. */
void transcript_result(struct transcript *transcript, const struct json *data);
/* `verdict` is the whole verdict event, but for the keys "text" and "images", which this adds to `out`. */
void transcript_finish(struct transcript *transcript, const struct json *verdict,
                       const struct settings *settings, struct json_out *out);
void transcript_free(struct transcript *transcript);

/* Moves what a running program has written so far to the end of `text`, as whole lines in the usual parts. */
void model_take_output(struct excerpt *out, struct excerpt *err, struct buf *text);

/* The text in the style "mcp" for a request that kern-cell did not answer. The lines of `message` after the
 * first are what a command wrote to stderr. */
char *model_text_of_fault(const char *type, int exit_code, const char *message);
