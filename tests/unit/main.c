#include <stdio.h>

#include "base/chain.h"
#include "check.h"

const struct applet *const applets[] = {NULL};

static struct test {
    const char *name;
    void (*body)(void);
} * tests;
static size_t count;
static int failed_checks;

void test_register(const char *name, void (*body)(void))
{
    struct test *test = array_push(tests, count);
    *test = (struct test){name, body};
}

void check_that(bool holds, const char *what, const char *file, int line)
{
    if (!holds)
        printf("# %s:%d: %s (last error: %s)\n", file, line, what, last_error());
    failed_checks += !holds;
}

void check_text(const char *actual, const char *expected, const char *file, int line)
{
    scoped_str what =
        xasprintf("expected [%s], got [%s]", expected ? expected : "NULL", actual ? actual : "NULL");
    check_that(actual == expected || str_is(actual, expected), what, file, line);
}

int main(void)
{
    printf("1..%zu\n", count);
    for (size_t i = 0; i < count; i++) {
        int before = failed_checks;
        tests[i].body();
        printf("%s %zu %s\n", failed_checks == before ? "ok" : "not ok", i + 1, tests[i].name);
    }
    return failed_checks || !count;
}
