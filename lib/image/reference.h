/* The ways to name an image. */
#pragma once

#include "base/mem.h"

enum source_kind {
    SOURCE_REGISTRY,
    SOURCE_OCI_DIR,
    SOURCE_ARCHIVE, /* oci-archive: or docker-archive:; the contents say which */
    SOURCE_READY,   /* host or rootfs:, which need no store */
};

struct reference {
    enum source_kind kind;
    char *name;     /* in full, as "docker.io/library/python:3.12-slim" */
    char *registry; /* HOST[:PORT] */
    char *repository;
    char *version; /* a digest if one was given, else the tag; NULL for a local source with none */
    char *id;      /* the text, if that could also be the start of an image's ID; or NULL */
    char *path;    /* of a local source */
};

int reference_parse(const char *text, struct reference *reference);
void reference_free(struct reference *reference);
#define scoped_reference __attribute__((cleanup(reference_free))) struct reference
