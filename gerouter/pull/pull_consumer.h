/* pull_consumer.h: serves the receive requests of one pull subscription in FIFO order. For each request it consumes at
 * most maxEvents and then cancels, so the backlog stays in the broker and the broker's delivery count is accurate. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "common/lib/http/server.h"
#include "gerouter/pull/pull_locks.h"

struct pull_consumer;

/* `connection`, `dead` and `reporter` must outlive the consumer, which keeps no pointer into the model. */
struct pull_consumer *pull_consumer_create(struct daemon *daemon, struct broker_connection *connection,
                                           struct dead_letter_queue *dead, struct lock_reporter *reporter,
                                           const struct subscription *subscription);
/* Waiting requests get no response. */
void pull_consumer_destroy(struct pull_consumer *consumer);

/* Responds to `request` as soon as there is an event, or after `wait_ms`. */
void pull_consumer_receive(struct pull_consumer *consumer, struct http_request *request, size_t max_events,
                           int64_t wait_ms);
struct pull_locks *pull_consumer_get_locks(struct pull_consumer *consumer);
/* Flushes the pending channel operations to the broker. Call before reporting success to the client. */
void pull_consumer_flush(struct pull_consumer *consumer);
/* Responds immediately to all current and future receive requests. */
void pull_consumer_drain(struct pull_consumer *consumer);
/* Whether there are no waiting requests and no locks. */
bool pull_consumer_is_idle(const struct pull_consumer *consumer);
