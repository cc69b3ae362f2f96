#include "common/lib/amqp/channel_instance.h"

#include "common/lib/amqp/ack_batch.h"
#include "common/lib/amqp/connection_internal.h"
#include "common/lib/base/error.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum { ACK_DELAY_MS = 250, MAX_UNSENT_ACKS = 64 };

struct unconfirmed_publish {
    publish_callback *done;
    void *context;
    size_t body_size;
    uint32_t routing_key_hash; /* basic.return has no delivery tag, only a routing key */
    bool is_mandatory, is_returned, is_too_large, is_settled;
};

struct channel_instance {
    struct broker_connection *connection;
    uint16_t number;
    const struct channel_instance_handlers *handlers; /* NULL once it has no owner */
    void *context;
    bool has_confirms;
    bool is_closing; /* the broker accepts no more frames on this channel */
    bool awaits_close, found_no_queue;
    size_t defer_count;
    size_t pending_consume_count; /* requests whose consume-ok has not arrived */
    struct buffer deferred;
    FIFO(struct reply_handler) reply_handlers;
    FIFO(struct unconfirmed_publish) unconfirmed;
    uint64_t first_unconfirmed_tag;
    struct timer *confirm_timer; /* NULL without a confirm timeout */
    int64_t confirm_timeout_ms;
    int64_t progress_ms; /* loop time at which the first of `unconfirmed` became the first */
    struct ack_batch acks;
    struct timer *ack_timer;
    /* The message being received. */
    struct buffer method, properties, body, headers;
    uint64_t body_size;
};

static uint32_t hash_routing_key(struct span text)
{
    uint32_t sum = 0;
    for (size_t i = 0; i < text.size; i++)
        sum = sum * 31 + (unsigned char)text.data[i];
    return sum;
}

static struct buffer *get_output(struct channel_instance *instance)
{
    return instance->defer_count > 0 ? &instance->deferred : broker_connection_get_output(instance->connection);
}

static int64_t get_now_ms(const struct channel_instance *instance)
{
    return (int64_t)uv_now(broker_connection_get_loop(instance->connection));
}

static void destroy_instance(struct channel_instance *instance)
{
    broker_connection_remove_channel(instance->connection, instance->number);
    ack_batch_free(&instance->acks);
    timer_free(instance->ack_timer);
    timer_free(instance->confirm_timer);
    fifo_free(&instance->reply_handlers);
    fifo_free(&instance->unconfirmed);
    buffer_free(&instance->deferred);
    buffer_free(&instance->method);
    buffer_free(&instance->properties);
    buffer_free(&instance->body);
    buffer_free(&instance->headers);
    free(instance);
}

/* Reports `outcome` to the publishes with tags from `first` to `last`. */
static void settle_publishes(struct channel_instance *instance, uint64_t first, uint64_t last,
                             enum publish_outcome outcome)
{
    first = first > instance->first_unconfirmed_tag ? first - instance->first_unconfirmed_tag : 0;
    struct unconfirmed_publish *publish;
    for (size_t i = first; instance->handlers && instance->first_unconfirmed_tag + i <= last; i++) {
        if (!(publish = fifo_at(&instance->unconfirmed, i)))
            break;
        bool was_settled = publish->is_settled;
        publish->is_settled = true;
        enum publish_outcome reported = publish->is_returned ? PUBLISH_RETURNED : outcome;
        if (!was_settled && publish->done)
            publish->done(publish->context, publish->is_too_large ? PUBLISH_TOO_LARGE : reported);
    }
    for (; (publish = fifo_at(&instance->unconfirmed, 0)) && publish->is_settled; instance->first_unconfirmed_tag++) {
        fifo_pop(&instance->unconfirmed);
        instance->progress_ms = get_now_ms(instance);
    }
}

/* The timer is not restarted at each confirm, which would cost a heap operation per message. */
static void check_confirm_timeout(void *context)
{
    struct channel_instance *instance = context;
    if (!instance->handlers || instance->unconfirmed.count == 0)
        return;
    int64_t remaining_ms = instance->progress_ms + instance->confirm_timeout_ms - get_now_ms(instance);
    if (remaining_ms > 0)
        timer_start(instance->confirm_timer, remaining_ms);
    else if (broker_connection_is_blocked(instance->connection))
        timer_start(instance->confirm_timer, instance->confirm_timeout_ms);
    else
        instance->handlers->timed_out(instance->context);
}

static void mark_largest_publish(struct channel_instance *instance)
{
    struct unconfirmed_publish *publish, *largest = nullptr;
    for (size_t i = 0; (publish = fifo_at(&instance->unconfirmed, i)); i++)
        if (!publish->is_settled && (!largest || publish->body_size > largest->body_size))
            largest = publish;
    if (largest)
        largest->is_too_large = true;
}

static void end_instance(struct channel_instance *instance, int code, const char *reason)
{
    instance->is_closing = true;
    if (instance->handlers && instance->handlers->ending)
        instance->handlers->ending(instance->context);
    if (code == CHANNEL_PRECONDITION_FAILED)
        mark_largest_publish(instance);
    settle_publishes(instance, 0, UINT64_MAX, PUBLISH_LOST);
    const struct channel_instance_handlers *handlers = instance->handlers;
    instance->handlers = nullptr;
    if (handlers)
        handlers->ended(instance->context, code, reason);
}

static void send_acks(void *context)
{
    struct channel_instance *instance = context;
    if (!instance->is_closing)
        ack_batch_write(&instance->acks, broker_connection_get_output(instance->connection), instance->number);
}

static void send_close(struct channel_instance *instance)
{
    if (instance->is_closing)
        return;
    send_acks(instance);
    frame_add_method(broker_connection_get_output(instance->connection), instance->number, AMQP_CHANNEL_CLOSE_METHOD,
                     &(amqp_channel_close_t){AMQP_REPLY_SUCCESS, frame_bytes(SPAN("")), 0, 0});
    instance->is_closing = instance->awaits_close = true;
}

void channel_instance_fail(struct channel_instance *instance, const char *reason)
{
    send_close(instance);
    end_instance(instance, 0, reason);
}

static void on_close(struct channel_instance *instance, const amqp_channel_close_t *close)
{
    struct error reason;
    error_set(&reason, "%.*s", SPAN_PRINT(frame_span(close->reply_text)));
    instance->found_no_queue = span_starts_with(frame_span(close->reply_text), SPAN("NOT_FOUND - no queue"));
    broker_connection_redact_error(instance->connection, &reason);
    frame_add_method(broker_connection_get_output(instance->connection), instance->number, AMQP_CHANNEL_CLOSE_OK_METHOD,
                     &(amqp_channel_close_ok_t){});
    end_instance(instance, close->reply_code, reason.text);
    /* If both sides close at once, the broker still sends close-ok, and the channel number is not free until then. */
    if (!instance->awaits_close)
        destroy_instance(instance);
}

static void on_reply(struct channel_instance *instance, const amqp_method_t *method)
{
    const struct reply_handler *first = fifo_at(&instance->reply_handlers, 0);
    if (!first || !instance->handlers)
        return;
    struct reply_handler handler = *first;
    fifo_pop(&instance->reply_handlers);
    if (handler.counted && method->id == AMQP_QUEUE_DECLARE_OK_METHOD) {
        const amqp_queue_declare_ok_t *counts = method->decoded;
        handler.counted(handler.context, counts->message_count, counts->consumer_count);
    } else if (handler.answered) {
        handler.answered(handler.context);
    }
}

static void on_method(struct channel_instance *instance, const amqp_method_t *method, struct span payload)
{
    if (method->id == AMQP_BASIC_DELIVER_METHOD || method->id == AMQP_BASIC_RETURN_METHOD) {
        buffer_set(&instance->method, payload);
    } else if (method->id == AMQP_BASIC_ACK_METHOD) {
        const amqp_basic_ack_t *ack = method->decoded;
        settle_publishes(instance, ack->multiple ? 0 : ack->delivery_tag, ack->delivery_tag, PUBLISH_CONFIRMED);
    } else if (method->id == AMQP_BASIC_NACK_METHOD) {
        const amqp_basic_nack_t *nack = method->decoded;
        settle_publishes(instance, nack->multiple ? 0 : nack->delivery_tag, nack->delivery_tag, PUBLISH_REFUSED);
    } else if (method->id == AMQP_BASIC_CANCEL_METHOD) {
        channel_instance_fail(instance, "the broker cancelled the consumer, as when its queue is deleted");
    } else if (method->id == AMQP_CHANNEL_CLOSE_METHOD) {
        on_close(instance, method->decoded);
    } else if (method->id == AMQP_CHANNEL_CLOSE_OK_METHOD) {
        destroy_instance(instance);
    } else {
        instance->pending_consume_count -= method->id == AMQP_BASIC_CONSUME_OK_METHOD;
        on_reply(instance, method);
    }
}

/* Marks every publish that may match: a duplicate publish is safe, and a false confirm is not. */
static void on_return(struct channel_instance *instance, const amqp_basic_return_t *returned)
{
    uint32_t routing_key_hash = hash_routing_key(frame_span(returned->routing_key));
    struct unconfirmed_publish *publish;
    for (size_t i = 0; (publish = fifo_at(&instance->unconfirmed, i)); i++)
        publish->is_returned |= publish->is_mandatory && publish->routing_key_hash == routing_key_hash;
}

static bool on_content(struct channel_instance *instance, struct span body, amqp_pool_t *pool)
{
    amqp_method_t method;
    if (!frame_read_method(buffer_span(&instance->method), pool, &method))
        return false;
    if (method.id == AMQP_BASIC_RETURN_METHOD && !instance->has_confirms) {
        channel_instance_fail(instance, "the broker returned a message, as when its queue is deleted");
    } else if (method.id == AMQP_BASIC_RETURN_METHOD) {
        on_return(instance, method.decoded);
    } else if (instance->handlers) {
        const amqp_basic_deliver_t *deliver = method.decoded;
        struct message message = {.exchange = frame_span(deliver->exchange),
                                  .routing_key = frame_span(deliver->routing_key),
                                  .body = body,
                                  .tag = deliver->delivery_tag,
                                  .is_redelivered = deliver->redelivered};
        buffer_clear(&instance->headers);
        /* Another client's malformed properties must not block the queue, so the body is delivered anyway. */
        frame_read_properties(buffer_span(&instance->properties), pool, &message, &instance->headers);
        instance->handlers->message(instance->context, &message);
    }
    buffer_free(&instance->body);
    return true;
}

static bool on_frame(void *context, const struct frame *frame, amqp_pool_t *pool)
{
    struct channel_instance *instance = context;
    if (frame->type == AMQP_FRAME_METHOD) {
        amqp_method_t method;
        if (!frame_read_method(frame->payload, pool, &method))
            return false;
        on_method(instance, &method, frame->payload);
        return true;
    }
    if (frame->type == AMQP_FRAME_HEADER) {
        buffer_set(&instance->properties, frame->payload);
        return frame_read_body_size(frame->payload, &instance->body_size) &&
               (instance->body_size > 0 || on_content(instance, SPAN(""), pool));
    }
    if (frame->payload.size == instance->body_size)
        return on_content(instance, frame->payload, pool);
    if (instance->body.size == 0 && instance->body_size <= MESSAGE_MAX_SIZE)
        buffer_reserve(&instance->body, instance->body_size);
    buffer_add(&instance->body, frame->payload);
    return instance->body.size < instance->body_size || on_content(instance, buffer_span(&instance->body), pool);
}

static void on_disconnected(void *context, const char *reason)
{
    end_instance(context, 0, reason);
    destroy_instance(context);
}

struct channel_instance *channel_instance_open(struct broker_connection *connection, bool has_confirms,
                                               int64_t confirm_timeout_ms,
                                               const struct channel_instance_handlers *handlers, void *context)
{
    static const struct channel_slot_handlers slot_handlers = {on_frame, on_disconnected};
    struct channel_instance *instance = memory_new(sizeof *instance);
    *instance = (struct channel_instance){.connection = connection,
                                          .number = broker_connection_add_channel(connection, &slot_handlers, instance),
                                          .handlers = handlers,
                                          .context = context,
                                          .has_confirms = has_confirms,
                                          .confirm_timeout_ms = confirm_timeout_ms,
                                          .acks = ack_batch_new(),
                                          .first_unconfirmed_tag = 1};
    if (instance->number == 0) {
        free(instance);
        return nullptr;
    }
    instance->ack_timer = timer_new(broker_connection_get_loop(connection), send_acks, instance);
    if (confirm_timeout_ms > 0)
        instance->confirm_timer = timer_new(broker_connection_get_loop(connection), check_confirm_timeout, instance);
    channel_instance_send_request(instance, AMQP_CHANNEL_OPEN_METHOD, &(amqp_channel_open_t){frame_bytes(SPAN(""))},
                                  (struct reply_handler){});
    if (has_confirms)
        channel_instance_send_request(instance, AMQP_CONFIRM_SELECT_METHOD, &(amqp_confirm_select_t){},
                                      (struct reply_handler){});
    return instance;
}

void channel_instance_abandon(struct channel_instance *instance)
{
    if (!instance)
        return;
    instance->handlers = nullptr;
    send_close(instance);
}

bool channel_instance_found_no_queue(const struct channel_instance *instance)
{
    return instance->found_no_queue;
}

void channel_instance_defer(struct channel_instance *instance)
{
    instance->defer_count++;
}

void channel_instance_resume(struct channel_instance *instance)
{
    if (!instance || --instance->defer_count > 0 || instance->is_closing)
        return;
    buffer_add(broker_connection_get_output(instance->connection), buffer_span(&instance->deferred));
    buffer_free(&instance->deferred);
}

bool channel_instance_is_deferred(const struct channel_instance *instance)
{
    return instance && instance->defer_count > 0;
}

bool channel_instance_awaits_consume_ok(const struct channel_instance *instance)
{
    return instance && instance->pending_consume_count > 0;
}

void channel_instance_send_request(struct channel_instance *instance, amqp_method_number_t id, void *fields,
                                   struct reply_handler handler)
{
    if (!instance || instance->is_closing || !frame_add_method(get_output(instance), instance->number, id, fields))
        return;
    *fifo_push(&instance->reply_handlers) = handler;
    instance->pending_consume_count += id == AMQP_BASIC_CONSUME_METHOD;
}

void channel_instance_send_method(struct channel_instance *instance, amqp_method_number_t id, void *fields)
{
    if (instance && !instance->is_closing)
        frame_add_method(get_output(instance), instance->number, id, fields);
}

void channel_instance_ack_lazily(struct channel_instance *instance, uint64_t tag)
{
    if (!instance)
        return;
    ack_batch_add(&instance->acks, tag);
    if (instance->acks.unsent.count >= MAX_UNSENT_ACKS)
        send_acks(instance);
    else
        timer_ensure_started(instance->ack_timer, ACK_DELAY_MS);
}

bool channel_instance_publish(struct channel_instance *instance, const struct message *message, publish_callback *done,
                              void *context)
{
    if (!instance || instance->is_closing ||
        !frame_add_publish(get_output(instance), instance->number,
                           broker_connection_get_max_frame_size(instance->connection), message))
        return false;
    if (!instance->has_confirms)
        return true;
    if (instance->confirm_timer && instance->unconfirmed.count == 0) {
        instance->progress_ms = get_now_ms(instance);
        timer_ensure_started(instance->confirm_timer, instance->confirm_timeout_ms);
    }
    *fifo_push(&instance->unconfirmed) =
        (struct unconfirmed_publish){.done = done,
                                     .context = context,
                                     .body_size = message->body.size + message->splice.size,
                                     .routing_key_hash = hash_routing_key(message->routing_key),
                                     .is_mandatory = message->is_mandatory};
    return true;
}
