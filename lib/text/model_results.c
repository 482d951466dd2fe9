#include "text/model_results.h"

#include "base/base64.h"
#include "text/html_text.h"
#include "text/model_image.h"

enum {
    IMAGES_MAX = 10,
    LONG_RUN = 200,
};

static const struct json *string_at(const struct json *data, const char *mime)
{
    const struct json *value = json_get(data, mime);
    return value && value->type == JSON_STRING ? value : NULL;
}

static int add_image(struct shown_results *results, const struct json *encoded)
{
    scoped_buf bytes = {0};
    struct picture picture;
    if (results->without_images)
        return fail("this tool gives only text; print the numbers, or save the image in a file for the user");
    if (results->count == IMAGES_MAX)
        return fail("a call shows at most %d; show the others in another call", IMAGES_MAX);
    if (base64_decode(&bytes, encoded->text, encoded->len) < 0 ||
        picture_fit(&bytes, MODEL_IMAGE_BYTES, &picture) < 0)
        return -1;
    *array_push(results->images, results->count) = (struct shown_image){picture.mime, buf_take(&bytes)};
    excerpt_mark(&results->text, "[result: image %zu, a %s of %ux%u pixels]", results->count, picture.format,
                 picture.width, picture.height);
    return 0;
}

/* Whether it is only what Python says of an object that has no repr of its own. */
static bool says_nothing(const struct json *plain)
{
    return !plain || (plain->text[0] == '<' && !strchr(plain->text, '\n') &&
                      (strstr(plain->text, " object at 0x") || strstr(plain->text, " object>")));
}

static const struct json *best_text(const struct json *data)
{
    const struct json *plain = string_at(data, "text/plain"), *other = NULL;
    const char *const kinds[] = {"text/markdown", "application/json", "text/latex", "text/html"};
    for (size_t i = 0; i < COUNT(kinds) && !other; i++)
        other = string_at(data, kinds[i]);
    return other && says_nothing(plain) ? other : plain;
}

/* Markdown carries its images as data: URLs, which would fill the text and say nothing. */
static void add_without_data_urls(struct excerpt *into, const struct json *value)
{
    static const char start[] = ";base64,";
    const char *at = value->text, *end = at + value->len;
    for (const char *found; (found = memmem(at, (size_t)(end - at), start, strlen(start)));) {
        found += strlen(start);
        excerpt_add(into, at, (size_t)(found - at));
        size_t run = strspn(found, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=\r\n");
        at = found + (run >= LONG_RUN ? run : 0);
        excerpt_add(into, "…", at > found ? strlen("…") : 0);
    }
    excerpt_add(into, at, (size_t)(end - at));
}

void results_add(struct shown_results *results, const struct json *data)
{
    const struct json *image = string_at(data, "image/png"), *text = best_text(data);
    const struct json *html = string_at(data, "text/html");
    image = image ? image : string_at(data, "image/jpeg");
    bool is_scripted = html && !image && strstr(html->text, "<script");
    scoped_buf page = html && (text == html || is_scripted) ? html_text(html->text) : (struct buf){0};
    if (image && add_image(results, image) < 0)
        excerpt_mark(&results->text, "[result: an image that is not shown: %s]", last_error());
    else if (!image && string_at(data, "image/svg+xml") && says_nothing(text))
        excerpt_mark(&results->text, "[result: an SVG image, which is not shown; draw it as a PNG]");
    else if (is_scripted && !page.len)
        excerpt_mark(&results->text,
                     "[result: an interactive chart or page, which has no picture; to see one, "
                     "draw it with matplotlib, or export a PNG and display that]");
    else if (!image)
        excerpt_mark(&results->text, "[result%s]", text && (text != html || page.len) ? "" : " with no text");
    if (text && text == html)
        excerpt_add(&results->text, page.data, page.len);
    else if (text && !(image && says_nothing(text)))
        add_without_data_urls(&results->text, text);
}

void results_fit(struct shown_results *results, size_t most_bytes)
{
    bool is_done[IMAGES_MAX] = {0};
    /* The smallest first, so that what it leaves of its share goes to the others. */
    for (size_t left = results->count; left; left--) {
        size_t next = 0;
        for (size_t i = 0; i < results->count; i++)
            if (!is_done[i] &&
                (is_done[next] || results->images[i].bytes.len < results->images[next].bytes.len))
                next = i;
        struct shown_image *image = &results->images[next];
        struct picture picture = {.mime = image->mime};
        bool is_too_large = image->bytes.len > most_bytes / left;
        if (is_too_large && picture_fit(&image->bytes, most_bytes / left, &picture) < 0) {
            excerpt_mark(&results->text, "[sandbox note] Image %zu is not shown: %s.", next + 1,
                         last_error());
            buf_free(&image->bytes);
        } else if (is_too_large) {
            excerpt_mark(&results->text,
                         "[sandbox note] To fit the reply, image %zu is a JPEG of %ux%u pixels.", next + 1,
                         picture.width, picture.height);
        }
        image->mime = picture.mime;
        most_bytes -= image->bytes.len;
        is_done[next] = true;
    }
}

void results_put_images(const struct shown_results *results, struct json_out *out)
{
    json_open_array(out, "images");
    for (size_t i = 0; i < results->count; i++) {
        const struct buf *bytes = &results->images[i].bytes;
        scoped_buf encoded = {0};
        if (!bytes->len)
            continue;
        base64_encode(&encoded, bytes->data, bytes->len);
        json_open_object(out, NULL);
        json_put_text(out, "mime", results->images[i].mime);
        json_put_text(out, "data", encoded.data);
        json_close_object(out);
    }
    json_close_array(out);
}

void results_free(struct shown_results *results)
{
    for (size_t i = 0; i < results->count; i++)
        buf_free(&results->images[i].bytes);
    free(results->images);
    excerpt_free(&results->text);
}
