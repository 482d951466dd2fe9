#include "mcp/tools.h"

#include <limits.h>

#include "runner/languages.h"
#include "text/model_excerpt.h"

struct argument {
    const char *name;
    enum {
        ARGUMENT_TEXT,
        ARGUMENT_PATH,
        ARGUMENT_LANGUAGE,
        ARGUMENT_SECONDS,
        ARGUMENT_WAIT,
        ARGUMENT_LINES,
        ARGUMENT_PROCESS,
        ARGUMENT_PORT,
        ARGUMENT_INPUT,
        ARGUMENT_SWITCH
    } type;
    bool required;
    const char *description;
};

#define PATH_ROW                                                                                             \
    {                                                                                                        \
        "path", ARGUMENT_PATH, true, "The file's path, relative to the workspace."                           \
    }

#define PROCESS_ROW                                                                                          \
    {                                                                                                        \
        "process", ARGUMENT_PROCESS, true, "The number that start_process gave."                             \
    }

static const struct tool {
    const char *name, *title, *description;
    bool read_only;
    struct argument arguments[5];
} tools[TOOL_COUNT] = {
    [TOOL_RUN_CODE] = {"run_code",
                       "Run code in a sandbox",
                       "Run Python, shell or Node code in a sandbox, and get its output, the files that it "
                       "changed and its exit "
                       "code. In Python you also get the last expression's value and whatever is passed to "
                       "display(); matplotlib "
                       "figures come back as images, with no need to save them. Long output is cut in the "
                       "middle. The last line is "
                       "[exit N]. It names a sandbox fault only if the sandbox stopped the code; any other "
                       "failure is the code's "
                       "own.",
                       false,
                       {
                           {"code", ARGUMENT_TEXT, true, "The source text, without a Markdown fence."},
                           {"language", ARGUMENT_LANGUAGE, false,
                            "The default is python. The image must have the language."},
                           {"timeout_s", ARGUMENT_SECONDS, false,
                            "The time limit of this call in seconds, in place of the usual one."},
                       }},
    [TOOL_WRITE_FILE] =
        {"write_file",
         "Write a workspace file",
         "Write a text file in the sandbox's workspace, where run_code finds it. Replaces the file if "
         "it exists, and makes missing folders.",
         false,
         {PATH_ROW, {"content", ARGUMENT_TEXT, true, "The whole text of the file."}}},
    [TOOL_EDIT_FILE] =
        {"edit_file",
         "Edit a workspace file",
         "Replace an exact piece of a text file in the sandbox's workspace, and leave the rest as it is. "
         "Nothing changes unless the piece occurs exactly once, or replace_all is set.",
         false,
         {PATH_ROW,
          {"old_string", ARGUMENT_TEXT, true, "The text to replace, with its indentation."},
          {"new_string", ARGUMENT_TEXT, true, "What takes its place."},
          {"replace_all", ARGUMENT_SWITCH, false, "Replace it wherever it occurs."}}},
    [TOOL_READ_FILE] =
        {"read_file",
         "Read a workspace file",
         "Read a file in the sandbox's workspace. Long text is cut in the middle. An image comes back "
         "as an image. For any other binary file you get its size, and where the user finds it.",
         true,
         {PATH_ROW,
          {"offset", ARGUMENT_LINES, false, "The first line to read. A file starts at line 1."},
          {"limit", ARGUMENT_LINES, false, "How many lines to read."}}},
    [TOOL_LIST_FILES] = {"list_files",
                         "List the workspace's files",
                         "List the files in the sandbox's workspace and its folders, with their sizes.",
                         true,
                         {{"path", ARGUMENT_PATH, false, "List only this folder."}}},
    [TOOL_SHOW_CHANGES] = {"show_changes",
                           "Show the draft's changes",
                           "Show, as a patch, all that the draft changes in the user's folder so far. Only "
                           "the user can apply it.",
                           true,
                           {{"path", ARGUMENT_PATH, false, "Show only this file or folder."}}},
    [TOOL_START_PROCESS] = {"start_process",
                            "Start a background process",
                            "Start a shell command that runs on beside your other calls, with no time limit: "
                            "a server, a long job, or "
                            "a program to type into. It shares files and localhost with run_code. You get "
                            "its number and its first "
                            "output. Keep the command in the foreground, with no & or nohup.",
                            false,
                            {{"command", ARGUMENT_TEXT, true, "A Bash command line."},
                             {"port", ARGUMENT_PORT, false,
                              "For a server, its TCP port. The call then waits until that is open, and "
                              "gives a URL for the user."},
                             {"pty", ARGUMENT_SWITCH, false,
                              "Give it a terminal, which a REPL, a debugger or a shell may need."}}},
    [TOOL_READ_PROCESS] = {"read_process",
                           "Read a process's output",
                           "Get what a process has printed since you last heard from it, and whether it "
                           "still runs. Once it has ended, "
                           "the last line is [exit N]. Long output is cut in the middle. With no arguments, "
                           "list the processes.",
                           true,
                           {{"process", ARGUMENT_PROCESS, false, "The number that start_process gave."},
                            {"wait_s", ARGUMENT_WAIT, false,
                             "Wait this many seconds, at most 50, unless the process ends sooner. "
                             "Without it, the call waits briefly for output."}}},
    [TOOL_WRITE_PROCESS] = {"write_process",
                            "Write to a process",
                            "Send text to a process's stdin, and get what it prints in the next moments. For "
                            "a slow answer, go on "
                            "with read_process.",
                            false,
                            {PROCESS_ROW,
                             {"text", ARGUMENT_INPUT, false,
                              "It is sent as it is, so end a line with a newline. On a terminal, "
                              "the character U+0003 is Ctrl-C."},
                             {"close", ARGUMENT_SWITCH, false, "Then end its input, as Ctrl-D does."}}},
    [TOOL_STOP_PROCESS] = {"stop_process",
                           "Stop a process",
                           "Kill a process at once, with all that it has started, and get its last output. "
                           "To let it clean up, run "
                           "kill with its pid in run_code instead.",
                           false,
                           {PROCESS_ROW}},
    [TOOL_GET_URL] = {"get_url",
                      "Get a URL for a port",
                      "Get a URL at which the user's own machine reaches a TCP port of the sandbox, such as "
                      "that of a server "
                      "which is running already. Code in the sandbox needs none, and uses localhost.",
                      false,
                      {{"port", ARGUMENT_PORT, true,
                        "The port on which the server listens in the sandbox."}}},
};

static bool is_offered(const struct mcp_peer *peer, enum mcp_tool tool)
{
    return tool == TOOL_SHOW_CHANGES ? peer->has_draft : peer->lasts || !mcp_is_process_tool(tool);
}

int mcp_tool_find(const struct mcp_peer *peer, const char *name, enum mcp_tool *tool)
{
    scoped_buf known = {0};
    const char *last = NULL;
    for (*tool = 0; *tool < TOOL_COUNT; ++*tool) {
        if (!is_offered(peer, *tool))
            continue;
        if (str_is(name, tools[*tool].name))
            return 0;
        if (last)
            buf_printf(&known, "%s%s", known.len ? ", " : "", last);
        last = tools[*tool].name;
    }
    scoped_str shown = model_phrase(name, 80);
    return fail("unknown tool '%s'; there are %s and %s", shown, known.data, last);
}

static const char *known_languages(void)
{
    static const char *names;
    return names ?: (names = language_names());
}

int64_t mcp_whole(const struct json *value)
{
    double number = value && value->type == JSON_NUMBER ? strtod(value->text, NULL) : -1;
    return number >= 0 && number < 1e15 && number == (double)(int64_t)number ? (int64_t)number : -1;
}

/* NULL if the value will do. */
static const char *expectation(const struct argument *argument, const struct json *value)
{
    const char *text = json_text(value);
    switch (argument->type) {
    case ARGUMENT_TEXT:
        return value->type == JSON_STRING ? NULL : "a string";
    case ARGUMENT_PATH:
        return text && (*text || !argument->required) && value->len < PATH_MAX ? NULL
                                                                               : "a path, such as data.csv";
    case ARGUMENT_LANGUAGE:
        return language_find(text) ? NULL : known_languages();
    case ARGUMENT_LINES:
        return mcp_whole(value) >= 0 ? NULL : "a whole number of lines";
    case ARGUMENT_PROCESS:
        return mcp_whole(value) > 0 ? NULL : "the number that start_process gave";
    case ARGUMENT_PORT:
        return mcp_whole(value) > 0 && mcp_whole(value) <= UINT16_MAX ? NULL
                                                                      : "a whole number from 1 to 65535";
    case ARGUMENT_INPUT:
        return value->type == JSON_STRING && value->len <= MCP_INPUT_MAX
                   ? NULL
                   : "a string of at most 100,000 bytes; put more in a file";
    case ARGUMENT_WAIT:
        return value->type == JSON_NUMBER && strtod(value->text, NULL) >= 0 ? NULL : "a number of seconds";
    case ARGUMENT_SWITCH:
        return value->type == JSON_TRUE || value->type == JSON_FALSE ? NULL : "true or false";
    default:
        return value->type == JSON_NUMBER && strtod(value->text, NULL) > 0 ? NULL
                                                                           : "a number of seconds above 0";
    }
}

static int refuse_unknown(const struct tool *tool, const char *key)
{
    scoped_buf known = {0};
    scoped_str shown = model_phrase(key, 80);
    for (const struct argument *argument = tool->arguments; argument->name; argument++)
        buf_printf(&known, "%s%s", known.len ? ", " : "", argument->name);
    return fail("%s has no argument '%s'; it takes %s", tool->name, shown, known.data);
}

int mcp_tool_check(enum mcp_tool which, const struct json *arguments)
{
    const struct tool *tool = &tools[which];
    json_each (value, arguments) {
        const struct argument *argument = tool->arguments;
        while (argument->name && !str_is(argument->name, value->key))
            argument++;
        if (!argument->name)
            return refuse_unknown(tool, value->key);
        const char *expected = value->type == JSON_NULL ? NULL : expectation(argument, value);
        if (expected)
            return fail("%s: %s must be %s", tool->name, argument->name, expected);
    }
    for (const struct argument *argument = tool->arguments; argument->name; argument++) {
        const struct json *value = json_get(arguments, argument->name);
        if (argument->required && (!value || value->type == JSON_NULL))
            return fail("%s needs the argument '%s'", tool->name, argument->name);
    }
    return 0;
}

static const char *schema_type(const struct argument *argument)
{
    switch (argument->type) {
    case ARGUMENT_SECONDS:
    case ARGUMENT_WAIT:
        return "number";
    case ARGUMENT_LINES:
    case ARGUMENT_PROCESS:
    case ARGUMENT_PORT:
        return "integer";
    case ARGUMENT_SWITCH:
        return "boolean";
    default:
        return "string";
    }
}

static void put_schema(struct json_out *out, const struct argument *arguments, bool takes_any_path)
{
    scoped_strv required = {0};
    json_open_object(out, "inputSchema");
    json_put_text(out, "type", "object");
    json_open_object(out, "properties");
    for (const struct argument *argument = arguments; argument->name; argument++) {
        json_open_object(out, argument->name);
        scoped_str description = xasprintf("%s%s", argument->description,
                                           takes_any_path && argument->type == ARGUMENT_PATH
                                               ? " Any absolute path in the sandbox works too."
                                               : "");
        json_put_text(out, "type", schema_type(argument));
        json_put_text(out, "description", description);
        if (argument->type == ARGUMENT_LANGUAGE) {
            json_open_array(out, "enum");
            for (const struct language *language = languages; language->name; language++)
                json_put_text(out, NULL, language->name);
            json_close_array(out);
        }
        json_close_object(out);
        if (argument->required)
            strv_add(&required, argument->name);
    }
    json_close_object(out);
    if (required.count)
        json_put_texts(out, "required", &required);
    json_put_bool(out, "additionalProperties", false);
    json_close_object(out);
}

void mcp_tools_put(struct json_out *out, enum mcp_revision revision, const struct mcp_peer *peer)
{
    json_open_array(out, "tools");
    for (enum mcp_tool which = 0; which < TOOL_COUNT; which++) {
        if (!is_offered(peer, which))
            continue;
        const struct tool *tool = &tools[which];
        bool runs_code = which == TOOL_RUN_CODE;
        scoped_str description = runs_code ? xasprintf("%s\n\n%s", tool->description, peer->sandbox) : NULL;
        json_open_object(out, NULL);
        json_put_text(out, "name", tool->name);
        json_put_text(out, "description", runs_code ? description : tool->description);
        put_schema(out, tool->arguments, peer->lasts && which != TOOL_SHOW_CHANGES);
        if (revision >= MCP_2025_03_26) {
            json_open_object(out, "annotations");
            json_put_text(out, "title", tool->title);
            json_put_bool(out, "readOnlyHint", tool->read_only);
            if (!runs_code && which != TOOL_START_PROCESS && which != TOOL_WRITE_PROCESS)
                json_put_bool(out, "openWorldHint", false);
            json_close_object(out);
        }
        json_close_object(out);
    }
    json_close_array(out);
}
