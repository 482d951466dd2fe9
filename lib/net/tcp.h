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
/* Tells its peer that the data is complete, and undoes the above. */
void tcp_end(int socket);
/* A reset discards what has not been sent. From now on, the socket counts as writable only when this holds.
 */
bool tcp_has_sent_all(int socket);
