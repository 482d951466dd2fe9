/* A sandbox's templates: which there are, and which a cell is forked from. */
#pragma once

#include "sandbox/template.h"

enum {
    LEARNED_MAX = 4,
    TEMPLATES_MAX = LEARNED_MAX + 2 /* with the bare one and that of the preloads */
};

struct templates {
    struct supervisor *supervisor;
    struct template *items[TEMPLATES_MAX];
    size_t count;
    struct strmap
        modules; /* that cells have begun with: how often, and in `extra`, which of the refusals, from 1 */
    struct strv refusals; /* why a module cannot be learned */
    uint64_t root_state;  /* that they were made from */

    char *why_none;     /* the last reason why there was no first template, or NULL */
    int64_t next_try;   /* to make one, after that */
    int64_t wait_until; /* for the first one that is being made */
};

/* All of these are for when the image is there. */

/* Sees to the first template. Returns whether calls should wait for it, until `wait_until`. */
bool templates_prepare(struct templates *templates, const struct volumes *mounts);
/* The one for this cell, or NULL. `*why_slow` gets why it must start cold or make an import itself, or NULL.
 * It also learns from the cell's imports. `code` may be NULL, for a cell that is yet to come. */
struct template *templates_choose(struct templates *templates, const struct volumes *mounts,
                                  const struct buf *code, const char **why_slow);
/* NULL once it is gone. */
struct template *templates_find(const struct templates *templates, uint32_t number);
bool template_has_preloads(const struct template *template, const struct settings *settings);
/* For one whose child has failed or has not come. */
void templates_give_up(struct templates *templates, uint32_t number, const char *why);

/* Says what to poll, BOX_FDS for each of `count`, and returns when to look again even so. */
int64_t templates_watch(const struct templates *templates, struct pollfd *fds);
/* Before any other call after the poll. Returns whether one has become ready, or has gone. */
bool templates_advance(struct templates *templates, const struct pollfd *fds);
void templates_close(struct templates *templates);

/* ---- For template_choice.c ---- */

/* Whether it is for the cells that make its imports, and not a first one. */
bool template_is_learned(const struct template *template);
/* Why that module cannot be learned, or NULL. */
const char *templates_refusal(const struct templates *templates, const char *module);
/* For a cell that no template fits. */
const char *templates_why_cold(const struct templates *templates);
/* Starts a list of lessons with the preloads that can be learned, and returns its length. */
size_t templates_add_preloads(const struct templates *templates, struct lesson **lessons);
/* There must be room. It takes over the lessons. */
void templates_add(struct templates *templates, struct lesson *lessons, size_t count);
void templates_drop(struct templates *templates, size_t index);
