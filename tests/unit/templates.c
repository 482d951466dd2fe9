#include "scratch.h"
#include "warm/leading_imports.h"
#include "warm/premises.h"

static void check_imports(const char *code, const char *expected)
{
    struct import found[IMPORTS_MAX];
    scoped_buf text = {0};
    buf_add(&text, "", 0);
    for (size_t i = 0, count = leading_imports(code, strlen(code), found); i < count; i++)
        buf_printf(&text, "%s%s%s ", found[i].module, *found[i].member ? ":" : "", found[i].member);
    CHECK_TEXT(text.data, expected);
}

TEST(leading_imports_are_read_in_each_spelling)
{
    check_imports("import a.b as c, d;from e import f as g, h # import i\nfrom j import *",
                  "a.b d e:f e:h j ");
    check_imports("\xef\xbb\xbf#!python\r\n\"\"\"import no \\\"\"\" \"\"\"\r\n\r\nimport\ta, \\\r\n b\r\n",
                  "a b ");
    check_imports("from a import (\n  b,  # c\n  d as e,\n)\nimport f", "a:b a:d f ");
}

TEST(leading_imports_end_at_anything_else)
{
    check_imports("import a\nx = 1\nimport b", "a ");
    check_imports("import a; print(1); import b", "a ");
    check_imports("import a\nfrom . import b\nimport c", "a ");
    check_imports("import a\nimport b c", "a ");
    check_imports("import a\nimport caf\xc3\xa9", "a ");
    check_imports("import a\nfrom b import (c", "a ");
    check_imports("important = 1\nimport a", "");
    check_imports("if 0: import a", "");
    check_imports("\"\"\"\nimport a", "");
}

static bool holds(const struct scratch *scratch, const char *const *facts)
{
    scoped_buf fields = {0};
    for (; *facts; facts++)
        field_add_text(&fields, *facts);
    struct premises premises = premises_read((struct field){fields.data, fields.len});
    scoped_str real = realpath(scratch->path, NULL);
    bool result = premises_hold(
        &premises, &(struct volumes){&(struct volume){.source = real, .target = "/v"}, .count = 1});
    premises_free(&premises);
    return result;
}
#define HOLDS(...) holds(&scratch, (const char *[]){__VA_ARGS__, NULL})

TEST(premises_fail_where_a_volume_has_what_was_looked_for)
{
    scoped_scratch scratch = scratch_make();
    static const char *const files[] = {"a.py", "b.abi3.so", "c.csv", "d", "x.pth"};
    for (size_t i = 0; i < COUNT(files); i++)
        CHECK(create_file(scratch.dir, files[i], 0600, "", 0) == 0);
    CHECK(mkdirat(scratch.dir, "e", 0700) == 0 && mkdirat(scratch.dir, "f-1.dist-info", 0700) == 0);
    CHECK(symlinkat("/nowhere", scratch.dir, "link") == 0);

    CHECK(HOLDS("workspace /v", "asked c", "asked d", "early a", "early *.pth", "loaded b"));
    CHECK(!HOLDS("workspace /v", "asked a") && !HOLDS("workspace /v", "asked b") &&
          !HOLDS("workspace /v", "asked e"));
    CHECK(!HOLDS("workspace /v", "asked *-info") && !HOLDS("searched /v", "early *.pth"));
    CHECK(HOLDS("searched /v/e", "searched /v/none", "searched /usr", "early a"));
    CHECK(HOLDS("absent /v/none", "absent /v/a.py/below", "absent /etc/passwd") && !HOLDS("absent /v/c.csv"));
    /* Only the box could say where these lead. */
    CHECK(!HOLDS("absent /v/link/x") && !HOLDS("searched /v/link") && !HOLDS("absent /v/../none"));
    CHECK(!HOLDS("unchanged 1 /v/e") && HOLDS("unchanged 1 /usr"));
}
