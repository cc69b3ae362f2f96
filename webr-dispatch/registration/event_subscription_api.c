/* event_subscription_api.c: Event Grid's subscriptions. Each has a dedicated subscriber. */
#include "common/lib/base/memory.h"
#include "webr-dispatch/registration/grid_resource.h"
#include "webr-dispatch/registration/registration_api.h"
#include "webr-dispatch/registration/secrets.h"

#define COLLECTION "/topics/{topic}/eventSubscriptions"
#define DESTINATION "properties.destination.properties."

static const struct api_field subscription_fields[] = {
    {DESTINATION "endpointUrl", "url", FORM_PLAIN, nullptr},
    {DESTINATION "maxEventsPerBatch", "batch.max_events", FORM_PLAIN, nullptr},
    {DESTINATION "preferredBatchSizeInKilobytes", "batch.preferred_size", FORM_KILOBYTES, nullptr},
    {"properties.filter", "eventgrid_filter", FORM_PLAIN, nullptr},
    {"properties.eventDeliverySchema", "delivery_schema", FORM_PLAIN, nullptr},
    {"properties.retryPolicy.maxDeliveryAttempts", "retry.max_attempts", FORM_PLAIN, nullptr},
    {"properties.retryPolicy.eventTimeToLiveInMinutes", "retry.ttl", FORM_MINUTES, nullptr},
    {"properties.validate", "validate", FORM_PLAIN, nullptr},
    {},
};

static bool is_on_topic(const struct registration_item *subscription, const struct registration_item *topic)
{
    return grid_resource_has_only_topic(json_dom_get(subscription->redacted, "event"), topic);
}

static const struct registration_item *find_subscription(struct change_set *changes,
                                                         const struct registration_item *topic, const char *name)
{
    struct registration_items subscriptions = item_get_all(changes, REGISTRATION_SUBSCRIPTION);
    for (const struct registration_item *item = subscriptions.items; item < subscriptions.items + subscriptions.count;
         item++)
        if (is_on_topic(item, topic) &&
            span_equals_any_case(span_of(json_dom_get_text(item->redacted, "name")), span_of(name)))
            return item;
    return nullptr;
}

static const char *format_subscriber_name(struct change_set *changes, const struct registration_item *topic,
                                          const char *subscription)
{
    return change_set_format(changes, "%s.%s", topic->name, subscription);
}

static json_object *describe_subscription(struct change_set *changes, const struct registration_item *topic,
                                          const struct registration_item *subscription)
{
    const char *path = change_set_format(changes, "/topics/%s", topic->name);
    const char *id =
        change_set_format(changes, "%s/eventSubscriptions/%s", path, json_dom_get_text(subscription->redacted, "name"));
    json_object *out = grid_resource_render_base(changes, subscription, id, "eventSubscriptions");
    json_dom_set_text(out, "properties.topic", path);
    json_dom_set_text(out, "properties.destination.endpointType", "WebHook");
    api_field_render_all(changes, subscription_fields, subscription, out);
    return out;
}

static bool plan_subscription_listing(struct admin_call *call, struct change_set *changes)
{
    const struct registration_item *topic = grid_resource_require_topic(changes, call->parameters[0]);
    struct registration_items subscriptions = item_get_all(changes, REGISTRATION_SUBSCRIPTION);
    changes->reply = json_dom_parse(SPAN("{\"value\":[]}"));
    for (size_t i = 0; topic && i < subscriptions.count; i++)
        if (is_on_topic(&subscriptions.items[i], topic))
            json_object_array_add(json_dom_get(changes->reply, "value"),
                                  describe_subscription(changes, topic, &subscriptions.items[i]));
    return topic != nullptr;
}

/* Also sets the reply to the subscription, or fails with 404. */
static const struct registration_item *require_subscription(const struct admin_call *call, struct change_set *changes)
{
    const struct registration_item *topic = grid_resource_require_topic(changes, call->parameters[0]);
    const struct registration_item *subscription =
        topic ? find_subscription(changes, topic, call->parameters[1]) : nullptr;
    if (subscription)
        changes->reply = describe_subscription(changes, topic, subscription);
    else if (topic)
        change_set_fail(changes, 404, "the topic \"%s\" has no subscription \"%s\"", topic->name, call->parameters[1]);
    return subscription;
}

static bool plan_subscription_read(struct admin_call *call, struct change_set *changes)
{
    return require_subscription(call, changes) != nullptr;
}

static bool read_attribute_mappings(struct change_set *changes, json_object *mappings, json_object *keys)
{
    json_object *headers = json_object_new_object();
    json_dom_set(keys, "headers", headers);
    for (size_t i = 0; i < json_dom_count(mappings); i++) {
        const char *name = json_dom_get_text(json_dom_get_item(mappings, i), "name");
        const char *value = json_dom_get_text(json_dom_get_item(mappings, i), "properties.value");
        if (!name || !value)
            return change_set_fail(changes, 400,
                                   "deliveryAttributeMappings: each needs a name and a static value; a script "
                                   "can set headers from the event");
        json_object_object_add(headers, name, json_object_new_string(value));
    }
    return true;
}

static bool read_destination(struct change_set *changes, json_object *body, json_object *keys)
{
    struct span type = span_of(json_dom_get_text(body, "properties.destination.endpointType"));
    if (type.data && !span_equals_any_case(type, SPAN("WebHook")))
        return change_set_fail(changes, 400,
                               "endpointType: only WebHook is served; for a queue, give it the endpointUrl "
                               "queue://NAME or pull://");
    if (!json_dom_get(keys, "url"))
        return change_set_fail(changes, 400, "the body needs " DESTINATION "endpointUrl");
    if (json_dom_get(body, "properties.expirationTimeUtc"))
        return change_set_fail(changes, 400,
                               "expirationTimeUtc: subscriptions do not expire; delete it when it is done");
    json_object *mappings = json_dom_get(body, DESTINATION "deliveryAttributeMappings");
    return !mappings || read_attribute_mappings(changes, mappings, keys);
}

/* A pull:// subscriber gets a generated key, which the reply includes. */
static bool create_subscriber(struct change_set *changes, json_object *subscription)
{
    json_object *keys = change_set_own(changes, json_object_new_object());
    json_dom_set_text(keys, "name", json_dom_get_text(subscription, "subscriber"));
    if (span_starts_with_any_case(span_of(json_dom_get_text(subscription, "url")), SPAN("pull://"))) {
        json_dom_set(keys, "key", secrets_generate(""));
        json_dom_set_text(changes->reply, "key", json_dom_get_text(keys, "key"));
    }
    return edit_create_item(changes, REGISTRATION_SUBSCRIBER, keys) != nullptr;
}

static bool plan_subscription_put(struct admin_call *call, struct change_set *changes)
{
    const struct registration_item *topic = grid_resource_require_topic(changes, call->parameters[0]);
    const struct registration_item *previous = topic ? find_subscription(changes, topic, call->parameters[1]) : nullptr;
    json_object *keys = topic ? grid_resource_read_keys(changes, subscription_fields, previous, call->body) : nullptr;
    if (!keys || !read_destination(changes, call->body, keys))
        return false;
    if (!previous) {
        json_dom_set_text(keys, "name", call->parameters[1]);
        json_dom_set_text(keys, "subscriber", format_subscriber_name(changes, topic, call->parameters[1]));
        json_dom_set_text(keys, "event", topic->name);
    }
    const struct registration_item *subscription =
        grid_resource_put(changes, REGISTRATION_SUBSCRIPTION, previous, keys);
    if (!subscription)
        return false;
    changes->reply = describe_subscription(changes, topic, subscription);
    return previous || create_subscriber(changes, keys);
}

static bool plan_subscription_deletion(struct admin_call *call, struct change_set *changes)
{
    const struct registration_item *subscription = require_subscription(call, changes);
    if (!subscription || !edit_delete_item(changes, subscription))
        return false;
    const struct registration_item *topic = grid_resource_require_topic(changes, call->parameters[0]);
    const char *name = format_subscriber_name(changes, topic, json_dom_get_text(subscription->redacted, "name"));
    const struct subscriber *subscriber = model_find_subscriber(changes->snapshot->model, span_of(name));
    bool is_dedicated = subscriber && !subscriber->identity.is_from_file &&
                        subscriber->subscription_count == (subscription->rejection ? 0 : 1) &&
                        span_equals(span_of(json_dom_get_text(subscription->redacted, "subscriber")), span_of(name));
    return !is_dedicated || edit_delete_item(changes, item_find_by_name(changes, REGISTRATION_SUBSCRIBER, name));
}

void event_subscription_api_add_routes(struct admin_listener *listener, struct registry_writer *writer)
{
    json_object *schema = api_field_create_schema(subscription_fields);
    const struct registration_route routes[] = {
        {"GET", COLLECTION, plan_subscription_listing, "List a topic's subscriptions", nullptr},
        {"GET", COLLECTION "/{name}", plan_subscription_read, "Read a subscription", nullptr},
        {"PUT", COLLECTION "/{name}", plan_subscription_put, "Create or change a subscription",
         json_dom_format(schema).data},
        {"DELETE", COLLECTION "/{name}", plan_subscription_deletion, "Delete a subscription", nullptr},
    };
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        registry_writer_add_route(writer, listener, &routes[i], DIALECT_NATIVE, nullptr);
    json_object_put(schema);
}
