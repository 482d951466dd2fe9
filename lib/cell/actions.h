/* The requests that run nothing: those for a live process, for a port, and for the view of a lasting box. */
#pragma once

#include "cell/server.h"

/* Whether the lasting box must be built first. */
bool action_needs_box(const struct exchange *exchange);
/* Answers it, or else leaves it waiting for the next pass. */
void action_try(struct server *server, struct exchange *exchange);
