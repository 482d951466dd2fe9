#include "image/libs.h"

#include <dlfcn.h>

#include "base/mem.h"

struct curl_symbols curl;
struct archive_symbols libarchive;
struct crypto_symbols evp;
struct isal_symbols isal;

#define SYMBOL_NAME(prefix, name) #prefix #name,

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

int load_curl(void)
{
    if (curl.global_init)
        return 0;
    if (load("libcurl.so.4", "libcurl", (const char *[]){CURL_SYMBOLS(SYMBOL_NAME) NULL}, &curl) < 0)
        return -1;
    return curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK ? 0 : fail("start libcurl");
}

int load_archive(void)
{
    return load("libarchive.so.13", "libarchive", (const char *[]){ARCHIVE_SYMBOLS(SYMBOL_NAME) NULL},
                &libarchive);
}

int load_crypto(void)
{
    return load("libcrypto.so.3", "OpenSSL 3", (const char *[]){CRYPTO_SYMBOLS(SYMBOL_NAME) NULL}, &evp);
}

int load_isal(void)
{
    return load("libisal.so.2", "ISA-L", (const char *[]){ISAL_SYMBOLS(SYMBOL_NAME) NULL}, &isal);
}
