#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/param.h>

enum {
    HELPERS_MAX = 3,
    STACK_SIZE = 256 << 10
};

struct shared_work {
    atomic_size_t next;
    size_t end;
    void (*work)(void *context, size_t index);
    void *context;
};

static void *work_off(void *argument)
{
    struct shared_work *shared = argument;
    for (size_t index; (index = shared->next++) < shared->end;)
        shared->work(shared->context, index);
    return NULL;
}

/* Linux would often queue a new thread behind its parent, with another core idle. */
static size_t start_helpers(struct shared_work *shared, size_t wanted, pthread_t *helpers)
{
    cpu_set_t others;
    pthread_attr_t attributes;
    size_t count = 0;
    if (!wanted || sched_getaffinity(0, sizeof others, &others) < 0 || pthread_attr_init(&attributes))
        return 0;
    CPU_CLR(MAX(0, sched_getcpu()), &others);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    wanted = MIN(MIN(wanted, HELPERS_MAX), (size_t)CPU_COUNT(&others));
    for (; count < wanted && pthread_create(&helpers[count], &attributes, work_off, shared) == 0; count++)
        pthread_setaffinity_np(helpers[count], sizeof others, &others);
    pthread_attr_destroy(&attributes);
    return count;
}

void in_parallel(size_t first, size_t end, size_t share, void (*work)(void *context, size_t index),
                 void *context)
{
    struct shared_work shared = {first, end, work, context};
    pthread_t helpers[HELPERS_MAX];
    size_t count = start_helpers(&shared, MAX((end - first) / share, 1) - 1, helpers);
    work_off(&shared);
    while (count)
        pthread_join(helpers[--count], NULL);
}
