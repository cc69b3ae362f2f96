/* queue_probe.h: verifies that a queue is empty. The broker also reports a slow queue as empty, so the probe then
 * publishes markers and counts again. The markers also tell a consumer which numbers should have preceded them. */
#pragma once

#include "common/core/event/pack.h"
#include "common/lib/amqp/broker_connection.h"

struct queue_probe;

struct queue_probe_result {
    bool is_counted; /* a count found a message or a consumer, so `consumer_count` is reliable */
    uint32_t consumer_count;
    bool has_markers;      /* the markers were published and confirmed */
    bool has_only_markers; /* no message queued before the markers is still waiting */
};

/* Declares `queue`, which has a single active consumer. Copies `queue` and `markers`; `marker_count` may be 0. `done`
 * is called once, asynchronously and within seconds, after the probe is freed. */
struct queue_probe *queue_probe_start(uv_loop_t *loop, struct broker_connection *connection, const char *queue,
                                      const struct delivery_number *markers, size_t marker_count,
                                      void (*done)(void *context, struct queue_probe_result result), void *context);
/* Accepts NULL. Frees the probe without calling `done`. */
void queue_probe_cancel(struct queue_probe *probe);
