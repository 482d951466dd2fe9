/* A runner's command line is only a loader, as it shows in ps. The runner itself comes in the greeting, whose
 * one field is a list with a NUL before each item:
 *
 *   python   the core; the names of the parts; each part; "kernel" or nothing; the modules to preload
 *   node     the runner
 *
 * A loader reads one packet, so all but the preloads must fit into that. */
#include "runner/languages.h"

#include "runner/frames.h"

#define EMBED(name, file)                                                                                    \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"lib/runner/in_box/" file                             \
            "\"\n.byte 0\n.popsection");                                                                     \
    extern const char(name)[] __attribute__((visibility("hidden")));

#define PYTHON_PARTS(X)                                                                                      \
    X(aside) X(ending) X(errors) X(figures) X(hooks) X(images) X(kernel) X(results) X(send) X(split) X(warm)
#define EMBED_PART(name) EMBED(python_##name, #name ".py")
#define PART_NAME(name) #name " "
#define PART_TEXT(name) python_##name,

EMBED(node_runner, "node.js")
EMBED_PART(core)
PYTHON_PARTS(EMBED_PART)

static char python_loader[] = "import os;greeting=os.read(3,65000).split(b'\\0');exec(greeting[1])";
static char node_loader[] =
    "(b=>Function(b.toString('utf8',0,require('fs').readSync(3,b)).split('\\0')[1])())"
    "(Buffer.alloc(65000))";

static void add_item(struct buf *list, const char *text)
{
    buf_add(list, "", 1);
    buf_add(list, text, strlen(text));
}

/* What stands above the line of dashes is for the type checker. */
static void add_python(struct buf *list, const char *file)
{
    const char *dashes = strstr(file, "\n# ----\n");
    add_item(list, dashes ? dashes : file);
}

static void greet_python(struct buf *items, bool kernel, const struct strv *preload)
{
    static const char *const parts[] = {PYTHON_PARTS(PART_TEXT)};
    add_python(items, python_core);
    add_item(items, PYTHON_PARTS(PART_NAME));
    for (size_t i = 0; i < COUNT(parts); i++)
        add_python(items, parts[i]);
    add_item(items, kernel ? "kernel" : "");
    add_item(items, "");
    for (size_t i = 0; preload && i < preload->count; i++)
        buf_printf(items, "%s ", preload->items[i]);
}

static void greet_node(struct buf *items, bool kernel, const struct strv *preload)
{
    (void)kernel;
    (void)preload;
    add_item(items, node_runner);
}

#define SCRIPT "/dev/fd/3"
#define AND_GET ", and get what it prints and the files it wrote."

const struct language languages[] = {
    /* -B: bytecode in the workspace would show among the changed files, and would hide an edit that keeps the
     * size and comes within the same second. Python 3.13 and 3.14 import linecache before they run -c, and
     * without the variable they would take it from the workspace. */
    {"python", "run_python",
     "Run Python code, and get what it prints, the value of its last expression, and the files it wrote.",
     (char *[]){"python3", "-Bc", python_loader, NULL}, "PYTHONSAFEPATH=kern", greet_python, true,
     "NameError"},
    {"bash", "run_bash", "Run a Bash script" AND_GET, .command = (char *[]){"bash", SCRIPT, NULL}},
    {"sh", "run_sh", "Run a POSIX shell script" AND_GET, .command = (char *[]){"sh", SCRIPT, NULL}},
    {"node", "run_javascript", "Run JavaScript in Node.js" AND_GET,
     (char *[]){"node", "-e", node_loader, NULL}, NULL, greet_node, false, "ReferenceError"},
    {0},
};

const struct language *language_find(const char *name)
{
    for (const struct language *language = languages; language->name; language++)
        if (str_is(language->name, name))
            return language;
    return NULL;
}

char *language_names(void)
{
    struct buf names = {0};
    for (const struct language *language = languages; language->name; language++)
        buf_printf(&names, "%s%s", !names.len ? "" : language[1].name ? ", " : " or ", language->name);
    return names.data;
}

void languages_put(struct json_out *out, const char *key)
{
    json_open_object(out, key);
    for (const struct language *language = languages; language->name; language++) {
        json_open_object(out, language->name);
        json_put_text(out, "tool", language->tool);
        json_put_text(out, "summary", language->tool_summary);
        json_close_object(out);
    }
    json_close_object(out);
}

void language_greeting(const struct language *language, bool kernel, const struct strv *preload,
                       struct buf *fields)
{
    scoped_buf items = {0};
    language->greet(&items, kernel, preload);
    field_add(fields, items.data, items.len);
}
