/* dispatch_consumer.h: consumes a broker's dispatch queue within a memory budget; acknowledges inputs once released. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-dispatch/routing/inbound_pack.h"

struct dispatch_consumer;

struct dispatch_consumer_handlers {
    /* A new input may be ready to route. */
    void (*arrived)(void *context);
    /* `input`'s deliveries are all queued. Returns the number of the history commit that its acknowledgement awaits. */
    uint64_t (*released)(void *context, const struct inbound_pack *input);
    void *context;
};

struct dispatch_consumer *dispatch_consumer_create(struct daemon *daemon, size_t broker_index,
                                                   const struct dispatch_consumer_handlers *handlers);
/* Accepts NULL. All other references to the consumer's inputs must have been released. */
void dispatch_consumer_destroy(struct dispatch_consumer *consumer);

/* Declares the exchanges, queues and bindings that the current model needs. */
void dispatch_consumer_apply_model(struct dispatch_consumer *consumer);
bool dispatch_consumer_is_ready(const struct dispatch_consumer *consumer);

/* Returns the oldest input that is not fully routed; NULL if there is none, or if it needs a newer registry version. */
struct inbound_pack *dispatch_consumer_peek(struct dispatch_consumer *consumer);
/* Releases the consumer's reference to the oldest unrouted input. */
void dispatch_consumer_pop(struct dispatch_consumer *consumer);

/* Acknowledges the inputs that wait for `commit_number` or an earlier commit. */
void dispatch_consumer_acknowledge(struct dispatch_consumer *consumer, uint64_t commit_number);
bool dispatch_consumer_is_awaiting_commit(const struct dispatch_consumer *consumer);

/* A barrier is an empty pack with this epoch. Its delivery number is the barrier's id, which is never 0. */
constexpr uint64_t DISPATCH_CONSUMER_BARRIER_EPOCH = UINT64_MAX;
/* Whether the latest barrier has this `id`, and every input before it has been released. */
bool dispatch_consumer_has_passed_barrier(const struct dispatch_consumer *consumer, uint64_t id);
