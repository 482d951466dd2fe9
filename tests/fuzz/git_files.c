/* The input is a repository's index, and then its config. Code in a box may have written either. */
#include "fuzz.h"
#include "git/index.h"
#include "guard/names.h"

void fuzz_one(const char *text, size_t len)
{
    struct buf file = {(char *)text, len, 0};
    struct git_id id;
    for (size_t id_len = 20; id_len <= GIT_ID_MAX; id_len += 12)
        if (git_index_find(&(struct git_index){.own = file, .id_len = id_len}, ".env", &id))
            REQUIRE(memmem(text, len, id.bytes, id.len));
    git_index_digest(&file);

    scoped_config config = {0};
    config_parse(&config, text, DIALECT_GIT);
    scoped_buf cleaned = credentials_removed(&file);
    REQUIRE(cleaned.len <= len + 1 && strlen(cleaned.data) == cleaned.len);
    REQUIRE(cleaned.len == len || !credentials_are_absent(".gitconfig", &file));
}
