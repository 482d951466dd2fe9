#include "box/runtime_hints.h"

#include <sched.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/units.h"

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
    if (java.len)
        failed |= setenv("JAVA_TOOL_OPTIONS", java.data, 0);
    return failed ? fail("set the environment: %m") : 0;
}
