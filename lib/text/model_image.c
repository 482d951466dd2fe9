#include "text/model_image.h"

#include "base/units.h"
#include "text/model_text.h"
#include "text/picture_shrink.h"

/* More would take long to decode, and much memory. */
#define PIXELS_MAX 64000000

static uint32_t big_endian(const unsigned char *at, size_t count)
{
    uint32_t value = 0;
    while (count--)
        value = value << 8 | *at++;
    return value;
}

static uint32_t little_endian(const unsigned char *at, size_t count)
{
    uint32_t value = 0;
    while (count--)
        value = value << 8 | at[count];
    return value;
}

/* Each of these reads the size, and returns whether the image goes on to its end. */

static bool measure_png(const unsigned char *data, size_t len, struct picture *picture)
{
    if (len < 33 || memcmp(data + 12, "IHDR", 4) != 0)
        return false;
    picture->width = big_endian(data + 16, 4);
    picture->height = big_endian(data + 20, 4);
    bool has_pixels = false;
    for (uint64_t at = 8; at + 12 <= len; at += UINT64_C(12) + big_endian(data + at, 4)) {
        if (memcmp(data + at + 4, "IEND", 4) == 0)
            return has_pixels;
        has_pixels |= memcmp(data + at + 4, "IDAT", 4) == 0;
    }
    return false;
}

static bool measure_jpeg(const unsigned char *data, size_t len, struct picture *picture)
{
    for (size_t at = 2; at + 9 <= len && data[at] == 0xff;) {
        unsigned char marker = data[at + 1];
        if (marker == 0xda)
            return memmem(data + at, len - at, "\xff\xd9", 2) != NULL;
        /* A start of frame. Three markers in its range mean something else. */
        if ((marker & 0xf0) == 0xc0 && marker != 0xc4 && marker != 0xc8 && marker != 0xcc) {
            picture->height = big_endian(data + at + 5, 2);
            picture->width = big_endian(data + at + 7, 2);
        }
        at += marker == 0xff ? 1 : 2 + big_endian(data + at + 2, 2);
    }
    return false;
}

static bool measure_gif(const unsigned char *data, size_t len, struct picture *picture)
{
    if (len < 14)
        return false;
    picture->width = little_endian(data + 6, 2);
    picture->height = little_endian(data + 8, 2);
    return data[len - 1] == ';';
}

static bool measure_webp(const unsigned char *data, size_t len, struct picture *picture)
{
    if (len < 30)
        return false;
    if (data[15] == 'X') {
        picture->width = little_endian(data + 24, 3) + 1;
        picture->height = little_endian(data + 27, 3) + 1;
    } else if (data[15] == 'L') {
        picture->width = (little_endian(data + 21, 4) & 0x3fff) + 1;
        picture->height = (little_endian(data + 21, 4) >> 14 & 0x3fff) + 1;
    } else {
        picture->width = little_endian(data + 26, 2) & 0x3fff;
        picture->height = little_endian(data + 28, 2) & 0x3fff;
    }
    return little_endian(data + 4, 4) <= len - 8;
}

static const struct format {
    const char *mime, *name, *magic;
    size_t magic_at;
    bool (*measure)(const unsigned char *data, size_t len, struct picture *picture);
} formats[] = {
    {"image/png", "PNG", "\x89PNG\r\n\x1a\n", 0, measure_png},
    {"image/jpeg", "JPEG", "\xff\xd8\xff", 0, measure_jpeg},
    {"image/gif", "GIF", "GIF87a", 0, measure_gif},
    {"image/gif", "GIF", "GIF89a", 0, measure_gif},
    {"image/webp", "WebP", "WEBPVP8", 8, measure_webp},
};

static const struct format *format_of(const char *data, size_t len)
{
    for (const struct format *format = formats; format < formats + COUNT(formats); format++) {
        size_t magic_len = strlen(format->magic);
        if (len >= format->magic_at + magic_len &&
            memcmp(data + format->magic_at, format->magic, magic_len) == 0)
            return format;
    }
    return NULL;
}

bool picture_is(const char *data, size_t len)
{
    return format_of(data, len) != NULL;
}

int picture_check(const char *data, size_t len, size_t most_bytes, struct picture *picture)
{
    const struct format *format = format_of(data, len);
    if (!format)
        return fail("its bytes are not those of an image");
    *picture = (struct picture){.mime = format->mime, .format = format->name};
    bool whole = format->measure((const unsigned char *)data, len, picture);
    if (picture->width > MODEL_IMAGE_SIDE || picture->height > MODEL_IMAGE_SIDE)
        return fail("it has %ux%u pixels; scale it to at most %d a side", picture->width, picture->height,
                    MODEL_IMAGE_SIDE);
    if (len > most_bytes)
        return fail("it takes more than %s; scale it down, or make it a JPEG",
                    size_label((int64_t)most_bytes).text);
    return whole && picture->width && picture->height
               ? 0
               : fail("it is a damaged or unfinished %s", format->name);
}

int picture_fit(struct buf *bytes, size_t most_bytes, struct picture *picture)
{
    const struct format *format = format_of(bytes->data, bytes->len);
    if (picture_check(bytes->data, bytes->len, most_bytes, picture) == 0)
        return 0;
    if (format && format->measure((const unsigned char *)bytes->data, bytes->len, picture) &&
        (uint64_t)picture->width * picture->height <= PIXELS_MAX)
        picture_shrink(bytes, most_bytes, MODEL_IMAGE_SIDE);
    return picture_check(bytes->data, bytes->len, most_bytes, picture);
}
