#include "image/digest.h"

#include <sha2.h>
#include <stdio.h>

#include "base/fd.h"
#include "image/libs.h"

int digest_parse_hex(const char *hex, struct digest *digest)
{
    if (strlen(hex) != DIGEST_HEX || strspn(hex, "0123456789abcdef") != DIGEST_HEX)
        return fail("a digest is sha256: and 64 lower-case hex digits");
    snprintf(digest->text, sizeof digest->text, DIGEST_PREFIX "%s", hex);
    return 0;
}

int digest_parse(const char *text, struct digest *digest)
{
    const char *hex = text ? str_after(text, DIGEST_PREFIX) : NULL;
    return digest_parse_hex(hex ? hex : "", digest);
}

static struct digest from_bytes(const unsigned char bytes[DIGEST_BYTES])
{
    struct digest digest = {DIGEST_PREFIX};
    for (size_t i = 0; i < DIGEST_BYTES; i++)
        snprintf(digest.text + strlen(DIGEST_PREFIX) + 2 * i, 3, "%02x", bytes[i]);
    return digest;
}

struct digest digest_of(const void *data, size_t len)
{
    SHA2_CTX context;
    unsigned char bytes[DIGEST_BYTES];
    SHA256Init(&context);
    SHA256Update(&context, data, len);
    SHA256Final(bytes, &context);
    return from_bytes(bytes);
}

void hasher_add(struct hasher *hasher, const void *data, size_t len)
{
    bool ready = hasher->context || ((hasher->context = evp.MD_CTX_new()) &&
                                     evp.DigestInit_ex(hasher->context, evp.sha256(), NULL));
    if (!ready || !evp.DigestUpdate(hasher->context, data, len)) {
        say("OpenSSL cannot compute SHA-256");
        _exit(1);
    }
}

int64_t hasher_add_file(struct hasher *hasher, int fd)
{
    char chunk[64 << 10];
    int64_t total = 0;
    ssize_t got;
    for (; (got = read(fd, chunk, sizeof chunk)) > 0; total += got)
        hasher_add(hasher, chunk, (size_t)got);
    return got < 0 ? -1 : total;
}

struct digest hasher_finish(struct hasher *hasher)
{
    unsigned char bytes[DIGEST_BYTES] = {0};
    hasher_add(hasher, "", 0);
    evp.DigestFinal_ex(hasher->context, bytes, NULL);
    hasher_free(hasher);
    return from_bytes(bytes);
}

void hasher_free(struct hasher *hasher)
{
    if (hasher->context)
        evp.MD_CTX_free(hasher->context);
    hasher->context = NULL;
}
