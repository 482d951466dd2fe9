#include "base/name_reader.h"

#include <sys/syscall.h>

#include "base/fd.h"

/* What getdents64 gives. */
struct raw_entry {
    uint64_t inode;
    int64_t next_offset;
    unsigned short len;
    unsigned char type;
    char name[];
};

void name_reader_start(struct name_reader *reader, int dir)
{
    reader->dir = dir;
    reader->len = reader->offset = 0;
    reader->has_ended = reader->failed = false;
}

const char *name_reader_next(struct name_reader *reader)
{
    for (;;) {
        if (reader->offset >= reader->len) {
            reader->offset = 0;
            reader->len = reader->has_ended
                              ? 0
                              : syscall(SYS_getdents64, reader->dir, reader->batch, sizeof reader->batch);
            reader->failed = reader->len < 0 && errno != ENOENT;
            if (reader->len <= 0)
                return NULL;
        }
        const struct raw_entry *raw = (const void *)(reader->batch + reader->offset);
        reader->offset += raw->len;
        reader->type = raw->type;
        /* ext4 marks the last entry so, which saves the call that would find the end. */
        reader->has_ended = raw->next_offset == INT64_MAX;
        if (!str_is(raw->name, ".") && !str_is(raw->name, ".."))
            return raw->name;
    }
}
