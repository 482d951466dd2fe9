#include "base/authorities.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"

#define BUNDLE_MAX (16 * MIB)
#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

void authorities_add_system(int root, struct buf *into)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt",                /* Debian, Alpine, Arch */
        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", /* Fedora */
        "/etc/pki/tls/certs/ca-bundle.crt",                  /* its older name */
        "/etc/ssl/ca-bundle.pem",                            /* openSUSE */
        "/etc/ssl/cert.pem",                                 /* Alpine, Arch */
    };
    for (size_t i = 0, before = into->len; into->len == before && i < COUNT(bundles); i++) {
        scoped_fd file =
            root < 0 ? open(bundles[i], O_RDONLY | O_CLOEXEC) : open_regular_in_root(root, bundles[i]);
        if (file >= 0 && read_all(file, into, BUNDLE_MAX) == 0 && into->len > before)
            buf_add(into, "\n", 1);
    }
}

void authorities_add(const char *path, struct strmap *seen, struct buf *into)
{
    scoped_buf text = {0};
    scoped_dir listing = dir_open(AT_FDCWD, path);
    for (struct dirent *entry; (entry = dir_next(listing));) {
        scoped_str below = path_join(path, entry->d_name);
        authorities_add(below, seen, into);
    }
    if (listing || read_file(AT_FDCWD, path, &text, BUNDLE_MAX) < 0)
        return;
    for (const char *start = text.data, *end;
         (start = strstr(start, BEGIN)) && (end = strstr(start + strlen(BEGIN), "-----")); start = end) {
        scoped_str certificate = xstrndup(start, (size_t)(end - start));
        if (str_after(end, END) && !strmap_put(seen, certificate)->number++)
            buf_printf(into, "%s" END "\n", certificate);
    }
}
