#include "spec/verdict.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/json.h"

const char *fault_name(enum fault fault)
{
    static const char *const names[] = {NULL,     "timeout",   "oom",         "escape_blocked",
                                        "killed", "disk_full", "exec_failed", "startup_failed"};
    return names[fault];
}

bool verdict_blame(struct verdict *verdict, enum fault fault, int signal, const char *setting,
                   const char *format, ...)
{
    if (verdict->fault)
        return false;
    char message[ERROR_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    verdict->fault = fault;
    verdict->signal = signal;
    verdict->exit_code = signal ? 128 + signal : 1;
    verdict->message = xstrdup(message);
    snprintf(verdict->setting, sizeof verdict->setting, "%s", setting ? setting : "");
    return true;
}

void verdict_not_started(struct verdict *verdict)
{
    verdict_blame(verdict, FAULT_STARTUP_FAILED, 0, error_recorded()->setting, "%s", last_error());
}

void verdict_clear(struct verdict *verdict)
{
    free(verdict->message);
    strv_free(&verdict->egress_denied);
    *verdict = (struct verdict){.image = verdict->image,
                                .isolation = verdict->isolation,
                                .caps = verdict->caps,
                                .notes = verdict->notes};
}

void verdict_free(struct verdict *verdict)
{
    verdict_clear(verdict);
    strv_free(&verdict->notes);
}

char *verdict_json(const struct verdict *verdict)
{
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_int(out, "version", 1);
    json_put_int(out, "exit_code", verdict->exit_code);
    if (verdict->signal)
        json_put_int(out, "signal", verdict->signal);
    else
        json_put_text(out, "signal", NULL);
    if (verdict->fault) {
        json_open_object(out, "fault");
        json_put_text(out, "type", fault_name(verdict->fault));
        json_put_text(out, "message", verdict->message);
        json_put_text(out, "setting", *verdict->setting ? verdict->setting : NULL);
        json_close_object(out);
    } else {
        json_put_text(out, "fault", NULL);
    }
    json_put_text(out, "image", verdict->image);
    json_put_text(out, "isolation", verdict->isolation);
    json_put_ms(out, "duration_ms", verdict->duration);
    json_put_ms(out, "cpu_ms", verdict->cpu);
    json_put_int(out, "peak_memory_bytes", verdict->peak_memory);
    json_open_object(out, "limits");
    for (enum cap cap = 0; cap < CAP_COUNT; cap++)
        json_put_text(out, cap_name(cap), holder_name(verdict->caps.holder[cap]));
    json_close_object(out);
    json_put_texts(out, "notes", &verdict->notes);
    json_put_texts(out, "egress_denied", &verdict->egress_denied);
    if (verdict->running)
        json_put_bool(out, "running", true);
    json_close_object(out);
    return json_end(out);
}

static int64_t read_ms(const struct json *object, const char *key)
{
    const struct json *number = json_get(object, key);
    return number && number->type == JSON_NUMBER ? (int64_t)(strtod(number->text, NULL) * 1e6) : 0;
}

void verdict_read(struct verdict *verdict, const struct json *object)
{
    const struct json *fault = json_get(object, "fault");
    for (enum fault type = FAULT_TIMEOUT; type <= FAULT_STARTUP_FAILED; type++)
        if (str_is(json_get_text(fault, "type"), fault_name(type)))
            verdict_blame(verdict, type, 0, json_get_text(fault, "setting"), "%s",
                          json_get_text(fault, "message") ?: "");
    verdict->exit_code = (int)json_get_count(object, "exit_code");
    verdict->signal = json_get_count(object, "signal") > 0 ? (int)json_get_count(object, "signal") : 0;
    verdict->image = xstrdup(json_get_text(object, "image") ?: "");
    const char *isolation = json_get_text(object, "isolation");
    verdict->isolation = isolation ? xstrdup(isolation) : NULL;
    verdict->duration = read_ms(object, "duration_ms");
    verdict->cpu = read_ms(object, "cpu_ms");
    verdict->peak_memory = json_get_count(object, "peak_memory_bytes");
    for (enum cap cap = 0; cap < CAP_COUNT; cap++)
        for (enum holder holder = 0; holder < HOLDER_COUNT; holder++)
            if (str_is(json_get_text(json_get(object, "limits"), cap_name(cap)), holder_name(holder)))
                verdict->caps.holder[cap] = holder;
    json_get_texts(object, "notes", &verdict->notes);
    json_get_texts(object, "egress_denied", &verdict->egress_denied);
}

const char *signalled_message(int signal)
{
    static const char *const messages[] = {[SIGHUP] = "kern was sent SIGHUP",
                                           [SIGINT] = "kern was sent SIGINT",
                                           [SIGQUIT] = "kern was sent SIGQUIT",
                                           [SIGTERM] = "kern was sent SIGTERM"};
    return messages[signal];
}
