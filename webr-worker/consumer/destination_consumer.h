/* destination_consumer.h: Consumes one destination's queue, and tracks its ownership, which the broker grants to one
 * consumer at a time. A new owner catches up with the journal before it delivers. The owner requeues its messages, by
 * closing the channel, before the broker's consumer timeout; it first waits until nothing is in flight and the journal
 * is written, so nothing repeats. Requeuing also refetches messages that did not fit the pack store, once earlier ones
 * are delivered. The owner also consumes the destination's side queues, and requeues them too. */
#pragma once

#include "webr-worker/consumer/scheduler.h"
#include "webr-worker/ledger/journal_reader.h"

struct destination_consumer;

struct consumer_services {
    struct worker_context *worker;
    struct endpoint_validator *validator;
    struct journal_reader *journal_reader;
};

struct destination_consumer *destination_consumer_create(const struct consumer_services *services,
                                                         struct span destination);
void destination_consumer_destroy(struct destination_consumer *consumer);

void destination_consumer_update_model(struct destination_consumer *consumer);
/* If the consumer is delivering, requeues its packs, consumes again as a standby and returns true. */
bool destination_consumer_release(struct destination_consumer *consumer);
/* Starts no further delivery, and calls `drained` asynchronously once nothing is in flight. */
void destination_consumer_drain(struct destination_consumer *consumer, void (*drained)(void *context), void *context);

/* For a `record` whose `member` may name a side queue that has deliveries or is drained. */
void destination_consumer_track_side_queue(struct destination_consumer *consumer, const struct record *record);
/* `request` is a RECORD_AUDIT or a RECORD_MISSING. */
void destination_consumer_reply_to_audit(struct destination_consumer *consumer, const struct record *request);

const char *destination_consumer_get_name(const struct destination_consumer *consumer);
struct scheduler *destination_consumer_get_scheduler(const struct destination_consumer *consumer);
/* Whether the consumer is registered with the broker, as the owner or as a standby. */
bool destination_consumer_is_ready(const struct destination_consumer *consumer);
/* Returns how long the consumer has been ready and idle; 0 if it is not. */
int64_t destination_consumer_get_idle_ms(const struct destination_consumer *consumer);
