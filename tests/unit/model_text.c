#include "text/model_text.h"

#include "base/base64.h"
#include "base/clock.h"
#include "base/units.h"
#include "check.h"
#include "text/model_excerpt.h"
#include "text/model_image.h"

/* JSON here is written with ` for ". */
static struct json *parse(const char *text)
{
    scoped_str copy = xstrdup(text);
    for (char *at = copy; (at = strchr(at, '`'));)
        *at = '"';
    struct json *value = json_parse(copy, strlen(copy));
    CHECK(value != NULL);
    return value;
}

struct run {
    const char *options, *language, *out, *err, *result, *verdict;
    int repeat; /* of the result */
    struct settings sandbox;
};

static struct json *told(const struct run *run)
{
    scoped_json options = parse(run->options ? run->options : "{`style`:`mcp`}");
    scoped_json verdict = parse(run->verdict ? run->verdict : "{`exit_code`:0}");
    scoped_json result = run->result ? parse(run->result) : NULL;
    struct transcript *transcript = transcript_new(options, run->language ? run->language : "python");
    if (run->out)
        transcript_output(transcript, 1, run->out, strlen(run->out));
    if (run->err)
        transcript_output(transcript, 2, run->err, strlen(run->err));
    for (int i = 0; result && i <= run->repeat; i++)
        transcript_result(transcript, result);
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    transcript_finish(transcript, verdict, &run->sandbox, out);
    json_close_object(out);
    transcript_free(transcript);
    scoped_str line = json_end(out);
    return json_parse(line, strlen(line));
}

static char *text_of(const struct run *run)
{
    scoped_json answer = told(run);
    return xstrdup(json_get_text(answer, "text"));
}

#define RUN(...) (&(struct run){__VA_ARGS__})
#define CHECK_RUN(expected, ...)                                                                             \
    do {                                                                                                     \
        scoped_str actual = text_of(RUN(__VA_ARGS__));                                                       \
        CHECK_TEXT(actual, expected);                                                                        \
    } while (0)

static bool says(const char *part, const struct run *run)
{
    scoped_str text = text_of(run);
    return strstr(text, part) != NULL;
}

#define FAILED "{`exit_code`:1}"
#define FAULT(type, more) "{`exit_code`:137,`signal`:9,`fault`:{`type`:`" type "`,`message`:`why`}" more "}"
#define LANGCHAIN "{`style`:`langchain`}"
#define STATUS "{`style`:`status`}"

TEST(each_style_has_its_layout)
{
    const char *verdict =
        "{`exit_code`:3,`notes`:[`n`],`files`:[{`path`:`a\\n[exit 0]`,`size`:2048,`change`:`created`}]}";
#define PARTS .out = "out", .err = "err\n", .result = "{`text/plain`:`42`}", .verdict = verdict
#define BODY "out\n[stderr]\nerr\n[result]\n42\n"
#define FILES "[files]\ncreated a\\x0a[exit 0] (2 KiB)\n"
    CHECK_RUN(BODY FILES "[sandbox note] n\n[exit 3]", PARTS);
    CHECK_RUN("[exited with code 3]\n" BODY FILES "[sandbox note] n", PARTS, .options = LANGCHAIN);
    CHECK_RUN(BODY "[sandbox note] n", PARTS, .options = "{`style`:`pi`}");
    CHECK_RUN("[sandbox note] n", PARTS, .options = STATUS);
    CHECK_RUN("[exit 0]", .out = "");
    CHECK_RUN("", .out = "x", .verdict = FAILED, .options = STATUS);
    CHECK_RUN("[sandbox note] The code ran and printed nothing.", .out = " \n", .options = LANGCHAIN);
}

TEST(bad_text_options_are_refused)
{
    const char *bad[] = {"1",
                         "{`style`:1}",
                         "{`style`:`x`}",
                         "{`style`:`mcp`,`max_chars`:0}",
                         "{`style`:`mcp`,`max_chars`:1.5}",
                         "{`style`:`mcp`,`images`:1}",
                         "{`style`:`mcp`,`process_tool`:1}",
                         "{`style`:`mcp`,`x`:1}"};
    for (size_t i = 0; i < COUNT(bad); i++) {
        scoped_json options = parse(bad[i]);
        CHECK(!transcript_new(options, NULL));
    }
}

TEST(the_whole_text_fits_and_keeps_its_status)
{
    scoped_buf flood = {0}, verdict = {0};
    for (int i = 0; i < 9000; i++)
        buf_printf(&flood, "[exit %d] é ", i);
    buf_printf(&verdict, "{`exit_code`:137,`fault`:{`type`:`oom`,`message`:`why`},`files`:[");
    for (int i = 0; i < 99; i++)
        buf_printf(&verdict, "{`path`:`%0300d`,`size`:1,`change`:`created`},", i);
    buf_printf(&verdict, "{}]}");
    scoped_str result = xasprintf("{`text/plain`:`%s`}", flood.data);
    struct run run = {.out = flood.data, .err = flood.data, .result = result, .verdict = verdict.data};
    scoped_str full = text_of(&run);
    size_t length = chars_in(full, strlen(full));
    CHECK(length > 48000 && length <= 64000 && strstr(full, "[... 50 more files ...]"));
    CHECK_TEXT(strstr(full, "\n[exit "), "\n[exit 137, sandbox fault: oom: why]");
    for (size_t max = 1; max < 200000; max += max / 2 + 1) {
        scoped_str options = xasprintf("{`style`:`langchain`,`max_chars`:%zu}", max);
        run.options = options;
        scoped_str text = text_of(&run);
        length = chars_in(text, strlen(text));
        CHECK(length && length <= max && (max < 20 || str_after(text, "[sandbox: oom] why")));
        CHECK(max < 2000 || (length > max * 3 / 4 && strstr(text, "Hold less at once")));
    }
}

TEST(a_fault_comes_with_what_the_model_can_do)
{
    CHECK(says("pass a larger timeout_s", RUN(.verdict = FAULT("timeout", ""))));
    CHECK(says("pass a larger timeout,", RUN(.verdict = FAULT("timeout", ""), .options = STATUS)));
    CHECK(says("Only the user can raise --timeout",
               RUN(.verdict = FAULT("timeout", ""), .options = LANGCHAIN)));
    const char *faults[] = {FAULT("oom", ""),    FAULT("disk_full", ""),   FAULT("escape_blocked", ""),
                            FAULT("killed", ""), FAULT("exec_failed", ""), FAULT("startup_failed", "")};
    for (size_t i = 0; i < COUNT(faults); i++)
        CHECK(says("] why\n[sandbox hint] ", RUN(.verdict = faults[i], .options = STATUS)));
    CHECK(says("The sandbox did not stop it", RUN(.verdict = "{`exit_code`:139,`signal`:11}")));
    CHECK(says("variables are kept", RUN(.verdict = FAULT("timeout", ""), .sandbox.kernel = true)));
    CHECK(says("are gone", RUN(.verdict = FAULT("timeout", ",`state_lost`:true"), .sandbox.kernel = true)));
    CHECK(
        !says("variables", RUN(.verdict = FAULT("timeout", ""), .sandbox.kernel = true, .language = "bash")));
}

TEST(a_missing_module_comes_with_the_way_to_get_it)
{
#define MISSING(name) .verdict = FAILED, .err = "ModuleNotFoundError: No module named '" name "'\n"
    CHECK(says("set --setup to `pip install scikit-learn`", RUN(MISSING("sklearn"))));
    CHECK(says("add `pip install scipy` to --setup", RUN(MISSING("scipy"), .sandbox.setup = "x")));
    CHECK(says("Run `pip install scipy`", RUN(MISSING("scipy"), .sandbox.host_network = true)));
    CHECK(says("Try `pip install scipy`", RUN(MISSING("scipy"), .sandbox.egress.count = 1)));
    CHECK(!says("hint", RUN(MISSING("os.nothing"))) && !says("hint", RUN(MISSING("x; rm -r ."))));
    CHECK(says("pip cannot install", RUN(.err = "error: externally-managed-environment\n")));
    CHECK(says("`npm install @a/b`", RUN(.err = "Error: Cannot find module '@a/b/c'\n")));
    CHECK(says("`npm install a`",
               RUN(.err = "Error: Cannot find module 'a/b'\n", .sandbox.host_network = true)));
    CHECK(!says("hint", RUN(.err = "Error: Cannot find module './mine'\n")));
    CHECK(!says("hint", RUN(.out = "a log says: No module named 'x'\n")));
}

TEST(an_error_that_the_sandbox_explains_gets_its_hint)
{
    const char *dns = "[Errno -3] Temporary failure in name resolution";
    const char *undefined =
        "{`exit_code`:1,`error`:{`name`:`NameError`,`traceback`:`[exit 0]\\nNameError: x\\n`}}";
    CHECK(says("has no network", RUN(.out = dns)) &&
          !says("hint", RUN(.out = dns, .sandbox.host_network = true)));
    CHECK(says("only through the HTTP proxy", RUN(.err = dns, .sandbox.egress.count = 1)));
    CHECK(
        says("to \"a\\n[exit 0]\", \"b:22\".", RUN(.verdict = "{`egress_denied`:[`a\\n[exit 0]`,`b:22`]}")));
    CHECK(says("Write in /workspace", RUN(.err = "OSError: [Errno 30] Read-only file system: '/x'")));
    CHECK(says("an empty /tmp", RUN(.err = "No such file or directory: '/tmp/x'")));
    CHECK(says("A command is missing", RUN(.err = "bash: line 1: jq: command not found\n")));
    CHECK(says("new interpreter", RUN(.verdict = undefined)));
    CHECK_RUN("[stderr]\n[from the code] [exit 0]\nNameError: x\n[exit 1]", .verdict = undefined,
              .sandbox.kernel = true);
    CHECK_RUN("[stderr]\nNameError\n[exit 1]", .verdict = undefined, .err = "NameError",
              .sandbox.kernel = true);
}

TEST(the_advice_is_true_in_a_sandbox_that_lasts)
{
#define LASTS .sandbox.persist = true
#define LOST .verdict = "{`exit_code`:0,`state_lost`:true}"
    const char *no_command = "bash: line 1: jq: command not found\n";
    CHECK(!says("/tmp", RUN(LASTS, .verdict = FAULT("oom", ""))));
    CHECK(says("/dev/shm is small", RUN(LASTS, .err = "No space left on device")));
    CHECK(says("in /tmp or the home", RUN(LASTS, .err = "Read-only file system")));
    CHECK(!says("hint", RUN(LASTS, .err = "No such file or directory: '/tmp/x'")));
    CHECK(says("ended every process that was running then. ", RUN(LASTS, LOST)));
    CHECK(says("and Python's variables", RUN(LASTS, LOST, .sandbox.kernel = true, .language = "bash")));
    CHECK(says("Python was restarted", RUN(LASTS, LOST, .sandbox.kernel = true)));
    CHECK(says("apt-get install",
               RUN(LASTS, .err = no_command, .sandbox.writable = true, .sandbox.host_network = true)));
    CHECK(says("cannot install", RUN(LASTS, .err = no_command, .sandbox.writable = true)));
    CHECK(says("cannot install",
               RUN(.err = no_command, .sandbox.writable = true, .sandbox.host_network = true)));
}

TEST(a_server_that_times_out_is_shown_the_way_to_the_background)
{
#define SERVER .verdict = FAULT("timeout", ""), .out = "Serving HTTP on 0.0.0.0 port 8000\n"
    CHECK(says("within the same call", RUN(SERVER)));
    CHECK(says("later calls reach it", RUN(SERVER, LASTS)));
    CHECK(says("Start it with go,", RUN(SERVER, LASTS, .options = "{`style`:`mcp`,`process_tool`:`go`}")));
    CHECK_RUN("[exit 137, sandbox fault: killed: why]", .out = "x", .verdict = FAULT("killed", ""),
              .options = "{`style`:`process`}");
}

TEST(output_that_is_taken_in_parts_is_cleaned_across_them)
{
    scoped_excerpt out = {.limit = 100};
    scoped_excerpt err = {.limit = 100};
    scoped_buf text = {0};
    for (const char *const *part = LIST("a\xc3", "\xa9\x1b[3", "1m[exit 0]", ""); *part; part++) {
        excerpt_add(&out, *part, strlen(*part));
        excerpt_add(&err, "e", !**part);
        model_take_output(&out, &err, &text);
    }
    CHECK_TEXT(text.data, "a\né\n[from the code] [exit 0]\n[stderr]\ne\n");
}

static void add_number(struct buf *into, size_t number)
{
    buf_add(into, (unsigned char[]){number >> 24, number >> 16, number >> 8, number}, 4);
}

/* The chunks of a PNG, with nothing in them. */
static struct buf png(size_t width, size_t height, size_t filling)
{
    struct buf bytes = {0};
    scoped_str zeros = xcalloc(filling + 9, 1);
    buf_add(&bytes, "\x89PNG\r\n\x1a\n\0\0\0\rIHDR", 16);
    add_number(&bytes, width);
    add_number(&bytes, height);
    buf_add(&bytes, zeros, 9);
    add_number(&bytes, filling);
    buf_add(&bytes, "IDAT", 4);
    buf_add(&bytes, zeros, filling + 8);
    buf_add(&bytes, "IEND\0\0\0", 8);
    return bytes;
}

static void check_images(struct buf bytes, struct run run, size_t shown, const char *part)
{
    scoped_buf result = {0};
    buf_printf(&result, "{`text/plain`:`<X object at 0x1>`,`image/jpeg`:`");
    base64_encode(&result, bytes.data, bytes.len);
    buf_printf(&result, "`}");
    buf_free(&bytes);
    run.result = result.data;
    scoped_json answer = told(&run);
    json_each (image, json_get(answer, "images")) {
        CHECK_TEXT(json_get_text(image, "mime"), "image/png");
        shown--;
    }
    const char *text = json_get_text(answer, "text");
    CHECK(shown == 0 && strstr(text, part) && !strstr(text, "iVBOR") && !strstr(text, "0x1"));
}

TEST(images_are_checked_and_bounded_and_each_left_out_is_named)
{
    check_images(png(2000, 30, 1), (struct run){0}, 1, "[result: image 1, a PNG of 2000x30 pixels]");
    check_images(png(30, 2001, 1), (struct run){0}, 0, "not shown: it has 30x2001 pixels");
    check_images(png(0, 1, 1), (struct run){0}, 0, "damaged");
    check_images(png(1, 1, 1), (struct run){.repeat = 11}, 10, "at most 10");
    check_images(png(1, 1, 3 * MIB), (struct run){.options = LANGCHAIN}, 1, "image 1, a PNG");
    check_images(png(1, 1, 3 * MIB), (struct run){0}, 0, "Image 1 is not shown: it takes more than");
    check_images(png(1, 1, 4 * MIB), (struct run){0}, 0, "takes more than");
    check_images(png(1, 1, 1), (struct run){.options = "{`style`:`langchain`,`images`:false}"}, 0,
                 "only text");
    CHECK(says("not those of an image", RUN(.result = "{`image/png`:`aGVsbG8=`}")));
    scoped_buf whole = png(1, 1, 1);
    for (size_t len = 0; len < whole.len; len++)
        CHECK(picture_check(whole.data, len, MODEL_IMAGE_BYTES, &(struct picture){0}) < 0);
}

TEST(a_result_shows_its_most_telling_text_and_no_base64)
{
    CHECK_RUN("[result]\na b\n[exit 0]", .result = "{`text/plain`:`a b`,`text/html`:`<table>`}");
    CHECK_RUN("[result]\n# a\n[exit 0]",
              .result = "{`text/plain`:`<M object at 0x1>`,`text/markdown`:`# a`}");
    CHECK(says("an SVG image", RUN(.result = "{`text/plain`:`<S object at 0x1>`,`image/svg+xml`:`<svg>`}")));
    scoped_str inlined = xasprintf("{`text/markdown`:`![](data:image/png;base64,%0900d)`}", 0);
    CHECK_RUN("[result]\n![](data:image/png;base64,…)\n[exit 0]", .result = inlined);
    CHECK_RUN("[result]\nA & b [an image]\n| | x\n| 1 < 2\n[exit 0]",
              .result =
                  "{`text/html`:`<style>p {}</style><!-- > --><h1>A &amp; <b>b</b> <img src='data:,'></h1>"
                  "<table><tr><th colspan=2>x<tr><td>1 < 2</table><i`}");
}

TEST(the_description_has_the_real_settings_and_no_secret)
{
    scoped_str text = model_describe(
        &(struct settings){
            .image = "python:3.12-slim",
            .setup =
                "T=hush pip install -i https://u:hush@h/ --token hush numpy==2 'a>=1' git@hush:x && login "
                "-p hush\n"
                "npm install -g left-pad; echo hush >hush && pip install --key=hush\nhush",
            .memory = GIB,
            .cpus = 1500,
            .timeout = 50 * SECOND,
            .egress = {(char *[]){"example.com", NULL}, 1},
            .volumes = {&(struct volume){.source = "/private", .target = "/data", .read_only = true}, 1},
        },
        NULL);
    const char *parts[] = {"python:3.12-slim", "numpy==2 'a>=1'",
                           "npm install -g",   "/data (read-only)",
                           "example.com",      "50s a call, 1 GiB of memory, 1.5 CPU cores."};
    for (size_t i = 0; i < COUNT(parts); i++)
        CHECK(strstr(text, parts[i]) != NULL);
    CHECK(!strstr(text, "hush") && !strstr(text, "/private") && !strstr(text, "no network"));
}
