/* dispatcher.h: consumes each broker's incoming events, and queues a delivery for every matching subscription. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "common/core/event/pack.h"
#include "common/core/match/router.h"
#include "webr-dispatch/routing/inbound_pack.h"

struct dispatcher;

/* All callback arguments are borrowed. */
struct dispatcher_observer {
    /* Called before `input` is routed. If it returns false, routing pauses until dispatcher_wake. */
    bool (*prepare)(void *context, struct inbound_pack *input);
    /* Called for every event, matched or not. An event may be reported again after a restart. */
    void (*routed)(void *context, const struct event *event, const struct route_match *matches, size_t count);
    /* See struct destination_publishers_handlers. */
    void (*queued)(void *context, struct span destination, const struct delivery *deliveries, size_t count);
    /* Called when all events of `input` are routed, in the order of the dispatch queue. */
    void (*received)(void *context, const struct inbound_pack *input);
    /* See struct dispatch_consumer_handlers. The observer calls dispatcher_acknowledge after the returned commit. */
    uint64_t (*released)(void *context, const struct inbound_pack *input);
    void *context;
};

struct dispatcher *dispatcher_create(struct daemon *daemon, const struct dispatcher_observer *observer);
/* Accepts NULL. */
void dispatcher_destroy(struct dispatcher *dispatcher);

void dispatcher_apply_model(struct dispatcher *dispatcher);
/* Stops routing, and calls `drained` once everything already routed is confirmed and acknowledged. */
void dispatcher_drain(struct dispatcher *dispatcher, void (*drained)(void *context), void *context);
/* Whether the dispatcher is consuming or on standby on every broker, and can publish. */
bool dispatcher_is_healthy(const struct dispatcher *dispatcher);
void dispatcher_add_metrics(const struct dispatcher *dispatcher, struct buffer *out);

/* Copies `deliveries`, each with a replay generation, to `destination`'s replay queue in order. Calls `queued` once the
 * broker or the spool has stored them. The destination's other deliveries wait until dispatcher_finish_replays. */
void dispatcher_queue_replay(struct dispatcher *dispatcher, const char *destination, const struct delivery *deliveries,
                             size_t count, void (*queued)(void *context), void *context);
/* Like dispatcher_queue_replay, for deliveries that are already queued: only ends the destination's retry delays. */
void dispatcher_resume_replay(struct dispatcher *dispatcher, struct span destination);
void dispatcher_finish_replays(struct dispatcher *dispatcher);

void dispatcher_acknowledge(struct dispatcher *dispatcher, uint64_t commit_number);
/* Like destination_publishers_is_idle and destination_publishers_get_failure, over the main and replay queues. */
bool dispatcher_is_idle(const struct dispatcher *dispatcher, struct span destination);
const char *dispatcher_get_queue_failure(const struct dispatcher *dispatcher, struct span destination);
void dispatcher_wake(struct dispatcher *dispatcher);
/* Whether dispatch_consumer_has_passed_barrier is true on every broker through which events enter. */
bool dispatcher_has_passed_barrier(const struct dispatcher *dispatcher, uint64_t id);
