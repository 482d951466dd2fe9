/* Holds requests back while the sandbox's boxes fill the cores, since a deadline would run out on a box that
 * only waits for one. */
#pragma once

#include "spec/settings.h"

/* What is known of one box that has a request. A zeroed one is of a box that has just been started. */
struct box_load {
    bool is_asleep;
    bool has_had_its_turn;
    int64_t first_cpu; /* at the first look */
    int64_t next_look, pause;
};

/* How many busy boxes it takes to fill the cores. */
size_t load_seats(const struct settings *settings);
/* Whether the box takes up a seat. `init` is 0 while it is being built. Lowers `*look_again` to when that may
 * have changed. */
bool load_takes_seat(struct box_load *load, pid_t init, int64_t *look_again);
