#include "common/core/request/request_internal.h"

#include "common/core/eventgrid/envelope.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

#define JSON_TYPE "application/json"

struct item_format {
    const struct event_type *type;
    enum schema schema;
    bool is_enveloped, has_message;
    struct grid_data data; /* the script's message, or the event's own bytes */
};

static struct span get_message_content_type(const struct script_result *result, const struct event *event)
{
    if (result->message_is_json)
        return SPAN(JSON_TYPE);
    enum json_kind kind = json_get_kind(span_trim(result->message));
    if ((kind == JSON_OBJECT || kind == JSON_ARRAY) && json_validate(result->message, nullptr).data)
        return SPAN(JSON_TYPE);
    bool was_text = event->content_type.size > 0 && !json_is_content_type(event->content_type);
    return was_text ? event->content_type : SPAN("text/plain; charset=utf-8");
}

static struct item_format get_item_format(const struct request_builder *builder, const struct request_item *item)
{
    const struct event *event = &item->delivery->event;
    const struct subscription *subscription = builder->subscription;
    enum schema requested = subscription->target == TARGET_PULL ? SCHEMA_CLOUD_EVENTS : subscription->delivery_schema;
    struct item_format format = {.type = event->callback_url.size ? nullptr
                                                                  : model_find_event_type(builder->model, event->name),
                                 .has_message = item->result && item->result->message.data,
                                 .data = {event->content_type, event->body}};
    if (format.has_message)
        format.data = (struct grid_data){get_message_content_type(item->result, event), item->result->message};
    /* A script's message is sent without an envelope, unless the subscription sets delivery_schema. */
    format.schema =
        format.has_message && requested == SCHEMA_NONE ? SCHEMA_NONE : grid_get_delivery_schema(format.type, requested);
    format.is_enveloped = format.schema == SCHEMA_EVENT_GRID || format.schema == SCHEMA_CLOUD_EVENTS;
    return format;
}

static bool is_array(const struct request_builder *builder, const struct item_format *first)
{
    const struct subscription *subscription = builder->subscription;
    if (builder->count > 1)
        return true;
    if (subscription->target == TARGET_PULL || subscription->array == ARRAY_NEVER)
        return false;
    return subscription->array == ARRAY_ALWAYS ||
           (subscription->target == TARGET_HTTP &&
            (subscription->batch_max_events > 1 || first->schema == SCHEMA_EVENT_GRID));
}

static void add_item(struct buffer *body, const struct request_item *item, const struct item_format *format)
{
    struct grid_conversion conversion = {format->type, &item->delivery->event, format->schema,
                                         format->has_message ? &format->data : nullptr};
    if (format->is_enveloped)
        grid_convert(&conversion, body);
    else
        grid_add_value(body, format->data);
}

static void write_body(struct request_builder *builder, const struct item_format *first, bool as_array)
{
    struct buffer *body = &builder->request->body;
    if (as_array)
        buffer_add_byte(body, '[');
    add_item(body, &builder->items[0], first);
    size_t first_end = body->size;
    bool are_cloud_events = first->schema == SCHEMA_CLOUD_EVENTS;
    for (size_t i = 1; i < builder->count; i++) {
        struct item_format format = get_item_format(builder, &builder->items[i]);
        are_cloud_events &= format.schema == SCHEMA_CLOUD_EVENTS;
        buffer_add_byte(body, ',');
        add_item(body, &builder->items[i], &format);
    }
    if (as_array)
        buffer_add_byte(body, ']');
    builder->request->outgoing.body = buffer_span(body);
    builder->content_type = span_of(!are_cloud_events ? JSON_TYPE
                                    : as_array        ? GRID_CLOUD_BATCH_TYPE
                                                      : GRID_CLOUD_EVENT_TYPE);
    if (first->schema == SCHEMA_EVENT_GRID)
        builder->grid_envelope = span_after(span_head(buffer_span(body), first_end), as_array ? 1 : 0);
}

void request_set_body(struct request_builder *builder)
{
    struct http_outgoing *outgoing = &builder->request->outgoing;
    struct item_format first = get_item_format(builder, &builder->items[0]);
    bool as_array = is_array(builder, &first);
    builder->is_from_topic =
        first.schema == SCHEMA_EVENT_GRID || (first.type && first.type->input_schema != SCHEMA_NONE);
    buffer_clear(&builder->request->body);
    if (strcmp(outgoing->method, "GET") == 0 || strcmp(outgoing->method, "HEAD") == 0) {
        outgoing->body = SPAN("");
    } else if (first.is_enveloped || as_array) {
        write_body(builder, &first, as_array);
    } else {
        outgoing->body = first.data.bytes;
        builder->content_type = first.data.content_type;
    }
}
