/* A failure of kern-files as data, for the SDKs. */
#pragma once

/* Prints `message` and the recorded error's cause as one line of JSON on stderr. It suits say_through. */
void json_error_print(const char *message);
