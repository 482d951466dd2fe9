/* Reads the names in one directory. A DIR would double the cost of a small one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct name_reader {
    int dir;
    long len, offset;
    unsigned char type; /* of the last name, as in struct dirent */
    bool has_ended;
    bool failed; /* with errno set. A directory that was removed meanwhile only ends early */
    _Alignas(uint64_t) char batch[32768];
};

/* `dir` is open for reading. */
void name_reader_start(struct name_reader *reader, int dir);
/* The next name other than "." and "..", or NULL. */
const char *name_reader_next(struct name_reader *reader);
