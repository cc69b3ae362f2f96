#include "webr-dispatch/routing/dispatch_consumer.h"

#include "common/core/broker/connect.h"
#include "common/core/broker/topology.h"
#include "common/core/journal/journaled_acks.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/memory.h"

enum { PREFETCH = 256, MEMORY_BUDGET = 6 << 20 };
/* Large inputs are retained longer. Their separate budget keeps a few of them from blocking the events behind them. */
enum { LARGE_INPUT_SIZE = 1 << 20, LARGE_MEMORY_BUDGET = 32 << 20 };

struct uncommitted_input {
    uint64_t tag, commit_number;
};

struct dispatch_consumer {
    struct live_config *live_config;
    size_t broker_index;
    struct broker_connection *connection;
    struct channel *channel;
    struct dispatch_consumer_handlers handlers;
    FIFO(struct uncommitted_input) uncommitted;
    struct journaled_acks *acks;
    FIFO(struct inbound_pack *) unrouted;
    size_t held_bytes, held_large_bytes;
    uint64_t channel_generation; /* incremented when the channel is lost, which invalidates its delivery tags */
    bool has_received;           /* in this channel generation */
    int pending_sync_count;      /* outstanding waits for the registry to be current */
    size_t held_count;           /* inputs not yet released */
    struct {
        uint64_t id, tag;     /* `id` is 0 unless a barrier arrived in this channel generation */
        size_t pending_count; /* unreleased inputs up to and including the barrier */
    } barrier;
};

static size_t *get_byte_counter(struct dispatch_consumer *consumer, const struct inbound_pack *input)
{
    return input->bytes.size > LARGE_INPUT_SIZE ? &consumer->held_large_bytes : &consumer->held_bytes;
}

static void update_pause(struct dispatch_consumer *consumer)
{
    broker_connection_pause(consumer->connection,
                            consumer->held_bytes > MEMORY_BUDGET || consumer->held_large_bytes > LARGE_MEMORY_BUDGET);
}

static void on_released(struct inbound_pack *input)
{
    struct dispatch_consumer *consumer = input->owner;
    bool is_current = input->channel_generation == consumer->channel_generation;
    if (!input->is_abandoned && (is_current || (input->count > 0 && input->routed_count == input->count))) {
        uint64_t commit_number = consumer->handlers.released(consumer->handlers.context, input);
        if (is_current)
            *fifo_push(&consumer->uncommitted) = (struct uncommitted_input){input->tag, commit_number};
    }
    consumer->held_count--;
    if (consumer->barrier.id && (!is_current || input->tag <= consumer->barrier.tag)) {
        consumer->barrier.pending_count--;
        if (input->is_abandoned)
            consumer->barrier.id = 0;
    }
    *get_byte_counter(consumer, input) -= input->bytes.size;
    update_pause(consumer);
}

static void on_registry_current(void *context, bool)
{
    struct dispatch_consumer *consumer = context;
    consumer->pending_sync_count--;
    consumer->handlers.arrived(consumer->handlers.context);
}

static void on_message(void *context, const struct message *message)
{
    struct dispatch_consumer *consumer = context;
    if (!consumer->has_received) {
        /* Another dispatcher may have consumed the packs that carried the latest registry version. */
        consumer->has_received = true;
        consumer->pending_sync_count++;
        live_config_await_current(consumer->live_config, on_registry_current, consumer);
    }
    const struct broker *broker = &live_config_get_model(consumer->live_config)->brokers[consumer->broker_index];
    struct inbound_pack *input = inbound_pack_from_message(message, broker->exchange_name);
    input->released = on_released;
    input->owner = consumer;
    input->tag = message->tag;
    input->channel_generation = consumer->channel_generation;
    consumer->held_count++;
    if (input->count == 0 && input->first.epoch == DISPATCH_CONSUMER_BARRIER_EPOCH) {
        consumer->barrier.id = input->first.value;
        consumer->barrier.tag = input->tag;
        consumer->barrier.pending_count = consumer->held_count;
        input->first = (struct delivery_number){}; /* excludes the barrier from accounting */
    }
    *fifo_push(&consumer->unrouted) = input;
    *get_byte_counter(consumer, input) += input->bytes.size;
    update_pause(consumer);
    consumer->handlers.arrived(consumer->handlers.context);
}

static void reset_channel_state(struct dispatch_consumer *consumer)
{
    consumer->channel_generation++;
    consumer->barrier.id = 0;
    consumer->has_received = false;
    fifo_free(&consumer->uncommitted);
    journaled_acks_clear(consumer->acks);
    while (consumer->unrouted.count > 0)
        dispatch_consumer_pop(consumer);
}

static void on_lost(void *context, int, const char *)
{
    reset_channel_state(context);
}

static void on_prepare(void *context, struct channel *channel)
{
    dispatch_consumer_apply_model(context);
    channel_consume(channel, TOPOLOGY_DISPATCH, PREFETCH);
}

struct dispatch_consumer *dispatch_consumer_create(struct daemon *daemon, size_t broker_index,
                                                   const struct dispatch_consumer_handlers *consumer_handlers)
{
    static const struct channel_handlers handlers = {.prepare = on_prepare, .message = on_message, .lost = on_lost};
    struct dispatch_consumer *consumer = memory_new(sizeof *consumer);
    struct broker_connection *connection =
        connect_to_broker(daemon->loop, &live_config_get_model(daemon->live_config)->brokers[broker_index], "events");
    *consumer = (struct dispatch_consumer){.live_config = daemon->live_config,
                                           .broker_index = broker_index,
                                           .connection = connection,
                                           .channel = channel_create(connection, &handlers, consumer),
                                           .handlers = *consumer_handlers};
    consumer->acks = journaled_acks_create(daemon->loop, daemon->journal, consumer->channel);
    return consumer;
}

void dispatch_consumer_destroy(struct dispatch_consumer *consumer)
{
    if (!consumer)
        return;
    journaled_acks_flush(consumer->acks);
    reset_channel_state(consumer);
    fifo_free(&consumer->unrouted);
    journaled_acks_destroy(consumer->acks);
    channel_destroy(consumer->channel);
    broker_connection_destroy(consumer->connection);
    free(consumer);
}

void dispatch_consumer_apply_model(struct dispatch_consumer *consumer)
{
    const struct model *model = live_config_get_model(consumer->live_config);
    topology_declare(consumer->channel, model, &model->brokers[consumer->broker_index]);
}

bool dispatch_consumer_is_ready(const struct dispatch_consumer *consumer)
{
    return channel_is_ready(consumer->channel);
}

struct inbound_pack *dispatch_consumer_peek(struct dispatch_consumer *consumer)
{
    struct inbound_pack **first = fifo_at(&consumer->unrouted, 0);
    if (!first || consumer->pending_sync_count > 0 ||
        !live_config_has_version(consumer->live_config, (*first)->registry_version))
        return nullptr;
    return *first;
}

void dispatch_consumer_pop(struct dispatch_consumer *consumer)
{
    struct inbound_pack *first = *fifo_at(&consumer->unrouted, 0);
    fifo_pop(&consumer->unrouted);
    inbound_pack_release(first);
}

void dispatch_consumer_acknowledge(struct dispatch_consumer *consumer, uint64_t commit_number)
{
    const struct uncommitted_input *first;
    for (; (first = fifo_at(&consumer->uncommitted, 0)) && first->commit_number <= commit_number;
         fifo_pop(&consumer->uncommitted))
        journaled_acks_add(consumer->acks, first->tag);
}

bool dispatch_consumer_is_awaiting_commit(const struct dispatch_consumer *consumer)
{
    return consumer->uncommitted.count > 0;
}

bool dispatch_consumer_has_passed_barrier(const struct dispatch_consumer *consumer, uint64_t id)
{
    return consumer->barrier.id == id && consumer->barrier.pending_count == 0;
}
