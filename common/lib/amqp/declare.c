#include "common/lib/amqp/declare.h"

void declare_queue(struct channel_instance *instance, const struct queue *queue, struct reply_handler handler)
{
    amqp_table_entry_t arguments[4];
    int count = 0;
    if (queue_is_quorum(queue)) {
        arguments[count++] = frame_make_text_entry(SPAN("x-queue-type"), SPAN("quorum"));
        /* RabbitMQ 4 drops a message after 20 returns, and takes -1 for no limit; on 3.10, -1 drops at the first. */
        arguments[count++] = frame_make_number_entry(SPAN("x-delivery-limit"), INT32_MAX);
        if (queue->kind == QUEUE_ORDERED)
            arguments[count++] = frame_make_true_entry(SPAN("x-single-active-consumer"));
    } else if (queue->kind == QUEUE_CLASSIC || queue->kind == QUEUE_AUTO_DELETE || queue->kind == QUEUE_EXCLUSIVE) {
        arguments[count++] = frame_make_text_entry(SPAN("x-queue-type"), SPAN("classic"));
    } else if (queue->kind == QUEUE_STREAM) {
        arguments[count++] = frame_make_text_entry(SPAN("x-queue-type"), SPAN("stream"));
        if (queue->max_age)
            arguments[count++] = frame_make_text_entry(SPAN("x-max-age"), span_of(queue->max_age));
        if (queue->max_bytes) {
            arguments[count++] = frame_make_number_entry(SPAN("x-max-length-bytes"), queue->max_bytes);
            /* Only whole segments expire. */
            arguments[count++] =
                frame_make_number_entry(SPAN("x-stream-max-segment-size-bytes"), queue->max_bytes / 16);
        }
    }
    channel_instance_send_request(instance, AMQP_QUEUE_DECLARE_METHOD,
                                  &(amqp_queue_declare_t){.queue = frame_text(queue->name),
                                                          .passive = queue->kind == QUEUE_EXISTING,
                                                          .durable = queue->kind != QUEUE_EXCLUSIVE,
                                                          .exclusive = queue->kind == QUEUE_EXCLUSIVE,
                                                          .auto_delete = queue->kind == QUEUE_AUTO_DELETE,
                                                          .arguments = {count, arguments}},
                                  handler);
}

void declare_existing_queue(struct channel_instance *instance, const char *name, struct reply_handler handler)
{
    declare_queue(instance, &(struct queue){.name = name, .kind = QUEUE_EXISTING}, handler);
}

void declare_exchange(struct channel_instance *instance, const char *name, const char *type, const char *alternate,
                      struct reply_handler handler)
{
    amqp_table_entry_t argument = frame_make_text_entry(SPAN("alternate-exchange"), span_of(alternate));
    channel_instance_send_request(instance, AMQP_EXCHANGE_DECLARE_METHOD,
                                  &(amqp_exchange_declare_t){.exchange = frame_text(name),
                                                             .type = frame_text(type),
                                                             .durable = true,
                                                             .arguments = {alternate != nullptr, &argument}},
                                  handler);
}

void declare_exchange_binding(struct channel_instance *instance, const char *to, const char *from, const char *key,
                              const char *header, struct reply_handler handler)
{
    amqp_table_entry_t with_any_value = {frame_text(header), {.kind = AMQP_FIELD_KIND_VOID}};
    channel_instance_send_request(instance, AMQP_EXCHANGE_BIND_METHOD,
                                  &(amqp_exchange_bind_t){.destination = frame_text(to),
                                                          .source = frame_text(from),
                                                          .routing_key = frame_text(key),
                                                          .arguments = {header != nullptr, &with_any_value}},
                                  handler);
}
