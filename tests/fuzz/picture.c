#include "fuzz.h"
#include "text/model_image.h"
#include "text/model_text.h"

void fuzz_one(const char *text, size_t len)
{
    /* With no NUL after it. */
    scoped_str data = memcpy(xcalloc(len, 1), text, len);
    struct picture picture;
    if (!SUCCEEDS(picture_check(data, len, MODEL_IMAGE_BYTES, &picture)))
        return;
    REQUIRE(picture_is(data, len) && str_after(picture.mime, "image/"));
    REQUIRE(picture.width - 1 < MODEL_IMAGE_SIDE && picture.height - 1 < MODEL_IMAGE_SIDE);
}
