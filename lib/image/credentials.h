/* What "docker login" and "podman login" have stored. */
#pragma once

struct credentials {
    char *basic;         /* "Basic …", or NULL */
    char *refresh_token; /* or NULL */
    char *origin;        /* the file or helper that gave them or, with none, why one could not; may be NULL */
};

/* Finding none is no error, and neither is a broken file or a missing helper: many images need none. */
struct credentials credentials_find(const char *registry, const char *repository);
void credentials_free(struct credentials *credentials);
