#include "fuzz.h"
#include "spec/variables.h"

static int read_variables(const char *text, size_t len, struct strv *into)
{
    struct env_options options = {0};
    int result = opt_env_file(as_file(text, len), &options);
    *into = options.from_files;
    return result;
}

void fuzz_one(const char *text, size_t len)
{
    scoped_strv plain = {0};
    scoped_strv again = {0};
    bool taken = SUCCEEDS(read_variables(text, len, &plain));
    for (size_t i = 0; i < plain.count; i++)
        REQUIRE(matches(plain.items[i], "^[^#= \t\n][^= \t\n]*="));
    if (memchr(text, '\r', len) || str_after(text, "\xef\xbb\xbf"))
        return;
    scoped_buf saved = untidy(text, len);
    REQUIRE(SUCCEEDS(read_variables(saved.data, saved.len, &again)) == taken && again.count == plain.count);
    for (size_t i = 0; i < plain.count; i++)
        REQUIRE(str_is(plain.items[i], again.items[i]));
}
