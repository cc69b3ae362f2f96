/* consumer_set.h: A destination_consumer for each destination in this worker's shard, and for each removed (retired)
 * destination until its queue is empty. */
#pragma once

#include "webr-worker/delivery/worker_context.h"

struct consumer_set;

struct shard {
    uint64_t index, count;
};

struct consumer_set *consumer_set_create(struct worker_context *worker, struct shard shard);
/* Accepts NULL. */
void consumer_set_destroy(struct consumer_set *set);

void consumer_set_update_model(struct consumer_set *set);
/* Calls `drained` once, possibly synchronously, when nothing is in flight. */
void consumer_set_drain(struct consumer_set *set, void (*drained)(void *context), void *context);
size_t consumer_set_count_queues(const struct consumer_set *set);
/* Counts the destinations whose main queue is being consumed. */
size_t consumer_set_count_ready_queues(const struct consumer_set *set);
void consumer_set_add_metrics(const struct consumer_set *set, struct buffer *out);
