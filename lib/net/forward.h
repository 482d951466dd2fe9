#pragma once

/* Joins each client of `listener` to that port of this process's loopback, in one loop and with no copy. */
_Noreturn void forward_serve(int listener, int port);
