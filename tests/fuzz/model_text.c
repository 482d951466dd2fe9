/* The input is a line each of JSON for the request's "text", the verdict and a result, and then the output.
 * There, "*" stands for fifty copies of what precedes it on its line, so that a short input can be cut. */
#include "text/model_text.h"

#include "fuzz.h"
#include "text/model_excerpt.h"

struct input {
    struct json *options, *verdict, *result;
    struct buf output;
};

static struct json *take_json(const char **text)
{
    size_t len = strcspn(*text, "\n");
    struct json *value = json_parse(*text, len);
    *text += len + ((*text)[len] == '\n');
    return value;
}

static void expand(struct buf *into, const char *at, const char *end)
{
    buf_add(into, "", 0);
    for (const char *start = at; at < end; at++) {
        for (int copies = 0; *at == '*' && copies < 50; copies++)
            buf_add(into, start, (size_t)(at - start));
        buf_add(into, at, *at != '*');
        start = *at == '*' ? at + 1 : *at == '\n' ? at : start;
    }
}

static char *tell(const struct input *input, size_t chunk)
{
    struct transcript *transcript = transcript_new(input->options, "python");
    if (!transcript)
        return NULL;
    for (int stream = 1; stream <= 2; stream++)
        for (size_t at = 0, len = input->output.len; at < len; at += chunk)
            transcript_output(transcript, stream, input->output.data + at,
                              len - at < chunk ? len - at : chunk);
    if (input->result)
        transcript_result(transcript, input->result);
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    transcript_finish(transcript, input->verdict, &(struct settings){.image = "host", .kernel = true}, out);
    json_close_object(out);
    transcript_free(transcript);
    scoped_str line = json_end(out);
    scoped_json event = json_parse(line, strlen(line));
    REQUIRE(json_get_text(event, "text"));
    return xstrdup(json_get_text(event, "text"));
}

static size_t lines_starting(const char *text, const char *start)
{
    size_t count = 0;
    for (const char *line = text; line; line = strchr(line, '\n'))
        count += str_after(line += *line == '\n', start) != NULL;
    return count;
}

static void require_fit_for_a_model(const struct input *input, const char *text)
{
    bool mcp = str_in(json_get_text(input->options, "style"), LIST("mcp", "process"));
    bool fault = json_get_text(json_get(input->verdict, "fault"), "type");
    int64_t most = json_get_count(input->options, "max_chars");
    /* The status of those two styles is never cut. */
    REQUIRE(chars_in(text, strlen(text)) <= (size_t)(most < 0 ? 64000 : most) ||
            (mcp && !strchr(text, '\n')));
    REQUIRE(!strpbrk(text, "\a\b\v\f\r\x1b\x7f") && !strstr(text, "\xf3\xa0\x81"));
    /* Nothing that the code wrote passes for a line of kern's. */
    REQUIRE(lines_starting(text, "[exit ") == mcp && lines_starting(text, "[sandbox: ") <= (fault && !mcp));
    REQUIRE(lines_starting(text, "[stderr]") <= 1);
}

void fuzz_one(const char *text, size_t len)
{
    const char *end = text + len;
    scoped_json options = take_json(&text);
    scoped_json verdict = take_json(&text);
    scoped_json result = take_json(&text);
    struct input input = {options, verdict, result, {0}};
    /* The fault's type is kern's own word. */
    const char *type = json_get_text(json_get(verdict, "fault"), "type");
    if (type && !matches(type, "^[a-z_]*$"))
        return;
    expand(&input.output, text, end);
    scoped_str whole = tell(&input, SIZE_MAX / 2);
    scoped_str in_pieces = tell(&input, 1 + len % 7);
    if (whole)
        require_fit_for_a_model(&input, whole);
    REQUIRE(same_text(whole, in_pieces));
    buf_free(&input.output);
}
