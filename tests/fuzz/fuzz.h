/* A fuzz target is NAME.c here, with fuzz_one, and seeds/NAME, which holds one input to a line. */
#pragma once

#include <stdint.h>

#include "base/json.h"
#include "spec/settings.h"

/* `text` is NUL-terminated, and may hold NUL bytes before `len` too. */
void fuzz_one(const char *text, size_t len);

_Noreturn void broken(const char *property, const char *file, int line);
#define REQUIRE(property) ((property) ? (void)0 : broken(#property, __FILE__, __LINE__))
/* Whether a call succeeded. If it did not, it must have recorded why. */
#define SUCCEEDS(call) (error_set("%s", ""), (call) >= 0 || (REQUIRE(*last_error()), false))

bool same_text(const char *a, const char *b); /* either may be NULL */
bool is_utf8(const char *text, size_t len);
bool matches(const char *text, const char *extended_regex);
/* Requires that a protocol's output is whole lines of UTF-8, each one JSON value. Returns them as an array.
 */
struct json *parse_lines(const struct buf *output);
/* The path of a file with these contents, until the next call. */
const char *as_file(const char *data, size_t len);
/* As Windows or a careless hand would save it: with a byte-order mark, CRLF and blank lines. */
struct buf untidy(const char *text, size_t len);

/* Goes ahead of an applet's rows, and refuses those options. */
extern const struct opt options_that_read_files[];
/* kern's own settings last as long as its process. */
void settings_free(struct settings *settings);
#define scoped_settings __attribute__((cleanup(settings_free))) struct settings
/* Requires the bounds that the rest of kern relies on. */
void require_sound_settings(const struct settings *settings);

/* Makes an empty directory in a root of its own, with bait around it, and opens it. */
int jail_enter(void);
/* Requires that nothing around the directory has changed, and that it can be removed. */
void jail_leave(int root);
/* Requires that a tree holds no device and nothing setuid or setgid. Returns the number of its entries. */
int64_t jail_inspect(int root);
/* One tar entry for each line "TYPE PATH [TARGET-OR-DATA [MODE [PAX-KEY=VALUE...]]]". TYPE is tar's letter.
 * Random bytes would hardly get past the checksums. */
void tar_from_lines(struct buf *tar, const char *lines);
struct tree;
int tree_apply_lines(struct tree *tree, const char *lines);
