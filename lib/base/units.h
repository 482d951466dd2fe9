/* Numbers as people type and read them. The parsers record what they expected. */
#pragma once

#include <stdint.h>

#define KIB (INT64_C(1) << 10)
#define MIB (INT64_C(1) << 20)
#define GIB (INT64_C(1) << 30)

/* "4096", "128m", "1.5G", "512MiB": every unit is a power of 1024, as in Docker. */
int parse_size(const char *text, int64_t *bytes);
/* "3", "0.5", "250ms", "90s", "5m", "2h", "1d". */
int parse_duration(const char *text, int64_t *nanoseconds);
/* "2", "0.5", in thousandths. */
int parse_thousandths(const char *text, int64_t *thousandths);
/* A whole number from 0 to `max`. */
int parse_count(const char *text, int64_t max, int64_t *count);

struct label {
    char text[32];
};
struct label size_label(int64_t bytes);
struct label duration_label(int64_t nanoseconds);

/* The number after `key` at the start of a line of a kernel file, or -1. */
int64_t keyed_number(const char *text, const char *key);
