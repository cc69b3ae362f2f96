/* size_refusal.h: after the broker refuses a message for its size, refuses each submission that has an oversized event
 * and whose submitter is still waiting. The publisher quarantines the other oversized events. */
#pragma once

#include "gerouter/outbox/commit_waiters.h"
#include "gerouter/outbox/outbox_publisher.h"

struct size_refusal {
    struct outbox_publisher *publisher;
    const struct commit_waiters *waiters;
    uint64_t source;    /* of this run's events; events of an earlier run have no waiter */
    const char *reason; /* becomes the waiters' `refusal` */
};

/* Removes all events of the refused submissions from the publisher and from `pending`, and lowers `pending_size`.
 * Returns whether the publisher held any of them. */
bool size_refusal_remove_events(struct size_refusal *refusal, struct outbox_batches *pending, size_t *pending_size);
