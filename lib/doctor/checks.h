/* What holds on this host, found out by trying. */
#pragma once

#include "base/mem.h"

enum health {
    HEALTH_OK,
    HEALTH_WEAK, /* it holds, by a lesser mechanism */
    HEALTH_FAILED,
    HEALTH_UNTRIED
};

struct finding {
    const char *name;
    enum health health;
    char *mechanism; /* of a cap, as a verdict's "limits" has it; else NULL */
    char *detail;
    char *remedy; /* NULL if none is needed or known */
};

struct findings {
    struct finding *items;
    size_t count;
    bool can_start;
};

/* Always the same findings, in the same order. Forked calls are tried on `image`. */
struct findings checks_run(const char *image, const char *isolation);
void findings_free(struct findings *findings);

/* In store_checks.c. They change nothing. */
void check_store(struct finding *finding);
void check_libraries(struct finding *finding);
/* In fork_check.c. */
void check_forking(struct finding *finding, const char *image, const char *isolation);

printf_like(3) void finding_set(struct finding *finding, enum health health, const char *format, ...);
/* From one of kern's error lines, which have the remedy after a semicolon. */
void finding_from_error(struct finding *finding, const char *line);
