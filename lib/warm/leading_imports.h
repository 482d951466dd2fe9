/* The import statements with which a Python cell begins. */
#pragma once

#include <stddef.h>

enum {
    IMPORTS_MAX = 64,
    IMPORT_NAME_MAX = 128
};

struct import {
    char module[IMPORT_NAME_MAX];
    char member[IMPORT_NAME_MAX]; /* of "from module import member"; otherwise empty, as it is for a star */
};

/* Fills `into`, and returns how many there are. It passes over comments and a docstring, and stops at
 * anything else, also at an import that it is not sure of. */
size_t leading_imports(const char *code, size_t len, struct import into[IMPORTS_MAX]);
