#include "box/runtime_hints.h"

#include <sched.h>
#include <sys/param.h>

#include "base/fd.h"
#include "base/units.h"
#include "rootfs/sys_fs.h"

#define JAVA_VARIABLE "JAVA_TOOL_OPTIONS"

static bool has_set_java_variable;

/* BLAS and OpenMP start a thread for every core of the host, which on a large one is more than the PID cap.
 * Returns 0 if the host's number will do. */
static long long pool_size(const struct caps *caps)
{
    cpu_set_t allowed;
    int64_t cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : CPU_SETSIZE;
    int64_t threads = cores;
    if (caps->limit[CAP_PIDS])
        threads = MIN(threads, MAX(1, caps->limit[CAP_PIDS] / 8));
    if (caps->limit[CAP_CPU])
        threads = MIN(threads, (caps->limit[CAP_CPU] + 999) / 1000);
    return threads < cores ? threads : 0;
}

int runtime_hints_apply(const struct caps *caps)
{
    static const char *const pools[] = {"OMP_NUM_THREADS",     "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS",
                                        "NUMEXPR_NUM_THREADS", "RAYON_NUM_THREADS",    "GOMAXPROCS"};
    long long threads = pool_size(caps);
    scoped_str count = xasprintf("%lld", threads);
    int failed = 0;
    for (size_t i = 0; threads && i < COUNT(pools); i++)
        failed |= setenv(pools[i], count, 0);
    /* A JVM lets garbage fill a heap sized by the host's memory. A -Xmx on its command line still wins. */
    scoped_buf java = {0};
    if (caps->limit[CAP_MEMORY])
        buf_printf(&java, "-Xmx%lldm", (long long)MAX(16, caps->limit[CAP_MEMORY] / 2 / MIB));
    if (threads)
        buf_printf(&java, "%s-XX:ActiveProcessorCount=%s", java.len ? " " : "", count);
    if ((has_set_java_variable = java.len && !getenv(JAVA_VARIABLE)))
        failed |= setenv(JAVA_VARIABLE, java.data, 0);
    return failed ? fail("set the environment: %m") : 0;
}

/* From 17 on, each knows both kinds of cgroup. */
static bool has_recent_java(void)
{
    char text[4096];
    const char *named = getenv("JAVA_HOME");
    scoped_str program = named || access("/usr/bin/java", F_OK) < 0 ? NULL : realpath("/usr/bin/java", NULL);
    if (!named && !program)
        return false;
    scoped_str path = named ? xasprintf("%s/release", named)
                            : xasprintf("%.*s/../release", (int)(strrchr(program, '/') - program), program);
    const char *version =
        read_small(AT_FDCWD, path, text, sizeof text) > 0 ? strstr(text, "JAVA_VERSION=\"") : NULL;
    return version && strtol(strchr(version, '"') + 1, NULL, 10) >= 17;
}

/* Most versions give up unless these are listed, which a kernel built without cgroup v1 does not do. */
static bool lists_controllers(void)
{
    char text[1024];
    read_small(AT_FDCWD, "/proc/cgroups", text, sizeof text);
    return strstr(text, "\ncpuset\t") && strstr(text, "\ncpu\t") && strstr(text, "\ncpuacct\t") &&
           strstr(text, "\nmemory\t");
}

int runtime_hints_show_cgroup(const struct box_spec *spec)
{
    const struct caps *caps = &spec->caps;
    enum holder holder = caps->holder[CAP_MEMORY];
    struct caps without_pids = *caps;
    without_pids.limit[CAP_PIDS] = 0;
    if (!has_set_java_variable || (holder != HELD_BY_CGROUP1 && holder != HELD_BY_CGROUP2) ||
        (caps->limit[CAP_CPU] && caps->holder[CAP_CPU] != holder) || !has_recent_java() ||
        pool_size(caps) != pool_size(&without_pids) || !lists_controllers())
        return 0;
    /* A shared root's mounts belong to the supervisor's user namespace, and cannot be changed from this one.
     */
    if (spec->root_source != ROOT_OWN && unshare(CLONE_NEWNS) < 0)
        return 0;
    int result = sys_show_cgroup(caps);
    return result > 0 ? unsetenv(JAVA_VARIABLE) : result;
}
