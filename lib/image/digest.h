/* "sha256:" and 64 hex digits. One that digest_parse let through is safe in a path and a URL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define DIGEST_PREFIX "sha256:"
enum {
    DIGEST_BYTES = 32,
    DIGEST_HEX = 2 * DIGEST_BYTES
};

struct digest {
    char text[sizeof DIGEST_PREFIX + DIGEST_HEX];
};

/* `text` may be NULL. */
int digest_parse(const char *text, struct digest *digest);
int digest_parse_hex(const char *hex, struct digest *digest);

static inline const char *digest_hex(const struct digest *digest)
{
    return digest->text + strlen(DIGEST_PREFIX);
}

static inline bool digest_equal(const struct digest *a, const struct digest *b)
{
    return strcmp(a->text, b->text) == 0;
}

/* For small things. It loads no library, so a run can afford it. */
struct digest digest_of(const void *data, size_t len);

/* For bulk, with the processor's SHA instructions. It needs load_crypto. */
struct hasher {
    struct evp_md_ctx_st *context;
};
void hasher_add(struct hasher *hasher, const void *data, size_t len);
/* Adds the rest of a file, and returns how much that was. */
int64_t hasher_add_file(struct hasher *hasher, int fd);
/* Leaves the hasher as new. */
struct digest hasher_finish(struct hasher *hasher);
void hasher_free(struct hasher *hasher);
#define scoped_hasher __attribute__((cleanup(hasher_free))) struct hasher
