/* topic_api.c: Event Grid's topics. Each is an event, with a publisher that holds its two keys. */
#include "common/lib/base/memory.h"
#include "common/lib/http/url.h"
#include "webr-dispatch/registration/grid_resource.h"
#include "webr-dispatch/registration/registration_api.h"
#include "webr-dispatch/registration/secrets.h"

static const char *const key_names[] = {"key1", "key2"};

static const struct api_field topic_fields[] = {
    {"properties.inputSchema", "input_schema", FORM_PLAIN, nullptr},
    {"properties.inputSchemaMapping.properties", "input_mapping", FORM_PLAIN, nullptr},
    {},
};

static const char *format_publisher_name(struct change_set *changes, const struct registration_item *topic)
{
    return change_set_format(changes, "topic-%s", topic->name);
}

static json_object *describe_topic(struct change_set *changes, const struct registration_item *topic)
{
    json_object *out =
        grid_resource_render_base(changes, topic, change_set_format(changes, "/topics/%s", topic->name), "topics");
    AUTO_BUFFER endpoint = {};
    buffer_format(&endpoint, "%s/topics/", changes->snapshot->model->settings.ingest.public_url);
    url_encode(&endpoint, span_of(topic->name));
    buffer_add_text(&endpoint, "/api/events");
    json_dom_set_text(out, "properties.endpoint", buffer_text(&endpoint));
    api_field_render_all(changes, topic_fields, topic, out);
    if (json_dom_get(topic->redacted, "input_mapping"))
        json_dom_set_text(out, "properties.inputSchemaMapping.inputSchemaMappingType", "Json");
    return out;
}

/* Also adds the generated keys to the reply. */
static bool create_publisher(struct change_set *changes, const struct registration_item *topic)
{
    json_object *keys = change_set_own(changes, json_object_new_object()), *secrets = json_object_new_array();
    json_dom_set_text(keys, "name", format_publisher_name(changes, topic));
    json_dom_set_text(keys, "events", topic->name);
    json_dom_set(keys, "key", secrets);
    for (size_t i = 0; i < COUNT_OF(key_names); i++) {
        json_object_array_add(secrets, secrets_generate(""));
        json_dom_set(changes->reply, key_names[i], json_object_get(json_dom_get_item(secrets, i)));
    }
    return edit_create_item(changes, REGISTRATION_PUBLISHER, keys) != nullptr;
}

static bool plan_topic_listing(struct admin_call *, struct change_set *changes)
{
    struct registration_items events = item_get_all(changes, REGISTRATION_EVENT);
    changes->reply = json_dom_parse(SPAN("{\"value\":[]}"));
    for (size_t i = 0; i < events.count; i++)
        if (grid_resource_is_topic(&events.items[i]))
            json_object_array_add(json_dom_get(changes->reply, "value"), describe_topic(changes, &events.items[i]));
    return true;
}

static bool plan_topic_read(struct admin_call *call, struct change_set *changes)
{
    const struct registration_item *topic = grid_resource_require_topic(changes, call->parameters[0]);
    changes->reply = topic ? describe_topic(changes, topic) : nullptr;
    return topic != nullptr;
}

static bool plan_topic_put(struct admin_call *call, struct change_set *changes)
{
    const struct registration_item *previous = item_find_by_name(changes, REGISTRATION_EVENT, call->parameters[0]);
    if (previous && !grid_resource_is_topic(previous))
        return change_set_fail(changes, 409, "the event \"%s\" already exists, and is not a topic", previous->name);
    json_object *keys = grid_resource_read_keys(changes, topic_fields, previous, call->body);
    if (!keys)
        return false;
    json_dom_set_text(keys, "name", previous ? previous->name : call->parameters[0]);
    if (!json_dom_get(keys, "input_schema"))
        json_dom_set_text(keys, "input_schema", "EventGridSchema");
    const struct registration_item *topic = grid_resource_put(changes, REGISTRATION_EVENT, previous, keys);
    if (!topic)
        return false;
    changes->reply = describe_topic(changes, topic);
    return previous || create_publisher(changes, topic);
}

/* Returns NULL if the topic has no dedicated publisher. */
static const struct registration_item *find_topic_publisher(struct change_set *changes,
                                                            const struct registration_item *topic)
{
    const struct registration_item *publisher =
        item_find_by_name(changes, REGISTRATION_PUBLISHER, format_publisher_name(changes, topic));
    json_object *events = publisher && publisher->stored ? json_dom_get(publisher->redacted, "events") : nullptr;
    return grid_resource_has_only_topic(events, topic) ? publisher : nullptr;
}

static bool plan_topic_deletion(struct admin_call *call, struct change_set *changes)
{
    if (!plan_topic_read(call, changes))
        return false;
    const struct registration_item *topic = grid_resource_require_topic(changes, call->parameters[0]),
                                   *publisher = find_topic_publisher(changes, topic);
    return edit_delete_item(changes, topic) && (!publisher || edit_delete_item(changes, publisher));
}

static bool plan_key_regeneration(struct admin_call *call, struct change_set *changes)
{
    const struct registration_item *topic = grid_resource_require_topic(changes, call->parameters[0]);
    if (!topic)
        return false;
    struct span name = span_of(json_dom_get_text(call->body, "keyName"));
    size_t index = span_equals_any_case(name, span_of(key_names[1]));
    if (!span_equals_any_case(name, span_of(key_names[index])))
        return change_set_fail(changes, 400, "keyName: expected key1 or key2");
    changes->reply = json_object_new_object();
    const struct registration_item *publisher = find_topic_publisher(changes, topic);
    if (!publisher)
        return create_publisher(changes, topic);

    json_object *keys = change_set_own(changes, json_object_new_object()), *secrets = json_object_new_array();
    json_object *previous = json_dom_get(publisher->stored, "key");
    json_dom_set(keys, "key", secrets);
    json_dom_set(changes->reply, key_names[index], secrets_generate(""));
    for (size_t i = 0; i < json_dom_count(previous) || i <= index; i++)
        json_object_array_add(secrets, json_object_get(i == index ? json_dom_get(changes->reply, key_names[i])
                                                                  : json_dom_get_item(previous, i)));
    return edit_update_item(changes, publisher, keys) != nullptr;
}

void topic_api_add_routes(struct admin_listener *listener, struct registry_writer *writer)
{
    json_object *schema = api_field_create_schema(topic_fields);
    const struct registration_route routes[] = {
        {"GET", "/topics", plan_topic_listing, "List every topic", nullptr},
        {"GET", "/topics/{topic}", plan_topic_read, "Read a topic", nullptr},
        {"PUT", "/topics/{topic}", plan_topic_put, "Create a topic with its keys, or change it",
         json_dom_format(schema).data},
        {"DELETE", "/topics/{topic}", plan_topic_deletion, "Delete a topic that has no subscriptions", nullptr},
        {"POST", "/topics/{topic}/regenerateKey", plan_key_regeneration, "Replace one of a topic's keys",
         "{\"type\":\"object\",\"properties\":{\"keyName\":{\"enum\":[\"key1\",\"key2\"]}}}"},
    };
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        registry_writer_add_route(writer, listener, &routes[i], DIALECT_NATIVE, nullptr);
    json_object_put(schema);
}
