/* What a reader would see of a piece of HTML. */
#pragma once

#include "base/mem.h"

/* A block is a line, and a table's row has " | " between its cells. Styles and scripts are left out. */
struct buf html_text(const char *html);
