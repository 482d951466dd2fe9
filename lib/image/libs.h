/* The large libraries, loaded only when an image is fetched or unpacked: linked in the usual way, they and
 * the forty that they pull in would take longer to load than a box takes to run. Call as curl.easy_init().
 * The static binary has them all linked in, and its tables are filled from the start. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <curl/curl.h>
#include <isa-l/igzip_lib.h>
#include <openssl/evp.h>

/* clang-format off */
#define CURL_SYMBOLS(X) \
    X(curl_, global_init) X(curl_, easy_init) X(curl_, easy_reset) X(curl_, easy_setopt) X(curl_, easy_perform) \
    X(curl_, easy_getinfo) X(curl_, easy_cleanup) X(curl_, easy_strerror) X(curl_, slist_append) \
    X(curl_, slist_free_all) X(curl_, url) X(curl_, url_set) X(curl_, url_get) X(curl_, url_cleanup) X(curl_, free)
#define ARCHIVE_SYMBOLS(X) \
    X(archive_, read_new) X(archive_, read_free) X(archive_, read_open) X(archive_, read_open_fd) \
    X(archive_, read_support_format_tar) X(archive_, read_support_format_raw) X(archive_, read_support_format_empty) \
    X(archive_, read_support_filter_gzip) X(archive_, read_support_filter_zstd) X(archive_, read_support_filter_xz) \
    X(archive_, read_support_filter_bzip2) X(archive_, read_next_header) X(archive_, read_data) \
    X(archive_, read_data_block) X(archive_, error_string) X(archive_, entry_pathname) X(archive_, entry_hardlink) \
    X(archive_, entry_symlink) X(archive_, entry_filetype) X(archive_, entry_perm) X(archive_, entry_size) \
    X(archive_, entry_mtime) X(archive_, entry_mtime_nsec) X(archive_, entry_uname)
#define ARCHIVE_WRITE_SYMBOLS(X) \
    X(archive_, write_new) X(archive_, write_free) X(archive_, write_open_fd) X(archive_, write_close) \
    X(archive_, write_set_format_pax) X(archive_, write_add_filter_gzip) X(archive_, write_set_options) \
    X(archive_, write_header) X(archive_, write_data) X(archive_, entry_new) X(archive_, entry_free) \
    X(archive_, entry_copy_pathname) X(archive_, entry_copy_symlink) X(archive_, entry_set_mode) \
    X(archive_, entry_set_size) X(archive_, entry_set_mtime)
#define CRYPTO_SYMBOLS(X) \
    X(EVP_, MD_CTX_new) X(EVP_, MD_CTX_free) X(EVP_, sha256) X(EVP_, DigestInit_ex) X(EVP_, DigestUpdate) \
    X(EVP_, DigestFinal_ex)
#define ISAL_SYMBOLS(X) X(isal_, inflate_init) X(isal_, inflate_reset) X(isal_, inflate)

#define SYMBOL_MEMBER(prefix, name) __typeof__(prefix##name) *(name);
extern struct curl_symbols { CURL_SYMBOLS(SYMBOL_MEMBER) } curl;
extern struct archive_symbols { ARCHIVE_SYMBOLS(SYMBOL_MEMBER) } libarchive;
extern struct archive_write_symbols { ARCHIVE_WRITE_SYMBOLS(SYMBOL_MEMBER) } tar_out;
extern struct crypto_symbols { CRYPTO_SYMBOLS(SYMBOL_MEMBER) } evp;
extern struct isal_symbols { ISAL_SYMBOLS(SYMBOL_MEMBER) } isal;
/* clang-format on */

/* Call before any thread starts. Each does its work once. */
int load_curl(void);
int load_archive(void);
int load_archive_write(void);
int load_crypto(void);
/* ISA-L only makes gzip faster: where it is missing, libarchive inflates. */
int load_isal(void);
