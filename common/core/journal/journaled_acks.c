#include "common/core/journal/journaled_acks.h"

#include "common/lib/base/fifo.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

/* The journal is flushed at URGENT_COUNT pending acknowledgements, so that they never exhaust a prefetch of 256. */
enum { URGENT_COUNT = 64, POLL_MS = 120, URGENT_POLL_MS = 3 };

struct journaled_ack {
    uint64_t tag, batch_number;
};

struct journaled_acks {
    struct journal *journal;
    struct channel *channel;
    FIFO(struct journaled_ack) pending;
    struct timer *timer;
};

static void send_acks(struct journaled_acks *acks, bool sends_all)
{
    for (const struct journaled_ack *first; (first = fifo_at(&acks->pending, 0)); fifo_pop(&acks->pending)) {
        if (!sends_all && !journal_is_confirmed_or_stalled(acks->journal, first->batch_number))
            break;
        channel_ack_lazily(acks->channel, first->tag);
    }
}

static void poll_journal(void *context)
{
    struct journaled_acks *acks = context;
    send_acks(acks, false);
    const struct journaled_ack *first = fifo_at(&acks->pending, 0);
    bool is_urgent = acks->pending.count >= URGENT_COUNT;
    if (is_urgent && first->batch_number == journal_get_batch_number(acks->journal))
        journal_flush(acks->journal);
    if (first)
        timer_start(acks->timer, is_urgent ? URGENT_POLL_MS : POLL_MS);
}

struct journaled_acks *journaled_acks_create(uv_loop_t *loop, struct journal *journal, struct channel *channel)
{
    struct journaled_acks *acks = memory_new(sizeof *acks);
    *acks = (struct journaled_acks){journal, channel, {}, timer_new(loop, poll_journal, acks)};
    return acks;
}

void journaled_acks_destroy(struct journaled_acks *acks)
{
    journaled_acks_flush(acks);
    fifo_free(&acks->pending);
    timer_free(acks->timer);
    free(acks);
}

void journaled_acks_add(struct journaled_acks *acks, uint64_t tag)
{
    *fifo_push(&acks->pending) = (struct journaled_ack){tag, journal_get_batch_number(acks->journal)};
    if (acks->pending.count == URGENT_COUNT)
        timer_start(acks->timer, 0);
    else
        timer_ensure_started(acks->timer, POLL_MS);
}

void journaled_acks_flush(struct journaled_acks *acks)
{
    send_acks(acks, true);
}

void journaled_acks_clear(struct journaled_acks *acks)
{
    fifo_free(&acks->pending);
}
