#include "base/base64.h"

#include <stdint.h>
#include <sys/param.h>

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

enum {
    BLANK = 64,
    PADDING,
    FOREIGN,
    /* How much is converted between two appends. */
    GROUPS = 1024,
};

void base64_encode(struct buf *into, const void *data, size_t len)
{
    const uint8_t *from = data;
    char chunk[GROUPS * 4];
    size_t used = 0;
    for (size_t at = 0; at < len; at += 3) {
        bool second = at + 1 < len, third = at + 2 < len;
        unsigned bits = from[at] << 16 | (second ? from[at + 1] << 8 : 0) | (third ? from[at + 2] : 0);
        chunk[used++] = digits[bits >> 18];
        chunk[used++] = digits[bits >> 12 & 63];
        chunk[used++] = (char)(second ? digits[bits >> 6 & 63] : '=');
        chunk[used++] = (char)(third ? digits[bits & 63] : '=');
        if (used == sizeof chunk) {
            buf_add(into, chunk, used);
            used = 0;
        }
    }
    buf_add(into, chunk, used);
}

int base64_decoder_finish(const struct base64_decoder *decoder)
{
    /* Each "=" stands for two bits that are left over. */
    return decoder->held == 6 || (decoder->padding && decoder->padding != decoder->held / 2)
               ? fail("not base64: it is cut short or wrongly padded")
               : 0;
}

/* Takes one character, given by its value. Returns how many bytes it completes, 0 or 1, or -1. */
static int decode_one(struct base64_decoder *decoder, unsigned value, uint8_t *to)
{
    decoder->offset++;
    decoder->padding += value == PADDING;
    if (value == BLANK || value == PADDING)
        return 0;
    if (value == FOREIGN || (decoder->padding && !decoder->many_pieces))
        return fail("not base64 at byte %zu", decoder->offset);
    if (decoder->padding) {
        if (base64_decoder_finish(decoder) < 0)
            return -1;
        decoder->padding = decoder->held = 0;
    }
    decoder->bits = decoder->bits << 6 | value;
    decoder->held += 6;
    if (decoder->held < 8)
        return 0;
    decoder->held -= 8;
    *to = (uint8_t)(decoder->bits >> decoder->held);
    return 1;
}

/* The fast way, for as long as there are four digits in a row. Returns the number of such groups. */
static size_t decode_groups(const uint8_t values[256], const uint8_t *from, size_t groups_max, uint8_t *to)
{
    size_t groups = 0;
    for (; groups < groups_max; groups++, from += 4, to += 3) {
        unsigned first = values[from[0]], second = values[from[1]];
        unsigned third = values[from[2]], fourth = values[from[3]];
        if ((first | second | third | fourth) >= BLANK)
            break;
        unsigned bits = first << 18 | second << 12 | third << 6 | fourth;
        to[0] = (uint8_t)(bits >> 16);
        to[1] = (uint8_t)(bits >> 8);
        to[2] = (uint8_t)bits;
    }
    return groups;
}

int base64_decoder_add(struct base64_decoder *decoder, struct buf *into, const char *text, size_t len)
{
    uint8_t values[256], chunk[GROUPS * 3];
    memset(values, FOREIGN, sizeof values);
    for (size_t i = 0; i < 64; i++)
        values[(uint8_t)digits[i]] = (uint8_t)i;
    values[' '] = values['\t'] = values['\r'] = values['\n'] = BLANK;
    values['='] = PADDING;

    const uint8_t *from = (const uint8_t *)text;
    size_t used = 0;
    for (size_t at = 0; at < len;) {
        size_t groups_max =
            decoder->held || decoder->padding ? 0 : MIN((len - at) / 4, (sizeof chunk - used) / 3);
        size_t groups = decode_groups(values, from + at, groups_max, chunk + used);
        at += groups * 4;
        decoder->offset += groups * 4;
        int bytes = groups ? (int)groups * 3 : decode_one(decoder, values[from[at++]], chunk + used);
        if (bytes < 0)
            return -1;
        used += (size_t)bytes;
        if (used == sizeof chunk) {
            buf_add(into, chunk, used);
            used = 0;
        }
    }
    buf_add(into, chunk, used);
    return 0;
}

int base64_decode(struct buf *into, const char *text, size_t len)
{
    size_t start = into->len;
    struct base64_decoder decoder = {0};
    if (base64_decoder_add(&decoder, into, text, len) == 0 && base64_decoder_finish(&decoder) == 0)
        return 0;
    into->len = start;
    buf_add(into, "", 0);
    return -1;
}
