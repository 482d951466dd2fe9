/* The box's own network namespace. This process must be in it, and still hold its capabilities there. */
#pragma once

int network_start_loopback(void);
/* Listens on the box's loopback, and sends the listener to kern-egress. Returns the port. */
int network_offer_proxy(int egress);
