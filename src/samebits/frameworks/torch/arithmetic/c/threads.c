/* Shares tasks among PyTorch's own OpenMP threads. A second pool would fight them for the cores. */
#include "common.h"

/* GOMP_parallel, which every OpenMP runtime has. Python fills it in. */
EXPORTED void (*in_parallel)(void (*)(void *), void *, unsigned threads, unsigned flags);

typedef struct {
    Task *task;
    const void *job;
    long count, next;
} Queue;

static void work(void *shared) {
    Queue *queue = shared;
    for (long i; (i = __atomic_fetch_add(&queue->next, 1, __ATOMIC_RELAXED)) < queue->count;)
        queue->task(queue->job, i);
}

void run_tasks(Task *task, const void *job, long count, int threads) {
    Queue queue = {task, job, count, 0};
    if (threads > 1 && count > 1)
        in_parallel(work, &queue, threads, 0);
    else
        work(&queue);
}

/* How many of the machine's builds, from the plainest on, this processor can run. */
EXPORTED int usable_builds(void) {
#ifdef __x86_64__
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 1;
    int is_wide = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
    return is_wide && __builtin_cpu_supports("avx512vl") ? 3 : 2;
#else
    return 2;
#endif
}
