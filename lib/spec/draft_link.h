/* How a box, or any other user of a draft, talks to the keeper that has it mounted: see lib/draft. These set
 * errno and record no message. */
#pragma once

#include <sys/un.h>

#define DRAFT_CHANGES "changes" /* the overlay's upper directory, in the draft's */

enum draft_question {
    ASK_MOUNT,  /* for a new mount of the folder as the draft shows it */
    ASK_REFRESH /* that it show what the host has changed. The answer is a file with the folder's guards */
};

/* The socket of the draft whose directory is open. Its own path could be too long for one. */
struct sockaddr_un draft_link_address(int dir);
int draft_link_connect(const char *draft);
/* Returns an fd. ECONNRESET or EPIPE means that the keeper has ended. */
int draft_link_ask(int keeper, enum draft_question question);
