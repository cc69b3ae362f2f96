/* side_queues.h: Tracks which of a destination's side queues (queue_role.h) may have deliveries. Every worker reads
 * them from the journal into its worker_state_db; only the main queue's owner consumes them. A side queue is closed and
 * unlisted everywhere once its window is empty and the owner's last marker or moved delivery has arrived. */
#pragma once

#include "webr-worker/consumer/mover.h"
#include "webr-worker/consumer/queue_consumer.h"

struct side_queue_handlers {
    /* A side queue's consumer has received a message, lost its channel or been destroyed. */
    void (*changed)(void *context);
    /* A consumer has overflowed, and has finished a pack since. */
    void (*overflowed)(void *context);
};

struct side_queues {
    struct worker_context *worker;
    struct queue_consumer *main;
    const struct side_queue_handlers *handlers;
    void *context;
    struct map known;                     /* by queue name */
    struct queue_consumer_list consumers; /* includes `main`; the scheduler rotates the list */
    struct queue_consumer *replay;        /* or NULL */
    size_t hold_count;                    /* consumers that deliveries are moved to */
    bool is_owner;
    bool is_replay_suspended;   /* the broker accepts no marker, so the replay's end cannot be detected */
    int64_t replay_deadline_ms; /* steady time until which a dispatcher may add to the replay queue, or 0 */
    struct mover *probe_mover;  /* publishes to the main queue: the worker that receives its marker is the owner */
    struct timer *close_timer, *poll_timer;
};

/* Takes ownership of `main`. */
void side_queues_init(struct side_queues *queues, struct queue_consumer *main,
                      const struct side_queue_handlers *handlers, void *context);
/* Call after side_queues_drop_ownership, once all batches have ended. */
void side_queues_free(struct side_queues *queues);

/* Call once no batch from an earlier ownership remains. */
void side_queues_take_ownership(struct side_queues *queues);
void side_queues_drop_ownership(struct side_queues *queues);
/* If side queues are waiting for an owner, sends a marker through the main queue to reveal which worker owns it. */
void side_queues_probe_ownership(struct side_queues *queues);

/* For a record whose `member` is a side queue, or for a RECORD_REPLAYING. */
void side_queues_apply_record(struct side_queues *queues, const struct record *record);
/* Returns NULL if `queue` is not open. */
struct queue_consumer *side_queues_find_consumer(const struct side_queues *queues, struct span queue);

/* Returns the consumer of the hold queue to which `route`'s deliveries in `origin` (main or replay) must now move. */
struct queue_consumer *side_queues_start_hold(struct side_queues *queues, const struct queue_consumer *origin,
                                              struct span route);
/* Returns the consumer to whose queue deliveries of `route` in `origin` must be moved, or NULL. */
struct queue_consumer *side_queues_find_hold(const struct side_queues *queues, const struct queue_consumer *origin,
                                             struct span route);
/* Whether `consumer` belongs to a hold queue that must wait for its subscription's held replays. */
bool side_queues_has_held_replay(const struct side_queues *queues, const struct queue_consumer *consumer);
