#include "image/libs.h"

#include <dlfcn.h>

#include "base/mem.h"

#ifdef KERN_STATIC

#define SYMBOL_ADDRESS(prefix, name) prefix##name,
#define TABLE(SYMBOLS)                                                                                       \
    {                                                                                                        \
        SYMBOLS(SYMBOL_ADDRESS)                                                                              \
    }
#define LOAD(file, package, SYMBOLS, table) 0

#else

#define SYMBOL_NAME(prefix, name) #prefix #name,
#define TABLE(SYMBOLS)                                                                                       \
    {                                                                                                        \
        0                                                                                                    \
    }
#define LOAD(file, package, SYMBOLS, table)                                                                  \
    load(file, package, (const char *[]){SYMBOLS(SYMBOL_NAME) NULL}, table)

/* `table` is a struct of function pointers, in the order of `names`. */
static int load(const char *file, const char *package, const char *const *names, void *table)
{
    void *found[32] = {0};
    size_t count = 0;
    if (memcmp(table, found, sizeof *found) != 0)
        return 0;
    void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    for (; names[count]; count++)
        if (!library || !(found[count] = dlsym(library, names[count])))
            return fail("load %s; install %s", dlerror(), package);
    memcpy(table, found, count * sizeof *found);
    return 0;
}

#endif

struct curl_symbols curl = TABLE(CURL_SYMBOLS);
struct archive_symbols libarchive = TABLE(ARCHIVE_SYMBOLS);
struct archive_write_symbols tar_out = TABLE(ARCHIVE_WRITE_SYMBOLS);
struct crypto_symbols evp = TABLE(CRYPTO_SYMBOLS);
struct isal_symbols isal = TABLE(ISAL_SYMBOLS);

int load_curl(void)
{
    static bool started;
    if (LOAD("libcurl.so.4", "libcurl", CURL_SYMBOLS, &curl) < 0)
        return -1;
    started = started || curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    return started ? 0 : fail("start libcurl");
}

int load_archive(void)
{
    return LOAD("libarchive.so.13", "libarchive", ARCHIVE_SYMBOLS, &libarchive);
}

int load_archive_write(void)
{
    return LOAD("libarchive.so.13", "libarchive", ARCHIVE_WRITE_SYMBOLS, &tar_out);
}

int load_crypto(void)
{
    /* These few functions are the same in both. */
    return LOAD("libcrypto.so.4", "OpenSSL", CRYPTO_SYMBOLS, &evp) == 0
               ? 0
               : LOAD("libcrypto.so.3", "OpenSSL 3 or 4", CRYPTO_SYMBOLS, &evp);
}

int load_isal(void)
{
    return LOAD("libisal.so.2", "ISA-L", ISAL_SYMBOLS, &isal);
}
