/* send_queues.h: for each destination, the deliveries that the broker has not yet confirmed. Numbers them, moves the
 * oldest from memory to the spool on request, and builds their packs in order. Private to destination_publishers.c. */
#pragma once

#include "webr-dispatch/routing/destination_publishers.h"
#include "webr-dispatch/routing/spool_claims.h"

struct send_queues;
struct send_queue;

struct send_queue_handlers {
    /* The spool of an earlier run has packs for `destination`. */
    void (*found)(void *context, struct span destination);
    void (*claims_changed)(void *context);
    /* A pack of the queue with this `owner` was written to the spool. */
    void (*appended)(void *owner);
    void *context;
};

struct send_queues *send_queues_create(struct daemon *daemon,
                                       const struct destination_publishers_handlers *publisher_handlers,
                                       const struct send_queue_handlers *handlers);
/* Destroy every send_queue first. */
void send_queues_destroy(struct send_queues *queues);
/* Loads the spool; call once. Publish nothing unless this succeeds, since a new pack could overtake a spooled pack. */
[[nodiscard]] bool send_queues_open(struct send_queues *queues, struct error *error);
bool send_queues_are_open(const struct send_queues *queues);
size_t send_queues_count_in_memory(const struct send_queues *queues);
/* Whether another dispatcher has packs spooled for `destination`. */
bool send_queues_is_claimed(const struct send_queues *queues, struct span destination);
void send_queues_add_metrics(const struct send_queues *queues, struct buffer *out);

/* `destination` must outlive the queue. */
struct send_queue *send_queue_create(struct send_queues *queues, const char *destination, void *owner);
/* Marks the retained inputs as abandoned. A spooling queue may be destroyed only together with all the others. */
void send_queue_destroy(struct send_queue *queue);
/* Frees the memory of an empty queue. */
void send_queue_shrink(struct send_queue *queue);
/* Makes the next delivery start a new epoch. */
void send_queue_end_epoch(struct send_queue *queue);

void send_queue_add(struct send_queue *queue, struct inbound_pack *input, size_t index,
                    const struct delivery_address *address);
bool send_queue_is_empty(const struct send_queue *queue);
uint64_t send_queue_count_spooled_packs(const struct send_queue *queue);
/* Schedules moving the deliveries in memory to the spool. If the spool is full or unwritable, they stay in memory. */
void send_queue_request_spooling(struct send_queue *queue);
bool send_queue_is_spooling(const struct send_queue *queue);

/* The functions below require a non-empty queue. */

/* Whether the next pack is a single delivery larger than PACK_FULL_SIZE. */
bool send_queue_is_next_large(const struct send_queue *queue);
/* Whether another dispatcher has spooled packs that must be published before this queue's next pack. */
bool send_queue_is_preceded(const struct send_queue *queue);

struct outgoing_pack {
    struct pack_range range;
    struct span message; /* valid until send_queues_release_pack */
    size_t expanded_size;
};

/* After SPOOL_DAMAGED the queue has lost a spooled pack, and may be empty. */
[[nodiscard]] enum spool_status send_queue_build_pack(struct send_queue *queue, struct outgoing_pack *pack,
                                                      struct error *error);
void send_queues_release_pack(struct send_queues *queues);
void send_queue_confirm(struct send_queue *queue, struct pack_range range);
/* Records that this pack exceeds the broker's max_message_size, so that the next pack is built smaller. */
void send_queue_mark_too_large(struct send_queue *queue, struct pack_range range, size_t size);
