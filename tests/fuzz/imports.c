/* A cell's text, and also what a template says of its premises. */
#include "fuzz.h"
#include "warm/leading_imports.h"
#include "warm/premises.h"

void fuzz_one(const char *text, size_t len)
{
    struct import found[IMPORTS_MAX];
    for (size_t count = leading_imports(text, len, found); count--;) {
        REQUIRE(matches(found[count].module, "^[a-zA-Z0-9_][a-zA-Z0-9_.]*$"));
        REQUIRE(memmem(text, len, found[count].module, strlen(found[count].module)));
    }
    struct premises premises = premises_read((struct field){text, len});
    /* With no volume, nothing can stand in their way. */
    REQUIRE(premises_hold(&premises, &(struct volumes){&(struct volume){.target = "/tmp"}, .count = 1}) ||
            premises.searched.count || premises.workspace.count);
    premises_free(&premises);
}
