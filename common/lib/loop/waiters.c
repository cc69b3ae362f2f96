#include "common/lib/loop/waiters.h"

#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

struct timed_waiter {
    uint64_t key;
    bool is_woken;
    struct timer *timer;
    void (*resume)(void *context, bool is_woken);
    void *context;
    LIST_ENTRY(timed_waiter) entries;
};

struct waiters {
    uv_loop_t *loop;
    LIST_HEAD(, timed_waiter) list; /* newest first, because timers with no delay run in reverse order of starting */
};

struct waiters *waiters_create(uv_loop_t *loop)
{
    struct waiters *waiters = memory_new(sizeof *waiters);
    waiters->loop = loop;
    return waiters;
}

static void free_waiter(struct timed_waiter *waiter)
{
    LIST_REMOVE(waiter, entries);
    timer_free(waiter->timer);
    free(waiter);
}

void waiters_destroy(struct waiters *waiters)
{
    LIST_FOREACH_SAFE (waiter, &waiters->list, entries)
        free_waiter(waiter);
    free(waiters);
}

static void resume_waiter(void *context)
{
    struct timed_waiter *waiter = context;
    struct timed_waiter resumed = *waiter;
    free_waiter(waiter);
    resumed.resume(resumed.context, resumed.is_woken);
}

void waiters_add(struct waiters *waiters, uint64_t key, int64_t timeout_ms,
                 void (*resume)(void *context, bool is_woken), void *context)
{
    struct timed_waiter *waiter = memory_new(sizeof *waiter);
    *waiter = (struct timed_waiter){key, .timer = timer_new(waiters->loop, resume_waiter, waiter), .resume = resume,
                                    .context = context};
    LIST_INSERT_HEAD(&waiters->list, waiter, entries);
    timer_start(waiter->timer, timeout_ms);
}

void waiters_wake(struct waiters *waiters, uint64_t key)
{
    struct timed_waiter *waiter;
    LIST_FOREACH (waiter, &waiters->list, entries) {
        if (waiter->key == key) {
            waiter->is_woken = true;
            timer_start(waiter->timer, 0);
        }
    }
}
