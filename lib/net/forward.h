#pragma once

/* Joins each client of `listener` to that port of this process's loopback, in one loop and with no copy.
 * After SIGTERM it takes no new client, and exits once the others have all that they were sent. */
_Noreturn void forward_serve(int listener, int port);
