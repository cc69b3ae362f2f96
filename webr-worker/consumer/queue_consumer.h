/* queue_consumer.h: The channel to one of a destination's queues, and the window of deliveries received from it. */
#pragma once

#include "common/core/delivery/queue_role.h"
#include "webr-worker/backlog/delivery_window.h"
#include "webr-worker/delivery/worker_context.h"

struct queue_consumer;

struct queue_consumer_handlers {
    /* The channel has opened. Call queue_consumer_start, now or later. */
    void (*opened)(void *context, struct queue_consumer *consumer);
    /* The consumer has started, or has finished a pack. Must not close or restart any consumer. */
    void (*changed)(void *context, struct queue_consumer *consumer);
    void (*received)(void *context, struct queue_consumer *consumer);
    /* The channel was lost: the broker has requeued every held pack, and the window is cleared. */
    void (*lost)(void *context, struct queue_consumer *consumer);
};

struct queue_consumer {
    struct worker_context *worker;
    struct span destination;
    struct queue_id id;
    char *queue;
    const struct queue_consumer_handlers *handlers;
    void *context;
    struct delivery_window window;
    struct channel *channel; /* NULL once closed */
    struct journaled_acks *acks;
    struct map held_ids; /* webhook-ids of the held deliveries, cached from one RECORD_MISSING to the next */
    struct timer *held_ids_timer;
    bool is_consuming;
    bool has_overflowed; /* the pack store was full: that message and all later ones need redelivery */

    /* For the scheduler. */
    size_t batch_count;
    bool has_orphans;           /* batches from a previous channel remain; the broker redelivers their packs */
    bool awaits_moved_delivery; /* a held delivery may be in transit to this queue */

    /* For side_queues.h. */
    struct mover *mover; /* publishes to `queue`; NULL for the main queue */
    bool needs_marker;
    TAILQ_ENTRY(queue_consumer) entries;
};

TAILQ_HEAD(queue_consumer_list, queue_consumer);

/* `destination` must outlive the consumer. */
struct queue_consumer *queue_consumer_create(struct worker_context *worker, struct span destination, struct queue_id id,
                                             const struct queue_consumer_handlers *handlers, void *context);
/* Requires that the consumer is closed, and that no batch or mover references its deliveries. */
void queue_consumer_destroy(struct queue_consumer *consumer);

void queue_consumer_start(struct queue_consumer *consumer);
/* Both functions requeue all unfinished packs and clear the window. queue_consumer_restart then reopens the channel. */
void queue_consumer_restart(struct queue_consumer *consumer);
void queue_consumer_close(struct queue_consumer *consumer);

bool queue_consumer_is_ready(const struct queue_consumer *consumer);
/* Returns the oldest pack that is unacknowledged on the current channel, or NULL. */
const struct held_pack *queue_consumer_get_oldest_pack(const struct queue_consumer *consumer);
/* Whether every delivery up to `number` has arrived on the current channel. */
bool queue_consumer_has_received(const struct queue_consumer *consumer, struct delivery_number number);
/* Tells a dispatcher which open delivery numbers this worker holds. `request` is a RECORD_AUDIT or a RECORD_MISSING. */
void queue_consumer_reply_to_audit(struct queue_consumer *consumer, const struct record *request);
