/* destination_publishers.h: publishes each destination's deliveries in order, with at most one unconfirmed pack; later
 * arrivals form the next. So no delay when idle, large packs under load, and no reordering after a nack. A queue that
 * rejects packs, hangs or is being created is isolated on a dedicated channel, and its packs wait in the spool. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-dispatch/routing/inbound_pack.h"

struct destination_publishers;

struct destination_publishers_handlers {
    /* The broker or the spool has stored `deliveries`, which are borrowed and have consecutive numbers. Each delivery
     * is reported once, before its input is released. */
    void (*queued)(void *context, struct span destination, const struct delivery *deliveries, size_t count);
    void *context;
};

/* Each destination's deliveries are numbered from 1, in an epoch above all its earlier epochs: see epochs.h. */
struct destination_publishers *destination_publishers_create(struct daemon *daemon,
                                                             const struct destination_publishers_handlers *handlers);
/* Accepts NULL. Marks the inputs that are still retained as abandoned. */
void destination_publishers_destroy(struct destination_publishers *publishers);

struct delivery_address {
    struct span destination, route;
    uint64_t previous_sequence;
    const char *failure, *deferred_filters; /* or NULL */
};

/* Queues delivery `index` of `input`, and retains `input` until the broker or the spool has stored the delivery. */
void destination_publishers_add(struct destination_publishers *publishers, struct inbound_pack *input, size_t index,
                                const struct delivery_address *address);

/* The number of deliveries that neither the broker nor the spool has stored yet. */
size_t destination_publishers_count_pending(const struct destination_publishers *publishers);
bool destination_publishers_are_ready(const struct destination_publishers *publishers);
/* Whether shutdown should wait: while deliveries are pending, or up to 10 s from the first call while spools drain. */
bool destination_publishers_continue_flush(struct destination_publishers *publishers);
void destination_publishers_add_metrics(const struct destination_publishers *publishers, struct buffer *out);

/* Whether all of `destination`'s deliveries are confirmed: none is in memory or any running dispatcher's spool. */
bool destination_publishers_is_idle(const struct destination_publishers *publishers, struct span destination);
/* Why the destination's queue currently accepts no packs, or NULL. Valid until control returns to the event loop. */
const char *destination_publishers_get_failure(const struct destination_publishers *publishers,
                                               struct span destination);
