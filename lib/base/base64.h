/* Base64 with the standard alphabet (RFC 4648). What is given `into` appends, and leaves it NUL-terminated.
 */
#pragma once

#include "base/mem.h"

/* Padded, on one line. */
void base64_encode(struct buf *into, const void *data, size_t len);
/* Takes wrapped lines and missing padding. Anything else is an error, and appends nothing. */
int base64_decode(struct buf *into, const char *text, size_t len);

/* Decodes a text that comes in parts, cut anywhere. A zeroed struct is at the start. */
struct base64_decoder {
    bool many_pieces; /* Set this to let the text go on after its padding. */
    size_t offset, padding;
    unsigned bits, held;
};
/* After an error, `into` may have gained some of the bytes. */
int base64_decoder_add(struct base64_decoder *decoder, struct buf *into, const char *text, size_t len);
/* Fails unless the text may end here. */
int base64_decoder_finish(const struct base64_decoder *decoder);
