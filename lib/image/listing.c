#include "image/listing.h"

#include <stdio.h>

#include "base/units.h"

/* Images and paths choose these texts, and must not steer the terminal. */
static void print_line(const char *text)
{
    for (; *text; text++)
        putchar(*text == '\n' || *text == '\t'                  ? ' '
                : (unsigned char)*text < ' ' || *text == '\x7f' ? '?'
                                                                : *text);
    putchar('\n');
}

static void print_json(struct json_out *out)
{
    scoped_str line = json_end(out);
    fputs(line, stdout);
}

static int64_t unpacked_usage(const struct catalog *catalog, const struct stored_image *image)
{
    return disk_usage(catalog->store->dir, image_place(&image->id).path);
}

static char *path_of(const struct catalog *catalog, const struct stored_image *image)
{
    return store_has_image(catalog->store, &image->id)
               ? store_absolute(catalog->store, image_place(&image->id))
               : NULL;
}

static char *base_of(const struct stored_image *image)
{
    const char *base = image->config.base;
    return base ? xasprintf("%s%s", str_is(base, HOST_IMAGE) ? "" : DIGEST_PREFIX, base) : NULL;
}

static struct strv names_of(const struct catalog *catalog, const struct stored_image *image)
{
    struct strv names = {0};
    for (const struct stored_name *name = NULL; (name = catalog_next_name(catalog, image, name));)
        if (!strv_has(&names, name->record.name))
            strv_add(&names, name->record.name);
    return names;
}

/* The record that the image, or the base that it was derived from, was pulled by. NULL if there is none. */
static const struct record *origin_of(const struct catalog *catalog, const struct stored_image *image)
{
    const struct stored_image *pulled =
        image->config.base ? catalog_find(catalog, image->config.base) : image;
    const struct stored_name *name = pulled ? catalog_next_name(catalog, pulled, NULL) : NULL;
    return name ? &name->record : NULL;
}

static void put_summary(struct json_out *out, const struct catalog *catalog, const struct stored_image *image)
{
    const struct record *origin = origin_of(catalog, image);
    scoped_strv names = names_of(catalog, image);
    scoped_str path = path_of(catalog, image);
    scoped_str base = base_of(image);
    json_put_text(out, "id", image->id.text);
    json_put_texts(out, "names", &names);
    json_put_text(out, "platform", origin ? origin->platform.text : NULL);
    json_put_text(out, "base", base);
    json_put_text(out, "setup", image->config.setup);
    json_put_text(out, "path", path);
    json_put_int(out, "size_bytes", unpacked_usage(catalog, image));
    json_put_int(out, "layer_bytes", catalog_layer_usage(catalog, image));
    json_put_bool(out, "in_use", catalog_in_use(catalog, image));
}

static void print_rows(const struct catalog *catalog, const struct stored_image *image)
{
    const struct image_config *config = &image->config;
    const struct record *origin = origin_of(catalog, image);
    struct label size = image->unpacked ? size_label(unpacked_usage(catalog, image)) : (struct label){"-"};
    int64_t layers = catalog_layer_usage(catalog, image);
    scoped_strv names = names_of(catalog, image);
    if (!names.count)
        strv_add_owned(&names, config->setup
                                   ? xasprintf("(%s after: %.60s%s)", config->name ? config->name : "?",
                                               config->setup, strlen(config->setup) > 60 ? "..." : "")
                                   : xstrdup("(no name)"));
    for (size_t i = 0; i < names.count; i++) {
        scoped_str row = xasprintf("%.12s  %-13s %10s %10s  %s", digest_hex(&image->id),
                                   origin ? origin->platform.text : "-", size.text,
                                   layers ? size_label(layers).text : "-", names.items[i]);
        print_line(row);
    }
}

void show_catalog(const struct catalog *catalog, bool json)
{
    if (!json) {
        printf("%-12s  %-13s %10s %10s  %s\n", "ID", "PLATFORM", "SIZE", "LAYERS", "NAME");
        for (size_t i = 0; i < catalog->image_count; i++)
            print_rows(catalog, &catalog->images[i]);
        return;
    }
    struct json_out *out = json_begin();
    json_open_array(out, NULL);
    for (size_t i = 0; i < catalog->image_count; i++) {
        json_open_object(out, NULL);
        put_summary(out, catalog, &catalog->images[i]);
        json_close_object(out);
    }
    json_close_array(out);
    print_json(out);
}

static void put_details(struct json_out *out, const struct stored_image *image, const struct record *record)
{
    json_put_text(out, "digest", record ? record->digest.text : NULL);
    json_open_array(out, "layers");
    for (size_t i = 0; record && i < record->layer_count; i++)
        blob_to_json(out, NULL, &record->layers[i]);
    json_close_array(out);
    json_open_object(out, "config");
    json_put_texts(out, "Env", &image->config.env);
    json_put_texts(out, "Entrypoint", &image->config.entrypoint);
    json_put_texts(out, "Cmd", &image->config.cmd);
    json_put_text(out, "WorkingDir", image->config.workdir);
    json_put_text(out, "User", image->config.user);
    json_close_object(out);
}

static void print_field(const char *key, const char *value)
{
    if (value) {
        printf("%-12s", key);
        print_line(value);
    }
}

static void print_fields(const char *key, const struct strv *values)
{
    for (size_t i = 0; i < values->count; i++)
        print_field(i ? "" : key, values->items[i]);
}

static void print_details(const struct catalog *catalog, const struct stored_image *image,
                          const struct record *record)
{
    scoped_strv names = names_of(catalog, image);
    scoped_strv layers = {0};
    scoped_str path = path_of(catalog, image);
    scoped_str base = base_of(image);
    for (size_t i = 0; record && i < record->layer_count; i++)
        strv_add_owned(&layers, xasprintf("%s %s", record->layers[i].digest.text,
                                          size_label(record->layers[i].size).text));
    print_field("id", image->id.text);
    print_fields("names", &names);
    print_field("digest", record ? record->digest.text : NULL);
    print_field("platform", record ? record->platform.text : NULL);
    print_field("base", base);
    print_field("setup", image->config.setup);
    print_field("path", path ? path : "(not unpacked yet)");
    print_field("size", path ? size_label(unpacked_usage(catalog, image)).text : NULL);
    print_field("in use", catalog_in_use(catalog, image) ? "yes" : "no");
    print_fields("layers", &layers);
    print_fields("env", &image->config.env);
    print_fields("entrypoint", &image->config.entrypoint);
    print_fields("cmd", &image->config.cmd);
    print_field("workdir", image->config.workdir);
    print_field("user", image->config.user);
}

void show_image(const struct catalog *catalog, const struct stored_image *image, const char *asked, bool json)
{
    const struct stored_name *name = catalog_next_name(catalog, image, NULL);
    while (asked && name && !str_is(name->record.name, asked))
        name = catalog_next_name(catalog, image, name);
    if (!json) {
        print_details(catalog, image, name ? &name->record : NULL);
        return;
    }
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    put_summary(out, catalog, image);
    put_details(out, image, name ? &name->record : NULL);
    json_close_object(out);
    print_json(out);
}

static void print_ids(const char *label, const struct strv *ids)
{
    for (size_t i = 0; i < ids->count; i++)
        printf("%s %.12s\n", label, ids->items[i] + strlen(DIGEST_PREFIX));
}

void show_removal(const struct removal *removal, bool json)
{
    if (!json) {
        for (size_t i = 0; i < removal->names.count; i++) {
            printf("removed name ");
            print_line(removal->names.items[i]);
        }
        print_ids("removed image", &removal->images);
        print_ids("in use, so kept:", &removal->in_use);
        printf("freed %s\n", size_label(removal->freed).text);
        return;
    }
    struct json_out *out = json_begin();
    json_open_object(out, NULL);
    json_put_texts(out, "names", &removal->names);
    json_put_texts(out, "images", &removal->images);
    json_put_texts(out, "in_use", &removal->in_use);
    json_put_int(out, "freed_bytes", removal->freed);
    json_close_object(out);
    print_json(out);
}
