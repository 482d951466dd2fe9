/* A box's published ports. Each has a listener on the host, and a process that passes its connections on.
 * That one is in the box's network namespace and in no other of the box's, so the code cannot reach it, and
 * it can reach nothing but the box. */
#pragma once

#include <sys/types.h>

#include "base/endpoint.h"
#include "base/json.h"

struct ports {
    struct port {
        struct port_map map;
        int listener;
        pid_t forwarder; /* or 0 */
    } * items;
    size_t count;
};

/* Listens on the host. Clients wait there until the port is forwarded. */
struct port *ports_add(struct ports *ports, struct port_map map);
/* The same for the values of --publish. */
int ports_add_all(struct ports *ports, const struct strv *texts);
/* The first for that port of the box, or NULL. */
struct port *ports_find(const struct ports *ports, int port);
/* Starts a forwarder for each that has none. They end with this process. */
int ports_forward(struct ports *ports, int network_namespace);
/* The same for a box that is yet to be made. Returns the socket on which its PID 1 is to send the namespace,
 * or 0 if there are no ports. It also says which ports kern has chosen. */
int ports_forward_later(struct ports *ports, const struct strv *texts);
/* For a box that has ended by itself: waits, briefly, until its last answers have left. */
void ports_finish(struct ports *ports);
/* Ends the forwarders, and goes on listening. */
void ports_pause(struct ports *ports);
void ports_close(struct ports *ports);
/* Adds {"port","host"} for each to an array. */
void ports_put(const struct ports *ports, struct json_out *out);
