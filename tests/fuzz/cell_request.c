/* The input is what a client sends to kern-cell, of which the first line is read. */
#include <sanitizer/lsan_interface.h>

#include "base/clock.h"
#include "base/fd.h"
#include "fuzz.h"
#include "protocol/events.h"
#include "protocol/opening.h"
#include "protocol/request.h"
#include "spec/settings_json.h"
#include "spec/wording.h"

static const struct applet cell = {
    .name = "kern-fuzz",
    .groups =
        (const struct opt_group[]){{NULL, options_that_read_files, 0}, {NULL, setting_rows, IN_CELL}, {0}},
};

static bool read_request(const char *text, size_t len, struct request *request)
{
    scoped_fd input = open(as_file(text, len), O_RDONLY | O_CLOEXEC);
    struct scanner *scanner = scanner_new(input);
    struct scanned_line line;
    enum line_status status;
    while ((status = scanner_next(scanner, &line)) == LINE_NONE)
        scanner_fill(scanner);
    if (status == LINE_READY)
        *request = request_from(&line);
    scanner_free(scanner);
    return status == LINE_READY;
}

static void drop_words(void)
{
    for (const struct opt *setting = setting_rows; setting->name; setting++)
        if (setting->key) {
            free((char *)setting_word(setting));
            wording_use(setting, NULL);
        }
}

/* kern-cell reads one such line in its life, and so keeps the words for its messages, and those of "args". */
static int read_opening(struct opening *opening, const struct json *open, struct settings *settings)
{
    if (json_get(open, "args"))
        __lsan_disable();
    int result = opening_read(opening, open, settings, &cell);
    if (json_get(open, "args"))
        __lsan_enable();
    if (!str_is(opening->error_kind, "protocol")) {
        drop_words();
        wording_use_keys(NULL);
        drop_words();
    }
    return result;
}

/* Only the start of a long key fits into an error. */
static bool names_a_key(const char *setting, const struct json *open)
{
    json_each (item, open)
        if (strncmp(item->key, setting, SETTING_KEY_MAX - 1) == 0)
            return true;
    return false;
}

static char *spell(const struct settings *settings)
{
    struct json_out *out = json_begin();
    settings_put(settings, out, NULL);
    return json_end(out);
}

static void require_opened(const struct json *open)
{
    scoped_settings settings = {0}, connection = {0};
    struct opening opening;
    scoped_str init_code = NULL;
    if (SUCCEEDS(opening_read_connection(open, &connection, &init_code)))
        REQUIRE(connection.timeout >= 0 && !connection.given.count);
    if (!SUCCEEDS(read_opening(&opening, open, &settings))) {
        REQUIRE(str_is(opening.error_kind, "protocol") || json_get(open, "args") ||
                names_a_key(error_recorded()->setting, open));
        return;
    }
    require_sound_settings(&settings);
    /* No value passes for an option: each setting that counts as given is one that has a key there. */
    for (size_t i = 0; !json_get(open, "args") && i < settings.given.count; i++)
        REQUIRE(json_get(open, settings.given.items[i].option->key));
    /* A cap is lifted by null alone. */
    for (const struct opt *setting = setting_rows; setting->name; setting++) {
        const struct json_form *form = setting->form;
        bool is_lifted = false;
        if ((form != &as_count_cap && form != &as_core_cap && form != &as_mebibyte_cap) ||
            !settings_has(&settings, setting) || json_get(open, "args"))
            continue;
        json_each (item, open)
            if (str_is(item->key, setting->key))
                is_lifted = item->type == JSON_NULL;
        REQUIRE(is_lifted == !*(int64_t *)((char *)&settings + setting->offset));
    }
    scoped_str line = spell(&settings);
    json_free(parse_lines(&(struct buf){.data = line, .len = strlen(line)}));
}

/* An empty word would end the list of variables that a box is sent. */
static void require_sound_process(const struct request *request)
{
    each_item (variable, &request->variables)
        REQUIRE(matches(*variable, "^[^= \t\n]+="));
    REQUIRE((!request->cwd || *request->cwd) && !request->terminal.ws_col == !request->terminal.ws_row);
    REQUIRE(request->is_live ? !request->line.input.size
                             : !request->is_background && !request->terminal.ws_col);
}

static void require_sound_action(const struct request *request)
{
    const struct action *action = &request->action;
    bool has_port = action->kind == ACTION_PUBLISH || action->kind == ACTION_AWAIT_PORT;
    REQUIRE((action->process > 0) == (action->kind >= ACTION_WRITE) && !request->language &&
            !request->argv.count);
    REQUIRE(has_port                        ? action->number > 0 && action->number < 65536
            : action->kind == ACTION_SIGNAL ? action->number > 0 && action->number <= 64
                                            : !action->number);
    REQUIRE(action->kind != ACTION_RESIZE || (request->terminal.ws_col && request->terminal.ws_row));
}

void fuzz_one(const char *text, size_t len)
{
    __attribute__((cleanup(request_free))) struct request request = {0}, again = {0};
    if (!read_request(text, len, &request))
        return;
    const char *complaint = request.line.complaint;
    REQUIRE((request.kind == REQUEST_BAD) == (complaint != NULL));
    if (request.kind == REQUEST_OPEN)
        require_opened(request.settings);
    if (request.kind == REQUEST_RUN) {
        REQUIRE(request.line.code.data ? request.language && !request.argv.count
                                       : request.argv.count && !request.language);
        REQUIRE(!request.timeout || (request.timeout >= MS && request.timeout < INT64_MAX / 4));
    }
    if (request.kind == REQUEST_RUN)
        require_sound_process(&request);
    if (request.kind == REQUEST_ACTION)
        require_sound_action(&request);
    /* Whatever the answer quotes of it, that is one line. */
    struct line_writer writer = {0};
    event_error(&(struct events){&writer, request.id}, "request",
                complaint ? request.bad_setting : error_recorded()->setting, complaint ?: last_error());
    scoped_buf said = writer.queue;
    scoped_json answer = parse_lines(&said);
    REQUIRE(!answer->first->next && !request.id == !json_get(answer->first, "id"));

    if (str_after(text, "\xef\xbb\xbf"))
        return;
    scoped_buf saved = untidy(text, len);
    REQUIRE(read_request(saved.data, saved.len, &again));
    REQUIRE(again.kind == request.kind && again.timeout == request.timeout);
}
