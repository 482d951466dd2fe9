/* Whether images can be fetched, kept and run. */
#include <sys/statvfs.h>

#include "base/fd.h"
#include "base/path.h"
#include "base/units.h"
#include "doctor/checks.h"
#include "image/libs.h"
#include "image/store.h"

/* About what a slim Python image takes, packed and unpacked. */
#define ROOM_FOR_AN_IMAGE (256 * MIB)

/* The store, or the directory in which a pull would start to make it. */
static char *nearest_existing(const char *path)
{
    char *at = xstrdup(path);
    while (access(at, F_OK) < 0 && strlen(at) > 1) {
        scoped_str below = at;
        at = path_parent(below);
    }
    return at;
}

void check_store(struct finding *finding)
{
    scoped_store store = {0};
    if (store_open(&store) < 0) {
        finding_from_error(finding, last_error());
        return;
    }
    struct statvfs disk;
    scoped_str place = nearest_existing(store.path);
    if (access(place, W_OK | X_OK) < 0 || statvfs(place, &disk) < 0) {
        finding_set(finding, HEALTH_FAILED, "write in %s: %m", place);
        finding->remedy = xstrdup("set KERN_HOME to a directory of your own");
        return;
    }
    unsigned long long room = (unsigned long long)disk.f_bavail * disk.f_frsize;
    if (disk.f_flag & ST_NOEXEC) {
        finding_set(finding, HEALTH_FAILED, "%s is on a noexec mount", store.path);
        finding->remedy = xstrdup("set KERN_HOME to a directory on a mount that allows programs");
        return;
    }
    finding_set(finding, room < ROOM_FOR_AN_IMAGE ? HEALTH_WEAK : HEALTH_OK, "%s%s, with %llu MiB free",
                store.path, store.dir < 0 ? " (not made yet)" : "", room / MIB);
    if (finding->health == HEALTH_WEAK)
        finding->remedy = xstrdup("free some space, run kern image prune, or set KERN_HOME to another place");
}

void check_libraries(struct finding *finding)
{
    if (load_curl() < 0 || load_archive() < 0 || load_crypto() < 0)
        finding_from_error(finding, last_error());
    else
        finding_set(finding, HEALTH_OK, "libcurl, libarchive and OpenSSL load, so images can be pulled");
}
