#include "base/clock.h"
#include "cell/events.h"
#include "cell/request.h"
#include "fuzz.h"
#include "spec/settings.h"

/* No value can pass for an option: every word is an option, or the one value of the word before. */
static void require_translated(const struct json *settings)
{
    scoped_strv words = {0};
    if (!SUCCEEDS(settings_translate(settings, &words)) || json_get(settings, "args"))
        return;
    for (size_t i = 0; i < words.count; i++) {
        const char *option = words.items[i];
        REQUIRE(matches(option, "^--[a-z=-]+$"));
        i += !matches(option, "^--(no-.*|kernel|require-limits|network=host)$");
        REQUIRE(i < words.count);
    }
}

void fuzz_one(const char *text, size_t len)
{
    __attribute__((cleanup(request_free))) struct request request = request_parse(text, len);
    REQUIRE(request.kind != REQUEST_NONE && (request.kind == REQUEST_BAD) == (request.complaint != NULL));
    if (request.kind == REQUEST_OPEN)
        require_translated(request.settings);
    if (request.kind == REQUEST_RUN) {
        REQUIRE(request.code ? request.code->type == JSON_STRING && request.language && !request.argv.count
                             : request.argv.count && !request.language);
        REQUIRE(!request.timeout || (request.timeout >= MS && request.timeout < INT64_MAX / 4));
    }
    /* Whatever the answer quotes of it, that is one line. */
    struct events events = {.id = request.id};
    event_error(&events, "request", request.complaint ? request.complaint : last_error());
    scoped_buf said = events.writer.queue;
    scoped_json answer = parse_lines(&said);
    REQUIRE(!answer->first->next && !request.id == !json_get(answer->first, "id"));

    if (str_after(text, "\xef\xbb\xbf"))
        return;
    scoped_buf saved = untidy(text, len);
    __attribute__((cleanup(request_free))) struct request again = request_parse(saved.data, saved.len);
    REQUIRE(again.kind == request.kind && again.timeout == request.timeout);
}
