/* A runner's command line is only a loader, as it shows in ps. The runner itself comes on the channel. */
#include "runner/languages.h"

#define EMBED(name, file)                                                                                    \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" file "\"\n" #name "_end: .byte 0\n.popsection");   \
    extern const char(name)[] __attribute__((visibility("hidden")));                                         \
    extern const char name##_end[] __attribute__((visibility("hidden")));

/* clang-format off */
#define PYTHON_MODULES(X) \
    X(aside) X(cell) X(channel) X(errors) X(event_loop) X(figures) X(hooks) X(images) X(kernel) X(learning) \
    X(libraries) X(magic_syntax) X(magics) X(main) X(moving) X(preloads) X(premises) X(results) X(script) X(split) \
    X(template) X(tools) X(workers)
/* clang-format on */
#define EMBED_MODULE(name) EMBED(python_##name, "lib/runner/in_box/cell_runner/" #name ".py")
#define NAME_AND_SOURCE(name) #name, python_##name,

EMBED(node_runner, "lib/runner/in_box/node.js")
EMBED(node_results, "lib/runner/in_box/node_results.js")
EMBED(node_tools, "lib/runner/in_box/node_tools.js")
EMBED(forker, FORKER_PATH)
EMBED_MODULE(bootstrap)
PYTHON_MODULES(EMBED_MODULE)

static char python_loader[] = "import os;exec(os.read(3,65000).split(b'\\0')[1])";
static char node_loader[] = "(b=>(g=>Function(g[1])(g))(b.toString('utf8',0,require('fs').readSync(3,b))"
                            ".split('\\0')))(Buffer.alloc(65000))";

static void queue_items(struct frame_writer *frames, enum frame_kind kind, struct buf fields,
                        const char *const *items)
{
    struct buf list = {0};
    for (; *items; items++) {
        buf_add(&list, "", 1);
        buf_add(&list, *items, strlen(*items));
    }
    frame_queue(frames, kind, &fields, &list);
}

static const char *const python_modules[] = {PYTHON_MODULES(NAME_AND_SOURCE) NULL};

static void greet_python(struct frame_writer *frames, struct field bytecode)
{
    struct buf fields = {0};
    field_add(&fields, bytecode.data, bytecode.len);
    queue_items(frames, FRAME_GREETING, (struct buf){0}, (const char *[]){python_bootstrap, NULL});
    queue_items(frames, FRAME_MODULES, fields, python_modules);
}

static void greet_node(struct frame_writer *frames, struct field bytecode)
{
    (void)bytecode;
    queue_items(frames, FRAME_GREETING, (struct buf){0},
                (const char *[]){node_runner, node_results, node_tools, NULL});
}

#define SCRIPT "/dev/fd/3"
#define AND_GET ", and get what it prints and the files it wrote."
#define AND_GET_VALUE ", and get what it prints, the value of its last expression, and the files it wrote."

const struct language languages[] = {
    /* -B: bytecode in the workspace would show among the changed files, and would hide an edit that keeps the
     * size and comes within the same second. Python 3.13 and 3.14 import linecache before they run -c, and
     * without the variable they would take it from the workspace. */
    {"python", "run_python", "Run Python code" AND_GET_VALUE,
     (char *[]){"python3", "-Bc", python_loader, NULL}, "PYTHONSAFEPATH=kern", greet_python, true,
     "NameError", LIST("py", "python3", "ipython"), ".py", LIST("__file__", ".py", "argv[0]", ".py")},
    {"bash", "run_bash", "Run a Bash script" AND_GET, .command = (char *[]){"bash", SCRIPT, NULL},
     .aliases = LIST("shell")},
    {"sh", "run_sh", "Run a POSIX shell script" AND_GET, .command = (char *[]){"sh", SCRIPT, NULL}},
    {"node", "run_javascript", "Run JavaScript in Node.js" AND_GET_VALUE,
     (char *[]){"node", "-e", node_loader, NULL}, NULL, greet_node, false, "ReferenceError",
     LIST("javascript", "js", "nodejs"), ".js",
     LIST("__filename", ".js", "argv[1]", ".js", "import.meta", ".mjs")},
    {"typescript", "run_typescript", "Run TypeScript in Node.js" AND_GET_VALUE,
     (char *[]){"node", "-e", node_loader, NULL}, NULL, greet_node, false, "ReferenceError", LIST("ts"),
     ".ts", LIST("__filename", ".ts", "argv[1]", ".ts", "import.meta", ".mts")},
    {0},
};

const struct language *language_find(const char *name)
{
    for (const struct language *language = languages; name && language->name; language++) {
        if (strcasecmp(language->name, name) == 0)
            return language;
        for (const char *const *alias = language->aliases; alias && *alias; alias++)
            if (strcasecmp(*alias, name) == 0)
                return language;
    }
    return NULL;
}

char *language_names(void)
{
    struct buf names = {0};
    for (const struct language *language = languages; language->name; language++)
        buf_printf(&names, "%s%s", !names.len ? "" : language[1].name ? ", " : " or ", language->name);
    return names.data;
}

static void put_language(struct json_out *out, const char *name, const struct language *language)
{
    json_open_object(out, name);
    json_put_text(out, "name", language->name);
    json_put_text(out, "tool", language->tool);
    json_put_text(out, "summary", language->tool_summary);
    json_close_object(out);
}

void languages_put(struct json_out *out, const char *key)
{
    json_open_object(out, key);
    for (const struct language *language = languages; language->name; language++) {
        put_language(out, language->name, language);
        for (const char *const *alias = language->aliases; alias && *alias; alias++)
            put_language(out, *alias, language);
    }
    json_close_object(out);
}

uint64_t language_runner_stamp(void)
{
    uint64_t stamp = UINT64_C(0xcbf29ce484222325); /* FNV-1a */
    for (const char *const *text = python_modules; *text; text++)
        for (const char *at = *text; *at; at++)
            stamp = (stamp ^ (unsigned char)*at) * UINT64_C(0x100000001b3);
    return stamp;
}

struct field language_forker(void)
{
    return (struct field){forker, (size_t)(forker_end - forker)};
}
