/* A unit test is "TEST(name) { CHECK(...); }" in any file here. The runner prints TAP. */
#pragma once

#include <stdbool.h>

#include "base/mem.h"

void test_register(const char *name, void (*body)(void));
void check_that(bool holds, const char *what, const char *file, int line);
void check_text(const char *actual, const char *expected, const char *file, int line);

#define TEST(name)                                                                                           \
    static void test_##name(void);                                                                           \
    __attribute__((constructor)) static void register_##name(void)                                           \
    {                                                                                                        \
        test_register(#name, test_##name);                                                                   \
    }                                                                                                        \
    static void test_##name(void)

#define CHECK(condition) check_that(condition, #condition, __FILE__, __LINE__)
/* Either may be NULL. */
#define CHECK_TEXT(actual, expected) check_text(actual, expected, __FILE__, __LINE__)
/* The call fails, and its message holds `part`. */
#define CHECK_FAILS(call, part)                                                                              \
    check_that((call) < 0 && strstr(last_error(), part), #call, __FILE__, __LINE__)
