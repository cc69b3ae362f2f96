/* addresses_api.c: the ingest listener's URLs, for publishing and for pulling. */
#include "common/lib/base/memory.h"
#include "common/lib/http/url.h"
#include "webr-dispatch/api/operations_api.h"

static void add_segment(struct buffer *url, const char *prefix, const char *name)
{
    buffer_add_text(url, prefix);
    url_encode(url, span_of(name));
}

/* `publisher` is NULL for a topic that none may send to yet. Publishers that sign use the inbox even for a topic. */
static void add_publish_address(struct buffer *out, const struct model *model, const struct event_type *event,
                                const struct publisher *publisher)
{
    bool is_topic = event->input_schema != SCHEMA_NONE && (!publisher || publisher->auth == AUTH_KEY);
    AUTO_BUFFER url = {};
    buffer_add_text(&url, model->settings.ingest.public_url);
    add_segment(&url, is_topic ? "/topics/" : "/inbox/v4/", event->identity.name);
    if (is_topic)
        buffer_add_text(&url, "/api/events");
    else
        add_segment(&url, "/", publisher->identity.name);
    json_write_raw(out, nullptr, "{");
    json_write_text(out, "kind", is_topic ? SPAN("topic") : SPAN("inbox"));
    json_write_text(out, "url", buffer_span(&url));
    json_write_text(out, "event", span_of(event->identity.name));
    json_write_text_or_null(out, "publisher", publisher ? span_of(publisher->identity.name) : SPAN_ABSENT);
    json_write_close(out, "}");
}

static void add_publisher_addresses(struct buffer *out, const struct model *model, const struct publisher *publisher)
{
    for (size_t i = 0; publisher && i < model->event_type_count; i++)
        if (publisher_may_send(publisher, span_of(model->event_types[i].identity.name)))
            add_publish_address(out, model, &model->event_types[i], publisher);
}

static void add_event_addresses(struct buffer *out, const struct model *model, const struct event_type *event)
{
    if (!event)
        return;
    bool is_topic = event->input_schema != SCHEMA_NONE;
    if (is_topic)
        add_publish_address(out, model, event, nullptr);
    for (const struct publisher *publisher = model->publishers; publisher < model->publishers + model->publisher_count;
         publisher++)
        if (publisher_may_send(publisher, span_of(event->identity.name)) && !(is_topic && publisher->auth == AUTH_KEY))
            add_publish_address(out, model, event, publisher);
}

static void add_pull_addresses(struct buffer *out, const struct model *model, const struct subscription *subscription)
{
    for (size_t i = 0; subscription && subscription->target == TARGET_PULL && i < subscription->events.count; i++) {
        AUTO_BUFFER url = {};
        buffer_add_text(&url, model->settings.ingest.public_url);
        add_segment(&url, "/topics/", subscription->events.items[i]);
        add_segment(&url, "/eventsubscriptions/", subscription->identity.name);
        buffer_add_text(&url, ":receive");
        json_write_raw(out, nullptr, "{");
        json_write_text(out, "kind", SPAN("pull"));
        json_write_text(out, "url", buffer_span(&url));
        json_write_text(out, "event", span_of(subscription->events.items[i]));
        json_write_close(out, "}");
    }
}

static void list_addresses(struct admin_call *call)
{
    const struct model *model = operations_get_model(call->context);
    struct api_args args = {.call = call};
    struct span publisher = api_args_get_text(&args, "publisher"), event = api_args_get_text(&args, "event");
    struct span subscription = api_args_get_text(&args, "subscription");
    if (!!publisher.data + !!event.data + !!subscription.data != 1)
        api_args_reject(&args, "give exactly one of publisher, event and subscription");
    if (!api_args_validate(&args))
        return;
    struct buffer out = {};
    json_write_raw(&out, nullptr, "{\"items\":[");
    if (publisher.data)
        add_publisher_addresses(&out, model, model_find_publisher(model, publisher));
    else if (event.data)
        add_event_addresses(&out, model, model_find_event_type(model, event));
    else
        add_pull_addresses(&out, model, model_find_subscription(model, subscription));
    json_write_close(&out, "]}");
    operations_reply(call, &out);
}

const struct api_route addresses_api_routes[] = {
    {"GET", "/api/v1/addresses", ACCESS_VIEWER, DIALECT_NATIVE, list_addresses,
     .summary = "The URLs at which a publisher or an event is published, or a subscription is pulled",
     .query = "publisher, event, subscription"},
    {},
};
