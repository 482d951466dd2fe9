#include "warm/runner_cache.h"

#include <stdio.h>

#include "base/fd.h"
#include "base/random.h"
#include "base/units.h"
#include "runner/languages.h"

#define FILE_NAME "runner"
#define BYTECODE_MAX MIB

static struct buf kept; /* as in the file: the runner's stamp, then the bytecode */

struct field runner_cache_get(const struct image_dir *image)
{
    static bool has_looked;
    uint64_t stamp;
    if (!has_looked && image->stored && !kept.len) {
        stamp = language_runner_stamp();
        if (read_file(image->lock, FILE_NAME, &kept, BYTECODE_MAX + sizeof stamp) < 0 ||
            kept.len < sizeof stamp || memcmp(kept.data, &stamp, sizeof stamp) != 0)
            kept.len = 0;
    }
    has_looked = true;
    return kept.len ? (struct field){kept.data + sizeof stamp, kept.len - sizeof stamp}
                    : (struct field){"", 0};
}

void runner_cache_put(const struct image_dir *image, struct field bytecode)
{
    uint64_t stamp = language_runner_stamp();
    if (!image->stored || bytecode.len > BYTECODE_MAX)
        return;
    kept.len = 0;
    buf_add(&kept, &stamp, sizeof stamp);
    buf_add(&kept, bytecode.data, bytecode.len);
    scoped_str draft = xasprintf(FILE_NAME ".%llx", (unsigned long long)random_number());
    if (create_file(image->lock, draft, 0644, kept.data, kept.len) < 0 ||
        renameat(image->lock, draft, image->lock, FILE_NAME) < 0)
        unlinkat(image->lock, draft, 0);
}
