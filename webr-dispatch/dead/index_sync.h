/* index_sync.h: synchronizes the dead-letter index with the broker's queue. A queue cannot be browsed, so a sweep
 * consumes every dead letter, acknowledges the ended ones, and closes its channel to requeue the rest. It waits while
 * the queue has another consumer. Its cost grows with the queue, so a longer sweep gets a longer cooldown, which bounds
 * the share of time spent sweeping. A count every few seconds detects dead letters that disappear. */
#pragma once

#include "common/lib/amqp/broker_connection.h"
#include "webr-dispatch/dead/dead_index.h"

struct index_sync;

struct index_sync_handlers {
    /* Called for each message, after dead_index_observe_message. Returns whether to remove it from the broker. */
    bool (*should_remove)(void *context, const struct message *message, enum sweep_match match, struct span replay_id);
    /* A complete sweep is committed. With `is_exhaustive`, the broker confirmed that it has no other dead letter. */
    void (*swept)(void *context, bool is_exhaustive);
    /* index_sync_is_busy may have become false. */
    void (*stopped)(void *context);
    void *context;
};

/* Schedules an initial sweep. */
struct index_sync *index_sync_create(uv_loop_t *loop, struct broker_connection *connection, struct dead_index *index,
                                     const struct index_sync_handlers *handlers);
void index_sync_destroy(struct index_sync *sync);

/* Call when the queue has a new dead letter that the index has not yet copied. */
void index_sync_notify_dead_letter(struct index_sync *sync);
/* Call for any other change that needs a sweep, which starts a second later at the earliest. */
void index_sync_notify_change(struct index_sync *sync);
/* Sweeps now, ignoring the cooldown. A sweep in progress is restarted. */
void index_sync_force_sweep(struct index_sync *sync);
/* Call before reading the index: counts the queue, and sweeps now if the index is stale and no cooldown applies. */
void index_sync_refresh(struct index_sync *sync);
bool index_sync_is_busy(const struct index_sync *sync);
