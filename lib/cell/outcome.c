#include "cell/outcome.h"

#include "base/spelling.h"
#include "spec/guard_words.h"
#include "workspace/cell_file.h"

/* What holds for every request. A model has that in the description, and not in each text. */
static void put_standing_notes(struct json_out *out, const struct outcome *outcome)
{
    const struct sandbox *sandbox = outcome->sandbox;
    bool has_failed = json_get_count(outcome->verdict, "exit_code") || outcome->claims->exit_code;
    scoped_strv notes = {0};
    guard_notes(&sandbox->mounts,
                outcome->guard_topics & (has_failed ? TOPIC_ALL : TOPIC_HIDDEN | TOPIC_LIMIT), NULL, &notes);
    if (sandbox->settings.of_project.note)
        strv_add(&notes, sandbox->settings.of_project.note);
    for (size_t i = 0; i < notes.count; i++)
        json_put_text(out, NULL, notes.items[i]);
}

static void put_notes(struct json_out *out, const struct json *notes, const struct outcome *outcome,
                      bool is_for_text)
{
    json_open_array(out, "notes");
    json_each (note, notes)
        json_put_value(out, NULL, note);
    if (outcome->note)
        json_put_text(out, NULL, outcome->note);
    for (size_t i = 0; outcome->sandbox && i < outcome->sandbox->warnings.count; i++)
        json_put_text(out, NULL, outcome->sandbox->warnings.items[i]);
    if (outcome->sandbox && !is_for_text)
        put_standing_notes(out, outcome);
    if (outcome->changes.incomplete)
        json_put_text(
            out, NULL,
            "the list of changed files is incomplete: the workspace is too large or partly unreadable");
    json_close_array(out);
}

static void put_files(struct json_out *out, const struct changes *changes)
{
    json_open_array(out, "files");
    for (size_t i = 0; i < changes->count; i++) {
        if (is_cell_file(changes->items[i].path)) /* another call's */
            continue;
        json_open_object(out, NULL);
        scoped_str path = name_spell(changes->items[i].path, false);
        json_put_text(out, "path", path);
        json_put_int(out, "size", changes->items[i].size);
        json_put_text(out, "change", changes->items[i].created ? "created" : "modified");
        json_close_object(out);
    }
    json_close_array(out);
    json_open_array(out, "deleted");
    for (size_t i = 0; i < changes->deleted.count; i++) {
        scoped_str path = name_spell(changes->deleted.items[i], false);
        if (!is_cell_file(path))
            json_put_text(out, NULL, path);
    }
    json_close_array(out);
}

static struct json_out *put_outcome(struct json_out *out, const struct outcome *outcome, bool is_for_text)
{
    /* A kernel's cell has no exit of its own. */
    bool claimed = json_get(outcome->verdict, "running") && !json_first(json_get(outcome->verdict, "fault"));
    json_each (item, outcome->verdict) {
        if (str_is(item->key, "exit_code") && claimed)
            json_put_int(out, item->key, outcome->claims->exit_code);
        else if (str_is(item->key, "notes"))
            put_notes(out, item, outcome, is_for_text);
        else if (!str_is(item->key, "running"))
            json_put_value(out, item->key, item);
    }
    put_files(out, &outcome->changes);
    json_put_bool(out, "truncated", outcome->truncated);
    claims_put_error(outcome->claims, out);
    if (outcome->has_runner)
        json_put_bool(out, "completed", outcome->claims->completed);
    else
        json_put_text(out, "completed", NULL);
    json_put_text(out, "started", outcome->is_forked ? "forked" : "cold");
    if (outcome->why_slow)
        json_put_text(out, "why_slow", outcome->why_slow);
    json_put_bool(out, "state_lost", outcome->state_lost);
    return out;
}

void outcome_send(const struct outcome *outcome, const struct settings *settings,
                  struct transcript *transcript, const struct events *events)
{
    struct json_out *out = put_outcome(event_begin(events, "verdict"), outcome, transcript != NULL);
    if (transcript) {
        json_close_object(out);
        scoped_str line = json_end(out);
        scoped_json event = json_parse(line, strlen(line));
        out = put_outcome(event_begin(events, "verdict"), outcome, false);
        /* With the mounts, the text can name the guard that explains a failure. */
        struct settings of_box = *settings;
        of_box.volumes = outcome->sandbox->mounts;
        transcript_finish(transcript, event, &of_box, out);
    }
    event_end(events, out);
}

#define KILLED "kern-cell was killed during the call, and the box with it; the next call starts a new one"

void outcome_put_if_killed(struct json_out *out, const char *key, bool loses_state)
{
    /* What only the supervisor could have told is null or empty. */
    static const char known[] =
        "{\"event\":\"verdict\",\"exit_code\":137,"
        "\"fault\":{\"type\":\"killed\",\"message\":\"" KILLED "\",\"setting\":null},"
        "\"image\":null,\"isolation\":null,\"cpu_ms\":null,\"peak_memory_bytes\":null,\"limits\":{},"
        "\"notes\":[],"
        "\"egress_denied\":[],\"text\":\"[sandbox: killed] " KILLED "\",\"images\":[]}";
    scoped_json verdict = json_parse(known, strlen(known));
    json_open_object(out, key);
    put_outcome(
        out, &(struct outcome){verdict, .claims = &(struct claims){.done = false}, .state_lost = loses_state},
        false);
    json_close_object(out);
}
