#include "gerouter/outbox/commit_waiters.h"

#include "common/lib/base/memory.h"

void commit_waiters_add(struct commit_waiters *waiters, const struct commit_waiter *waiter)
{
    if (!waiter->done)
        return;
    struct commit_waiter *copy = memory_new(sizeof *copy);
    *copy = *waiter;
    STAILQ_INSERT_TAIL(waiters, copy, link);
}

void commit_waiters_refuse(struct commit_waiters *waiters, uint64_t committed_through, const char *refusal)
{
    for (struct commit_waiter *waiter = STAILQ_FIRST(waiters); waiter; waiter = STAILQ_NEXT(waiter, link))
        if (waiter->last_sequence > committed_through && !waiter->refusal)
            waiter->refusal = refusal;
}

struct commit_waiter *commit_waiters_find(const struct commit_waiters *waiters, uint64_t sequence)
{
    struct commit_waiter *waiter = STAILQ_FIRST(waiters);
    while (waiter && (sequence < waiter->first_sequence || sequence > waiter->last_sequence))
        waiter = STAILQ_NEXT(waiter, link);
    return waiter;
}

void commit_waiters_notify(struct commit_waiters *waiters, uint64_t committed_through)
{
    for (struct commit_waiter *first; (first = STAILQ_FIRST(waiters));) {
        if (!first->refusal && first->last_sequence > committed_through)
            return;
        STAILQ_REMOVE_HEAD(waiters, link);
        first->done(first->context, first->refusal, first->first_sequence);
        free(first);
    }
}

void commit_waiters_clear(struct commit_waiters *waiters)
{
    for (struct commit_waiter *first; (first = STAILQ_FIRST(waiters));) {
        STAILQ_REMOVE_HEAD(waiters, link);
        free(first);
    }
}
