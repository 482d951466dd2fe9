#include <stdio.h>

#include "applets.h"
#include "image/listing.h"

struct image_options {
    bool json, all;
};

static const struct opt options[] = {
    OPT(struct image_options, json, "json", 0, NULL, opt_flag, "print JSON"),
    OPT(struct image_options, all, "all", 'a', NULL, opt_flag,
        "prune every image that is not in use, named or not"),
    {0},
};

static int list(struct catalog *catalog, char **words, struct image_options given)
{
    (void)words;
    show_catalog(catalog, given.json);
    return 0;
}

/* This and rm go on after an image that fails, as rm(1) does. */
static int inspect(struct catalog *catalog, char **words, struct image_options given)
{
    int code = 0;
    for (size_t shown = 0; *words; words++) {
        struct selection selection;
        if (catalog_select(catalog, *words, &selection) < 0) {
            say("%s", last_error());
            code = 1;
            continue;
        }
        for (size_t i = 0; i < catalog->image_count; i++) {
            if (!catalog_selects(catalog, selection, &catalog->images[i]))
                continue;
            if (shown++ && !given.json)
                putchar('\n');
            show_image(catalog, &catalog->images[i], selection.name, given.json);
        }
    }
    return code;
}

static int rm(struct catalog *catalog, char **words, struct image_options given)
{
    scoped_removal removal = {0};
    int code = 0;
    for (struct selection selection; *words; words++)
        if (catalog_select(catalog, *words, &selection) < 0 ||
            remove_selection(catalog, selection, &removal) < 0) {
            say("%s", last_error());
            code = 1;
        }
    if (given.json || removal.names.count || removal.images.count)
        show_removal(&removal, given.json);
    return code;
}

static int prune(struct catalog *catalog, char **words, struct image_options given)
{
    (void)words;
    scoped_removal removal = {0};
    int result = remove_unused(catalog, given.all, &removal);
    show_removal(&removal, given.json);
    return result;
}

static const struct verb {
    const char *name;
    int (*act)(struct catalog *catalog, char **words, struct image_options given);
    bool takes_images, removes;
} verbs[] = {
    {"ls", list, false, false},
    {"inspect", inspect, true, false},
    {"rm", rm, true, true},
    {"prune", prune, false, true},
};

static const struct verb *check_usage(const struct strv *words, struct image_options given)
{
    if (!words->count)
        usage_error("say what to do: ls, inspect IMAGE, rm IMAGE or prune");
    for (const struct verb *verb = verbs; verb < verbs + COUNT(verbs); verb++) {
        if (!str_is(verb->name, words->items[0]))
            continue;
        if (verb->takes_images && words->count < 2)
            usage_error("%s needs an image's name or ID; kern image ls shows them", verb->name);
        if (!verb->takes_images && words->count > 1)
            usage_error("%s takes no image; for one image, use inspect or rm", verb->name);
        if (given.all && verb->act != prune)
            usage_error("--all goes with prune only");
        return verb;
    }
    usage_error("unknown command '%s'; expected ls, inspect, rm or prune", words->items[0]);
}

static int image_main(char **args)
{
    struct image_options given = {0};
    scoped_strv words = opt_parse_mixed(&image_applet, args, &given, NULL);
    const struct verb *verb = check_usage(&words, given);
    scoped_store store = {0};
    scoped_catalog catalog = {0};
    if (store_open(&store) < 0 || (verb->removes && store_take_over(&store) < 0) ||
        catalog_read(&store, &catalog) < 0)
        return -1;
    int result = verb->act(&catalog, words.items + 1, given);
    return fflush(stdout) != 0 || ferror(stdout) ? fail("write to stdout: %m") : result;
}

const struct applet image_applet = {
    .name = "kern-image",
    .operands = "ls | inspect IMAGE... | rm IMAGE... | prune",
    .summary = "List, inspect and remove the images in the store.",
    .groups = (const struct opt_group[]){{"Options", options, 0}, {0}},
    .main = image_main,
};
