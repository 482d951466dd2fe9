#include "setup/obtain.h"

#include <unistd.h>

#include "image/unpack.h"
#include "spec/wording.h"

int wanted_image_from(struct wanted_image *wanted, const struct settings *settings)
{
    *wanted = (struct wanted_image){.setup = {.settings = settings, .output = STDERR_FILENO}};
    if (reference_parse(settings->image, &wanted->reference) < 0)
        return error_concerns(KEY(image)), -1;
    return pull_options_from(&wanted->pull, settings);
}

int obtain_find(const struct wanted_image *wanted, char **location)
{
    scoped_store store = {0};
    scoped_record record = {0};
    *location = NULL;
    if ((wanted->reference.kind != SOURCE_READY || wanted->setup.settings->setup) && store_open(&store) < 0)
        return -1;
    scoped_str base =
        pull_find(&store, &wanted->reference, &wanted->pull, &record) ? unpack_find(&store, &record) : NULL;
    *location =
        base && wanted->setup.settings->setup ? derive_find(&store, base, &wanted->setup) : str_take(&base);
    return 0;
}

char *obtain_make(const struct wanted_image *wanted, bool *has_base)
{
    scoped_store store = {0};
    scoped_record record = {0};
    *has_base = false;
    scoped_str base = NULL;
    if (store_open(&store) < 0)
        return NULL;
    /* Unpacking removes a blob that is damaged, as after a power cut, and fails. */
    for (size_t tries = 0; !base && tries <= record.layer_count + 1; tries++) {
        record_free(&record);
        if (pull_image(&store, &wanted->reference, &wanted->pull, &record) < 0)
            return NULL;
        base = unpack_image(&store, &record, (struct unpack_limits)UNPACK_DEFAULT_LIMITS);
        if (!base && pull_is_complete(&store, &record))
            return NULL;
    }
    *has_base = base;
    return base && wanted->setup.settings->setup ? derive_image(&store, base, &wanted->setup)
                                                 : str_take(&base);
}
