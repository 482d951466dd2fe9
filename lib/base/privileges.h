#pragma once

/* Drops every capability for good, and sets no_new_privs. */
int privileges_drop(void);
