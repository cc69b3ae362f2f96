#include "common/lib/amqp/channel.h"

#include "common/lib/amqp/connection_internal.h"
#include "common/lib/amqp/declare.h"
#include "common/lib/amqp/queue_creator.h"
#include "common/lib/base/backoff.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

enum {
    MAX_UNLOGGED_RETRY_MS = 400,
    FAILOVER_RETRY_MS = 3000,
    SETUP_SLOT_TIMEOUT_MS = 3000, /* so that an unresponsive queue does not block other channels' setup */
    CONSUMER_CHECK_MS = 20000,
};

static constexpr struct backoff reopen_backoff = {.first_ms = 50, .max_ms = 5000};

struct channel {
    struct broker_connection *connection;
    struct queue_creator *creator;
    const struct channel_handlers *handlers;
    void *context;
    struct connection_waiter waiter;
    struct timer *open_timer;
    int64_t retry_ms;
    struct channel_instance *instance;
    bool is_ready, is_loss_expected;
    uint64_t consumer_count;
    char *consumed_queue; /* of this instance's latest consumer; NULL for none or for a stream */
    struct timer *consumer_check_timer;
    bool has_received; /* since the last check */
    struct reply_handler cancel_handler;
};

static void send_channel_request(struct channel *channel, amqp_method_number_t id, void *fields)
{
    channel_instance_send_request(channel->instance, id, fields, (struct reply_handler){});
}

/* `queue` may be NULL. */
static void set_consumed_queue(struct channel *channel, const char *queue)
{
    free(channel->consumed_queue);
    channel->consumed_queue = memory_copy_text(queue);
    channel->has_received = false;
    if (queue)
        timer_start(channel->consumer_check_timer, CONSUMER_CHECK_MS);
    else
        timer_stop(channel->consumer_check_timer);
}

/* An unresponsive queue reports two zero counts, so the consumer is known to be gone only if there are messages. */
static void on_consumers_counted(void *context, uint32_t messages, uint32_t consumers)
{
    struct channel *channel = context;
    if (!channel->consumed_queue || timer_is_running(channel->consumer_check_timer))
        return; /* the consumer was cancelled or replaced meanwhile */
    if (messages > 0 && consumers == 0)
        channel_instance_fail(channel->instance,
                              "its queue has lost the consumer, as when it is deleted without a leader");
    else
        timer_start(channel->consumer_check_timer, CONSUMER_CHECK_MS);
}

/* The broker cancels no consumers when it deletes a quorum queue that has no leader. */
static void check_consumer(void *context)
{
    struct channel *channel = context;
    if (channel->has_received || !channel->is_ready)
        timer_start(channel->consumer_check_timer, CONSUMER_CHECK_MS);
    else
        channel_count_messages(channel, channel->consumed_queue, on_consumers_counted, channel);
    channel->has_received = false;
}

static void on_message(void *context, const struct message *message)
{
    struct channel *channel = context;
    channel->has_received = true;
    if (channel->handlers->message)
        channel->handlers->message(channel->context, message);
}

static void on_ending(void *context)
{
    struct channel *channel = context;
    /* A newly created queue rejects its first consumers, which does not warrant a warning. */
    channel->is_loss_expected = !channel->is_ready && channel->retry_ms <= MAX_UNLOGGED_RETRY_MS;
    channel->is_ready = false;
}

static void on_ended(void *context, int code, const char *reason)
{
    struct channel *channel = context;
    queue_creator_cancel(channel->creator, channel->instance);
    channel->instance = nullptr;
    set_consumed_queue(channel, nullptr);
    if (code == CHANNEL_NOT_FOUND || !broker_connection_is_alive(channel->connection))
        queue_creator_clear_cache(channel->creator);
    broker_connection_release_setup_slot(channel->connection, &channel->waiter);
    if (broker_connection_is_alive(channel->connection))
        log_write(channel->is_loss_expected ? LOG_LEVEL_DEBUG : LOG_LEVEL_WARNING,
                  "%s: a channel was closed: %s; opening it again", broker_connection_get_name(channel->connection),
                  reason);
    /* A stream can be read only on a node that has a replica, and a node that joined the cluster later has none. */
    if (channel->retry_ms > FAILOVER_RETRY_MS && strstr(reason, "replica on the local node")) {
        broker_connection_fail_over(channel->connection, "it has no replica of a stream");
        channel->retry_ms = reopen_backoff.first_ms;
    }
    timer_start(channel->open_timer, channel->retry_ms);
    channel->retry_ms = backoff_get_next_ms(reopen_backoff, channel->retry_ms);
    if (channel->handlers->lost)
        channel->handlers->lost(channel->context, code, reason);
}

static void on_prepared(void *context)
{
    struct channel *channel = context;
    timer_stop(channel->open_timer);
    broker_connection_release_setup_slot(channel->connection, &channel->waiter);
    channel->is_ready = true;
    channel->retry_ms = reopen_backoff.first_ms;
    if (channel->handlers->ready)
        channel->handlers->ready(channel->context);
}

static void on_timed_out(void *context)
{
    struct channel *channel = context;
    channel_restart(channel);
    if (channel->handlers->timed_out)
        channel->handlers->timed_out(channel->context);
}

static void open_instance(struct channel *channel)
{
    static const struct channel_instance_handlers handlers = {on_message, on_ending, on_ended, on_timed_out};
    channel->instance = channel_instance_open(channel->connection, !channel->handlers->is_unconfirmed,
                                              channel->handlers->confirm_timeout_ms, &handlers, channel);
    if (!channel->instance) {
        broker_connection_release_setup_slot(channel->connection, &channel->waiter);
        if (broker_connection_is_alive(channel->connection))
            timer_start(channel->open_timer, reopen_backoff.max_ms);
        return;
    }
    timer_start(channel->open_timer, SETUP_SLOT_TIMEOUT_MS);
    if (channel->handlers->prepare)
        channel->handlers->prepare(channel->context, channel);
    channel_await_replies(channel, on_prepared, channel);
}

static void on_open_timer(void *context)
{
    struct channel *channel = context;
    if (channel->instance) {
        broker_connection_release_setup_slot(channel->connection, &channel->waiter);
        if (channel->handlers->slow)
            channel->handlers->slow(channel->context);
    } else if (broker_connection_acquire_setup_slot(channel->connection, &channel->waiter)) {
        open_instance(channel);
    }
}

static void on_connection_opened(void *context)
{
    struct channel *channel = context;
    timer_start(channel->open_timer, 0);
}

struct channel *channel_create(struct broker_connection *connection, const struct channel_handlers *handlers,
                               void *context)
{
    struct channel *channel = memory_new(sizeof *channel);
    *channel = (struct channel){.connection = connection,
                                .creator = queue_creator_get(connection),
                                .handlers = handlers,
                                .context = context,
                                .waiter = {.opened = on_connection_opened, .context = channel},
                                .open_timer = timer_new(broker_connection_get_loop(connection), on_open_timer, channel),
                                .consumer_check_timer =
                                    timer_new(broker_connection_get_loop(connection), check_consumer, channel),
                                .retry_ms = reopen_backoff.first_ms};
    broker_connection_add_waiter(connection, &channel->waiter);
    timer_start(channel->open_timer, 0);
    return channel;
}

static void abandon_instance(struct channel *channel)
{
    queue_creator_cancel(channel->creator, channel->instance);
    channel_instance_abandon(channel->instance);
    channel->instance = nullptr;
    set_consumed_queue(channel, nullptr);
}

void channel_destroy(struct channel *channel)
{
    if (!channel)
        return;
    abandon_instance(channel);
    broker_connection_remove_waiter(channel->connection, &channel->waiter);
    timer_free(channel->open_timer);
    timer_free(channel->consumer_check_timer);
    free(channel);
}

void channel_restart(struct channel *channel)
{
    abandon_instance(channel);
    channel->is_ready = false;
    timer_start(channel->open_timer, 0);
}

bool channel_is_ready(const struct channel *channel)
{
    return channel->is_ready;
}

void channel_declare_exchange(struct channel *channel, const char *name, const char *type, const char *alternate)
{
    declare_exchange(channel->instance, name, type, alternate, (struct reply_handler){});
}

void channel_declare_queue(struct channel *channel, const struct queue *queue)
{
    if (queue_is_quorum(queue) || queue->kind == QUEUE_STREAM) {
        queue_creator_ensure_queue(channel->creator, queue, channel->instance);
        /* If the queue was deleted since creation, this fails before the next request could recreate it unsafely. */
        declare_existing_queue(channel->instance, queue->name, (struct reply_handler){});
    }
    declare_queue(channel->instance, queue, (struct reply_handler){});
}

void channel_bind_queue(struct channel *channel, const char *queue, const char *exchange, const char *key)
{
    send_channel_request(channel, AMQP_QUEUE_BIND_METHOD,
                         &(amqp_queue_bind_t){.queue = frame_text(queue),
                                              .exchange = frame_text(exchange),
                                              .routing_key = frame_text(key)});
}

void channel_bind_exchange(struct channel *channel, const char *to, const char *from, const char *key,
                           const char *header)
{
    declare_exchange_binding(channel->instance, to, from, key, header, (struct reply_handler){});
}

void channel_count_messages(struct channel *channel, const char *queue,
                            void (*counted)(void *context, uint32_t messages, uint32_t consumers), void *context)
{
    declare_existing_queue(channel->instance, queue, (struct reply_handler){.counted = counted, .context = context});
}

void channel_await_replies(struct channel *channel, void (*answered)(void *context), void *context)
{
    /* Replies arrive in order, and channel.flow has no effect here. */
    channel_instance_send_request(channel->instance, AMQP_CHANNEL_FLOW_METHOD, &(amqp_channel_flow_t){.active = true},
                                  (struct reply_handler){.answered = answered, .context = context});
}

static char *format_consumer_tag(const struct channel *channel)
{
    return memory_format("%s-%ju", broker_connection_get_product(channel->connection),
                         (uintmax_t)channel->consumer_count);
}

static void start_consumer(struct channel *channel, const char *queue, uint16_t prefetch, amqp_table_t arguments)
{
    channel->consumer_count++;
    AUTO_FREE char *tag = format_consumer_tag(channel);
    send_channel_request(channel, AMQP_BASIC_QOS_METHOD, &(amqp_basic_qos_t){.prefetch_count = prefetch});
    send_channel_request(channel, AMQP_BASIC_CONSUME_METHOD,
                         &(amqp_basic_consume_t){.queue = frame_text(queue),
                                                 .consumer_tag = frame_text(tag),
                                                 .no_ack = prefetch == 0,
                                                 .arguments = arguments});
}

void channel_consume(struct channel *channel, const char *queue, uint16_t prefetch)
{
    start_consumer(channel, queue, prefetch, amqp_empty_table);
    set_consumed_queue(channel, channel->instance ? queue : nullptr);
}

void channel_consume_stream(struct channel *channel, const char *stream, uint16_t prefetch, int64_t offset)
{
    const struct span name = SPAN("x-stream-offset");
    const char *word = offset == STREAM_FIRST ? "first" : "last";
    amqp_table_entry_t start =
        offset >= 0 ? frame_make_number_entry(name, offset) : frame_make_text_entry(name, span_of(word));
    start_consumer(channel, stream, prefetch, (amqp_table_t){1, &start});
}

void channel_delete_queue(struct channel *channel, const char *queue)
{
    send_channel_request(channel, AMQP_QUEUE_DELETE_METHOD, &(amqp_queue_delete_t){.queue = frame_text(queue)});
}

static void send_cancel(void *context)
{
    struct channel *channel = context;
    /* RabbitMQ 3.10 answers later requests ahead of consume-ok, and closes the connection if one is a cancel. */
    if (channel_instance_awaits_consume_ok(channel->instance)) {
        channel_await_replies(channel, send_cancel, channel);
        return;
    }
    AUTO_FREE char *tag = format_consumer_tag(channel);
    send_channel_request(channel, AMQP_BASIC_CANCEL_METHOD, &(amqp_basic_cancel_t){frame_text(tag), false});
    if (channel->cancel_handler.answered)
        channel_await_replies(channel, channel->cancel_handler.answered, channel->cancel_handler.context);
}

void channel_cancel(struct channel *channel, void (*cancelled)(void *context), void *context)
{
    set_consumed_queue(channel, nullptr);
    channel->cancel_handler = (struct reply_handler){.answered = cancelled, .context = context};
    send_cancel(channel);
}

void channel_ack(struct channel *channel, uint64_t tag, bool is_multiple)
{
    channel_instance_send_method(channel->instance, AMQP_BASIC_ACK_METHOD, &(amqp_basic_ack_t){tag, is_multiple});
}

void channel_ack_lazily(struct channel *channel, uint64_t tag)
{
    channel_instance_ack_lazily(channel->instance, tag);
}

void channel_requeue(struct channel *channel, uint64_t tag)
{
    channel_instance_send_method(channel->instance, AMQP_BASIC_REJECT_METHOD, &(amqp_basic_reject_t){tag, true});
}

bool channel_publish(struct channel *channel, const struct message *message, publish_callback *done, void *context)
{
    return channel->is_ready && channel_instance_publish(channel->instance, message, done, context);
}
