/* A file's name can hold any bytes, and a listing only text. There, \xHH stands for a byte that is not UTF-8,
 * for a control character where the listing cannot have one, and for a backslash that would read as such an
 * escape. */
#pragma once

#include <stdbool.h>

char *name_spell(const char *name, bool with_controls);
/* Any other backslash stands for itself. */
char *name_unspell(const char *text);
