/* A patch on a terminal. */
#pragma once

#include <stdio.h>

/* Shows the whole file in colour, through the user's pager. Code has written it, so what could drive the
 * terminal, or hide a line, is spelled out. */
int page_patch(FILE *in);
