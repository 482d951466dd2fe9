/* "linux/amd64", "linux/arm/v7". */
#pragma once

#include "base/json.h"

struct platform {
    char text[64];
};

struct platform platform_native(void);
int platform_parse(const char *text, struct platform *platform);
/* From an object with "os", "architecture" and perhaps "variant". */
struct platform platform_from_json(const struct json *object);
/* 2 if it is the same, 1 if only a variant that `wanted` leaves open differs, else 0. */
int platform_match(const struct platform *wanted, const struct platform *offered);
