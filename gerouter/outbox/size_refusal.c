#include "gerouter/outbox/size_refusal.h"

static struct commit_waiter *find_waiter(const struct size_refusal *refusal, const struct submission *submission)
{
    struct event_position position = submission->event.position;
    return position.source == refusal->source ? commit_waiters_find(refusal->waiters, position.sequence) : nullptr;
}

static void mark_waiters(const struct size_refusal *refusal, const struct outbox_batches *batches)
{
    const struct outbox_batch *batch;
    TAILQ_FOREACH (batch, batches, link) {
        struct span records = buffer_span(&batch->records);
        for (struct submission submission; outbox_batch_next(&records, &submission);) {
            bool is_too_large = outbox_publisher_is_too_large(refusal->publisher, &submission);
            struct commit_waiter *waiter = is_too_large ? find_waiter(refusal, &submission) : nullptr;
            if (waiter)
                waiter->refusal = refusal->reason;
        }
    }
}

static bool is_refused(void *context, const struct submission *submission)
{
    const struct size_refusal *refusal = context;
    const struct commit_waiter *waiter = find_waiter(refusal, submission);
    return waiter && waiter->refusal == refusal->reason;
}

bool size_refusal_remove_events(struct size_refusal *refusal, struct outbox_batches *pending, size_t *pending_size)
{
    struct outbox_batches held = TAILQ_HEAD_INITIALIZER(held);
    outbox_publisher_copy_batches(refusal->publisher, 0, INT64_MAX, &held);
    mark_waiters(refusal, &held);
    outbox_batches_clear(&held);
    mark_waiters(refusal, pending);
    struct outbox_batch *batch;
    TAILQ_FOREACH (batch, pending, link)
        *pending_size -= outbox_batch_remove_events(batch, 0, is_refused, refusal);
    return outbox_publisher_remove_events(refusal->publisher, is_refused, refusal);
}
