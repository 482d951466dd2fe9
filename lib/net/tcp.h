/* TCP sockets for endpoints whose host is an address. They do not block. These set errno and record no
 * message.
 */
#pragma once

#include "base/endpoint.h"

/* Fills in a port of 0. */
int tcp_listen(struct endpoint *at);
/* The connection may still be on its way. */
int tcp_connect(const struct endpoint *to);
/* So that its peer does not take a failure for the end of the data. */
void tcp_reset_on_close(int socket);
