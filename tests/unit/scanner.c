#include "protocol/scanner.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "base/base64.h"
#include "base/units.h"
#include "scratch.h"

enum {
    LINES_MAX = 8,
    PIPE_HOLDS = 4096, /* at the least */
};

/* A scanner behind a pipe, and the lines that it has given so far. */
struct rig {
    int from, to;
    struct scanner *scanner;
    struct scanned_line lines[LINES_MAX];
    size_t count;
};

static struct rig rig_make(void)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        abort();
    return (struct rig){.from = ends[0], .to = ends[1], .scanner = scanner_new(ends[0])};
}

static void rig_drop(struct rig *rig)
{
    for (size_t i = 0; i < rig->count; i++)
        scanned_line_free(&rig->lines[i]);
    scanner_free(rig->scanner);
    CHECK(close(rig->from) == 0);
    fd_drop(&rig->to);
}
#define scoped_rig __attribute__((cleanup(rig_drop))) struct rig

static enum line_status collect(struct rig *rig)
{
    enum line_status status;
    scanner_fill(rig->scanner);
    while ((status = scanner_next(rig->scanner, &rig->lines[rig->count])) == LINE_READY)
        if (++rig->count == LINES_MAX)
            abort();
    return status;
}

static void send_bytes(struct rig *rig, const char *data, size_t len)
{
    for (size_t at = 0; at < len; at += PIPE_HOLDS)
        CHECK(write_all(rig->to, data + at, MIN(len - at, PIPE_HOLDS)) == 0 && collect(rig) == LINE_NONE);
}

static void send_text(struct rig *rig, const char *text)
{
    send_bytes(rig, text, strlen(text));
}

static void send_repeated(struct rig *rig, const char *text, size_t times)
{
    scoped_buf all = {0};
    while (times--)
        buf_add(&all, text, strlen(text));
    send_bytes(rig, all.data, all.len);
}

static void send_end(struct rig *rig)
{
    fd_drop(&rig->to);
    CHECK(collect(rig) == LINE_END);
}

static bool same_bytes(const struct buf *buf, const char *data, size_t len)
{
    return buf->len == len && (!len || (buf->data && data && memcmp(buf->data, data, len) == 0));
}

static bool spool_gives(struct spool *spool, const char *data, size_t len)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        abort();
    scoped_fd from = ends[0];
    scoped_fd to = ends[1];
    scoped_buf fed = {0};
    char chunk[5000];
    ssize_t got;
    for (bool more = true;
         (more = more && spool_feed(spool, to)), (got = read(from, chunk, sizeof chunk)) > 0;)
        buf_add(&fed, chunk, (size_t)got);
    return spool->size == (int64_t)len && same_bytes(&fed, data, len);
}

static bool complains(const struct scanned_line *line, const char *part)
{
    return line->complaint && strstr(line->complaint, part) && !line->code.data && !line->input.size;
}

static char *as_text(const struct json *tree)
{
    struct json_out *out = json_begin();
    json_put_value(out, NULL, tree);
    return json_end(out);
}

TEST(scanner_diverts_code_and_stdin_of_the_top_level_only)
{
    scoped_rig rig = rig_make();
    send_text(
        &rig,
        "{\"c\\u006fde\":\"a\\u0000\\n\",\"text\":{\"code\":\"b\"},\"id\":\"stdin\",\"stdin\" : \"in\"}\n"
        "{\"code\":\"\"}\n{\"code\":[\"c\"]}\n");
    CHECK(rig.count == 3 && !rig.lines[0].complaint);
    scoped_str tree = as_text(rig.lines[0].tree);
    CHECK_TEXT(tree, "{\"code\":\"\",\"text\":{\"code\":\"b\"},\"id\":\"stdin\",\"stdin\":\"\"}\n");
    CHECK(same_bytes(&rig.lines[0].code, "a\0\n", 3) && spool_gives(&rig.lines[0].input, "in", 2));
    CHECK(rig.lines[0].weight == json_weight(rig.lines[0].tree) + 5);
    CHECK_TEXT(rig.lines[1].code.data, "");
    CHECK_TEXT(rig.lines[2].code.data, NULL);
}

TEST(scanner_ignores_blank_lines_marks_and_crlf_however_they_are_split)
{
    scoped_rig rig = rig_make();
    for (const char *at = "\xef\xbb\xbf\r\n\n \t\n\xef\xbb\xbf {\"code\":\"a\"}\r\n\xef\xbb\xbf"; *at; at++)
        send_bytes(&rig, at, 1);
    send_end(&rig);
    CHECK(rig.count == 1);
    CHECK_TEXT(rig.lines[0].code.data, "a");
}

TEST(scanner_takes_a_last_line_with_no_newline_unless_told_to_drop_it)
{
    for (int drops = 0; drops < 2; drops++) {
        scoped_rig rig = rig_make();
        send_text(&rig, "{}\n{\"code\":\"a\"}");
        if (drops)
            scanner_drop_unfinished(rig.scanner);
        send_end(&rig);
        CHECK(rig.count == (drops ? 1 : 2));
        CHECK_TEXT(rig.lines[1].code.data, drops ? NULL : "a");
    }
}

TEST(scanner_complains_once_of_a_bad_line_and_reads_the_next)
{
    static const char *const cases[][2] = {
        {"nonsense", "; a request is one line, as in {\"code\":\"print(1)\"}"},
        {"{\"code\":\"cut", "not valid JSON, near byte 12;"},
        {"{\"code\":\"cut\\", "not valid JSON, near byte 13;"},
        {"{\"code\":\"0123456789\",!}", "not valid JSON, near byte 22;"},
        {"{\"stdin\":\"0123456789\\x\"}", "not valid JSON, near byte 21;"},
        {"{\"stdin_base64\":\"!\",}", "not valid JSON"},
        {"{}{}", "not valid JSON"},
        {"\xef\xbb", "not valid JSON"},
        {" [1]", "a request is an object, as in {"},
        {"\"code\"", "a request is an object"},
        {"12", "a request is an object"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_rig rig = rig_make();
        send_text(&rig, cases[i][0]);
        send_text(&rig, "\n{\"code\":\"next\"}\n");
        CHECK(rig.count == 2 && complains(&rig.lines[0], cases[i][1]) && !rig.lines[0].tree);
        CHECK_TEXT(rig.lines[1].code.data, "next");
    }
}

TEST(scanner_takes_base64_in_pieces_wrapped_or_unpadded)
{
    scoped_rig rig = rig_make();
    send_text(&rig, "{\"stdin_base64\":\"YQ==YmM=\\r\\nZG\\nVm\\/w=\\n=Zw\"}\n");
    CHECK(rig.count == 1 && spool_gives(&rig.lines[0].input, "abcdef\xffg", 8));
}

TEST(scanner_finds_the_id_after_bad_base64)
{
    static const char *const bad[] = {"YQ==!", "Y", "YQ=", "YQ=YQ==", "YQ===YQ==", "YWJj=YQ", "="};
    for (size_t i = 0; i < COUNT(bad); i++) {
        scoped_rig rig = rig_make();
        scoped_str line = xasprintf("{\"stdin_base64\":\"%s\",\"code\":\"a\",\"id\":7}\n", bad[i]);
        send_text(&rig, line);
        CHECK(rig.count == 1 && complains(&rig.lines[0], "stdin_base64: not base64"));
        CHECK(json_get_count(rig.lines[0].tree, "id") == 7);
    }
}

TEST(scanner_takes_a_line_at_a_limit_and_refuses_one_past_it_before_its_end)
{
    static const struct {
        const char *start, *unit, *end, *complaint;
        size_t units_max;
    } cases[] = {
        {"{\"id\":7,\"code\":\"", "\\n", "\"}\n", "code is over 1 KiB long", 1024},
        {"{\"id\":7,\"stdin\":\"", "a", "\"}\n", "stdin is over 3 KiB long", 3072},
        {"{\"id\":7,\"stdin_base64\":\"", "YWJj", "\"}\n", "stdin is over 3 KiB long", 1024},
        {"{\"id\":7,\"a\":\"", "a", "\"}\n", "the line is over 8 MiB long", 8 * MIB - 15},
        {"{\"id\":7,\"a\":", "1", "}\n", "the line is over 8 MiB long", 8 * MIB - 13},
        {"{\"id\":7,\"a\":[", "1,", "1]}\n", "more than 100000 values", 100000 - 4},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_rig rig = rig_make();
        if (strstr(cases[i].complaint, "KiB"))
            scanner_set_limits(rig.scanner, (struct scanner_limits){KIB, 3 * KIB, KIB, 10});
        static const size_t excess[] = {0, 1, 20};
        for (size_t line = 0; line < COUNT(excess); line++) {
            send_text(&rig, cases[i].start);
            send_repeated(&rig, cases[i].unit, cases[i].units_max + excess[line]);
            CHECK(excess[line] < 20 || rig.count == line + 1);
            send_text(&rig, cases[i].end);
            CHECK(line ? complains(&rig.lines[line], cases[i].complaint) : !rig.lines[line].complaint);
            CHECK(json_get_count(rig.lines[line].tree, "id") == 7);
        }
        send_text(&rig, "{}\n");
        CHECK(rig.count == 4 && !rig.lines[3].complaint);
    }
}

TEST(scanner_refuses_an_array_at_its_first_byte)
{
    scoped_rig rig = rig_make();
    send_text(&rig, "[");
    CHECK(rig.count == 1 && complains(&rig.lines[0], "a request is an object"));
    send_repeated(&rig, "{},", 10000);
    send_end(&rig);
    CHECK(rig.count == 1);
}

static void restore_tmpdir(char **former)
{
    CHECK((*former ? setenv("TMPDIR", *former, 1) : unsetenv("TMPDIR")) == 0);
    free(*former);
}

static char *replace_tmpdir(const char *path)
{
    char *former = getenv("TMPDIR") ? xstrdup(getenv("TMPDIR")) : NULL;
    setenv("TMPDIR", path, 1);
    return former;
}
#define scoped_tmpdir __attribute__((cleanup(restore_tmpdir))) char *

TEST(scanner_needs_tmpdir_only_for_long_stdin_and_names_it)
{
    scoped_scratch scratch = scratch_make();
    scoped_str missing = xasprintf("%s/missing", scratch.path);
    scoped_tmpdir former = replace_tmpdir(missing);
    scoped_rig rig = rig_make();
    for (size_t excess = 0; excess < 2; excess++) {
        send_text(&rig, "{\"stdin\":\"");
        send_repeated(&rig, "a", 64 * KIB + excess);
        send_text(&rig, "\",\"id\":7}\n");
    }
    CHECK(rig.count == 2 && !rig.lines[0].complaint && rig.lines[0].input.size == 64 * KIB);
    CHECK(complains(&rig.lines[1], "missing: No such file or directory; set TMPDIR"));
    CHECK(json_get_count(rig.lines[1].tree, "id") == 7);
}

TEST(spool_keeps_much_in_a_nameless_file_and_gives_it_back)
{
    scoped_buf bytes = {0};
    for (unsigned i = 0; i < 100000; i++)
        buf_add(&bytes, &i, sizeof i);
    struct spool spool = {0};
    CHECK(spool_gives(&spool, "", 0));
    for (size_t at = 0; at < bytes.len; at += 1000)
        CHECK(spool_add(&spool, bytes.data + at, 1000) == 0);
    struct stat info;
    int file = spool.file;
    CHECK(fstat(file, &info) == 0 && info.st_nlink == 0 && fcntl(file, F_GETFD) == FD_CLOEXEC);
    CHECK(spool_gives(&spool, bytes.data, bytes.len));
    spool_free(&spool);
    CHECK(fcntl(file, F_GETFD) < 0);
}

TEST(spool_stops_when_the_reader_is_gone)
{
    int ends[2];
    struct spool spool = {0};
    CHECK(pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0 && spool_add(&spool, "a", 1) == 0);
    while (write(ends[1], "full", 4) > 0) {
    }
    CHECK(spool_feed(&spool, ends[1]));
    close(ends[0]);
    sighandler_t former = signal(SIGPIPE, SIG_IGN);
    CHECK(!spool_feed(&spool, ends[1]));
    signal(SIGPIPE, former);
    close(ends[1]);
    spool_free(&spool);
}

TEST(spool_reports_a_file_that_cannot_grow)
{
    static const char block[100000];
    struct spool spool = {0};
    struct rlimit former;
    CHECK(getrlimit(RLIMIT_FSIZE, &former) == 0);
    sighandler_t former_handler = signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){sizeof block - 1, former.rlim_max});
    int result = spool_add(&spool, block, sizeof block);
    setrlimit(RLIMIT_FSIZE, &former);
    signal(SIGXFSZ, former_handler);
    CHECK_FAILS(result, "File too large; set TMPDIR");
    spool_free(&spool);
}

static size_t below(unsigned *seed, size_t bound)
{
    return (size_t)rand_r(seed) % bound;
}

static void add_random_string(struct buf *line, unsigned *seed)
{
    static const char *const units[] = {"a",
                                        "u",
                                        ",",
                                        "{",
                                        "d83d",
                                        "plain words and more",
                                        "\\\\",
                                        "\\\"",
                                        "\\n",
                                        "\\u0000",
                                        "\\u00e9",
                                        "\\ud83d\\ude00",
                                        "\\uDBFF\\uDFFF",
                                        "\\ud83d\\ud83d",
                                        "\\ud83dx",
                                        "\\ud83d\xc3\xa9",
                                        "\\ude00",
                                        "\xc3\xa9",
                                        "\xe2\x82\xac",
                                        "\xf0\x9f\x98\x80",
                                        "\xc0\x80",
                                        "\xed\xa0\x80",
                                        "\xef\xbb\xbf"};
    buf_add(line, "\"", 1);
    for (size_t count = below(seed, 30); count; count--)
        buf_printf(line, "%s", units[below(seed, COUNT(units))]);
    buf_add(line, "\"", 1);
}

static void add_random_object(struct buf *line, unsigned *seed, int depth)
{
    static const char *const keys[] = {"code",        "stdin", "\\u0063ode", "std\\u0069n",
                                       "code\\u0000", "id",    "codes"};
    static const char *const others[] = {"null", "true", "-12.5e3", "[]", "[\"code\",\"a\",1]"};
    buf_add(line, "{", 1);
    for (size_t count = below(seed, 5); count; count--) {
        buf_printf(line, below(seed, 4) ? "\"%s\":" : " \"%s\"\t: ", keys[below(seed, COUNT(keys))]);
        size_t kind = below(seed, 6);
        if (kind == 0 && depth < 2)
            add_random_object(line, seed, depth + 1);
        else if (kind == 1)
            buf_printf(line, "%s", others[below(seed, COUNT(others))]);
        else
            add_random_string(line, seed);
        buf_add(line, ",", count > 1);
    }
    buf_add(line, "}", 1);
}

static bool same_tree(const struct json *a, const struct json *b)
{
    for (; a && b; a = a->next, b = b->next)
        if (a->type != b->type || (a->key != b->key && !str_is(a->key, b->key)) || a->len != b->len ||
            (a->len && memcmp(a->text, b->text, a->len) != 0) || !same_tree(a->first, b->first))
            return false;
    return !a && !b;
}

static bool agrees_with_whole(struct scanned_line *line, struct json *whole)
{
    scoped_buf code = {0}, input = {0};
    for (struct json *item = whole->first; item; item = item->next) {
        if (item->type == JSON_STRING && (str_is(item->key, "code") || str_is(item->key, "stdin"))) {
            buf_add(str_is(item->key, "code") ? &code : &input, item->text, item->len);
            item->len = 0;
        }
    }
    return !line->complaint && same_tree(line->tree, whole) && !line->code.data == !code.data &&
           same_bytes(&line->code, code.data, code.len) && spool_gives(&line->input, input.data, input.len);
}

static void send_in_random_parts(struct rig *rig, const struct buf *text, unsigned *seed)
{
    size_t longest = (size_t)1 << below(seed, 9);
    for (size_t at = 0, len; at < text->len; at += len) {
        len = 1 + below(seed, MIN(longest, text->len - at));
        send_bytes(rig, text->data + at, len);
    }
}

TEST(scanner_agrees_with_json_parse_however_a_line_is_split)
{
    static const char damage[] = "\"\\,:{}u \x01\x80\xf0";
    unsigned seed = 1, good = 0, bad = 0;
    for (int round = 0; round < 3000; round++) {
        scoped_rig rig = rig_make();
        scoped_buf text = {0};
        add_random_object(&text, &seed, 0);
        if (below(&seed, 3) == 0)
            text.data[below(&seed, text.len)] = damage[below(&seed, strlen(damage))];
        scoped_json whole = json_parse(text.data, text.len);
        buf_add(&text, "\n", below(&seed, 2));
        send_in_random_parts(&rig, &text, &seed);
        send_end(&rig);
        CHECK(rig.count == 1);
        CHECK(whole ? agrees_with_whole(&rig.lines[0], whole) : complains(&rig.lines[0], "not valid JSON"));
        good += whole != NULL;
        bad += whole == NULL;
    }
    CHECK(good > 1000 && bad > 300);
}

TEST(scanner_agrees_with_json_parse_on_long_keys_and_strings)
{
    scoped_rig rig = rig_make();
    scoped_buf body = {0}, text = {0};
    while (body.len < 200000)
        buf_printf(&body, "%zu\\ud83d\\ude00\\\"\xe2\x82\xac", body.len);
    buf_printf(&text,
               "{\"%1$s\":[\"%1$s\\u0000\",1],\"%1$s\\u0000\":\"\",\"code\":\"%1$s\",\"stdin\":\"%1$s\"}\n",
               body.data);
    scoped_json whole = json_parse(text.data, text.len);
    send_bytes(&rig, text.data, text.len);
    CHECK(rig.count == 1 && whole && agrees_with_whole(&rig.lines[0], whole));
}

TEST(scanner_joins_padded_pieces_however_they_are_split)
{
    unsigned seed = 2;
    for (int round = 0; round < 200; round++) {
        scoped_rig rig = rig_make();
        scoped_buf text = {0}, plain = {0};
        buf_printf(&text, "{\"stdin_base64\":\"");
        for (size_t pieces = 1 + below(&seed, 5); pieces; pieces--) {
            size_t start = plain.len;
            for (size_t len = 1 + below(&seed, round % 50 ? 40 : 9000); len; len--)
                buf_add(&plain, &(unsigned char){(unsigned char)below(&seed, 256)}, 1);
            base64_encode(&text, plain.data + start, plain.len - start);
        }
        buf_printf(&text, "\"}\n");
        send_in_random_parts(&rig, &text, &seed);
        CHECK(rig.count == 1 && spool_gives(&rig.lines[0].input, plain.data, plain.len));
    }
}
