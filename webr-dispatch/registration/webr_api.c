/* webr_api.c: registrations in WEBR's format. A setting with no WEBR name uses its native key. */
#include "common/lib/base/memory.h"
#include "common/lib/base/utf8.h"
#include "webr-dispatch/registration/api_field.h"
#include "webr-dispatch/registration/registration_api.h"
#include "webr-dispatch/registration/resource.h"

static const struct api_field event_fields[] = {
    {"EventId", nullptr, FORM_ID, nullptr},
    {"EventName", "name", FORM_PLAIN, ""},
    {"EventType", "type", FORM_UPPER_CASE, "TOPIC"},
    {"ContentType", "content_type", FORM_PLAIN, "application/json"},
    {"EventDescription", "description", FORM_PLAIN, ""},
    {"EventFormat", "format", FORM_PLAIN, ""},
    {},
};

static const struct api_field publisher_fields[] = {
    {"PublisherId", nullptr, FORM_ID, nullptr},
    {"PublisherName", "name", FORM_PLAIN, ""},
    {"Description", "description", FORM_PLAIN, ""},
    {"WebhookEndpoint", nullptr, FORM_INBOX_URL, nullptr},
    {"Key", "key", FORM_PLAIN, ""},
    {},
};

static const struct api_field subscriber_fields[] = {
    {"SubscriberId", nullptr, FORM_ID, nullptr},    {"SubscriberName", "name", FORM_PLAIN, ""},
    {"Description", "description", FORM_PLAIN, ""}, {"SubscriberStatus", "active", FORM_STATUS, nullptr},
    {"HttpHeaders", "headers", FORM_JSON_TEXT, ""}, {},
};

static const struct api_field subscription_fields[] = {
    {"SubscriptionId", nullptr, FORM_ID, nullptr},
    {"SubscriberId", "subscriber", FORM_SUBSCRIBER_ID, nullptr},
    {"EventName", "event", FORM_PLAIN, ""},
    {"Description", "description", FORM_PLAIN, ""},
    {"HeaderFilterString", "header_filter", FORM_PLAIN, ""},
    {"SubsFilter", "filter", FORM_PLAIN, ""},
    {"CustomScript", "script", FORM_PLAIN, ""},
    {"WebhookEndpoint", "url", FORM_PLAIN, ""},
    {"HttpHeaders", "headers", FORM_JSON_TEXT, ""},
    {"SubscriptionStatus", "active", FORM_STATUS, nullptr},
    {},
};

static const struct api_field script_fields[] = {
    {"OrchID", nullptr, FORM_ID, nullptr},
    {"OrchName", "name", FORM_PLAIN, ""},
    {"OrchScript", "script", FORM_PLAIN, ""},
    {},
};

static const struct api_field endpoint_fields[] = {
    {"EndpointID", nullptr, FORM_ID, nullptr},
    {"EndpointName", "name", FORM_PLAIN, ""},
    {"EndpointURL", "url", FORM_PLAIN, ""},
    {"Username", "user", FORM_PLAIN, ""},
    {"Password", "password", FORM_PLAIN, ""},
    {"HttpHeaders", "headers", FORM_JSON_TEXT, ""},
    {},
};

/* Output members of every item, which a client may therefore send back. */
static const struct api_field common_fields[] = {
    {.external = "CreatedDate"}, {.external = "UpdatedDate"}, {.external = "ReadOnly"}, {.external = "LeftOut"}, {}};

static const struct api_field *find_field(const struct api_field *fields, const char *name)
{
    for (const struct api_field *field = fields; field->external; field++)
        if (span_equals_any_case(span_of(field->external), span_of(name)))
            return field;
    return nullptr;
}

/* WEBR's clients send every member of their types, with "" for those that they do not intend to set. */
static bool can_be_cleared(const struct api_field *field)
{
    static const char *const never_empty[] = {"name", "type", "content_type", "active", "subscriber", "event", "url"};
    for (size_t i = 0; i < COUNT_OF(never_empty); i++)
        if (strcmp(field->native, never_empty[i]) == 0)
            return false;
    return true;
}

static bool read_fields(struct change_set *changes, const struct api_field *fields, json_object *body,
                        json_object *keys)
{
    json_object_object_foreach (body, name, value) {
        const struct api_field *field = find_field(fields, name);
        json_object *native = nullptr;
        if (field && field->native && !api_field_read(changes, field, value, &native))
            return false;
        if (field && field->native && (native || can_be_cleared(field)))
            json_object_object_add(keys, field->native, native);
    }
    return true;
}

static void read_native_keys(const struct api_field *fields, json_object *body, json_object *keys)
{
    AUTO_BUFFER key = {};
    json_object_object_foreach (body, name, value) {
        buffer_clear(&key);
        buffer_add_lower_case(&key, span_of(name));
        if (!find_field(fields, name) && !find_field(common_fields, name))
            json_object_object_add(keys, buffer_text(&key), json_object_get(value));
    }
}

static const char *get_webr_name(const struct registration_item *subscriber)
{
    const char *display_name = json_dom_get_text(subscriber->redacted, "display_name");
    return display_name ? display_name : subscriber->name;
}

/* A subscriber's queue keeps its original name, so a new SubscriberName sets only display_name. */
static bool read_subscriber_name(struct change_set *changes, const struct registration_item *item, json_object *keys)
{
    const char *name = json_dom_get_text(keys, "name");
    struct registration_items subscribers = item_get_all(changes, REGISTRATION_SUBSCRIBER);
    for (size_t i = 0; name && i < subscribers.count; i++)
        if (&subscribers.items[i] != item && strcmp(get_webr_name(&subscribers.items[i]), name) == 0)
            return change_set_fail(changes, 409, "duplicate name: the subscriber \"%s\" already exists", name);
    if (name && item && !item->rejection) {
        json_object_object_add(keys, "display_name", strcmp(name, item->name) ? json_object_new_string(name) : nullptr);
        json_dom_set(keys, "name", nullptr);
    }
    return true;
}

static json_object *read_keys(struct change_set *changes, const struct api_resource *resource,
                              const struct registration_item *item, json_object *body)
{
    json_object *keys = change_set_own(changes, json_object_new_object());
    if (!read_fields(changes, resource->fields, body, keys) ||
        (resource->kind == REGISTRATION_SUBSCRIBER && !read_subscriber_name(changes, item, keys)))
        return nullptr;
    read_native_keys(resource->fields, body, keys);
    return keys;
}

static json_object *render_item(struct change_set *changes, const struct api_resource *resource,
                                const struct registration_item *item)
{
    json_object *out = json_object_new_object(), *native_keys = change_set_own(changes, json_dom_copy(item->redacted));
    api_field_render_all(changes, resource->fields, item, out);
    if (item->kind == REGISTRATION_SUBSCRIBER)
        json_dom_set_text(out, "SubscriberName", get_webr_name(item));
    json_dom_set_time(out, "CreatedDate", item->created_ms);
    json_dom_set_time(out, "UpdatedDate", item->updated_ms);
    json_dom_set(out, "ReadOnly", json_object_new_boolean(!item->stored));
    json_dom_set_text(out, "LeftOut", item->rejection);
    json_dom_set(native_keys, "display_name", nullptr);
    for (const struct api_field *field = resource->fields; field->external; field++)
        json_dom_set(native_keys, field->native ? field->native : "id", nullptr);
    json_dom_update(out, native_keys);
    return out;
}

static json_object *create_schema(const struct api_resource *resource)
{
    return api_field_create_schema(resource->fields);
}

static const struct resource_format webr_format = {DIALECT_WEBR, read_keys, render_item, create_schema,
                                                   .is_put_partial = true};

static const struct api_resource resources[] = {
    [REGISTRATION_EVENT] = {"/events/v4", REGISTRATION_EVENT, &webr_format, event_fields},
    [REGISTRATION_PUBLISHER] = {"/publishers/v4", REGISTRATION_PUBLISHER, &webr_format, publisher_fields},
    [REGISTRATION_SUBSCRIBER] = {"/subscribers/v4", REGISTRATION_SUBSCRIBER, &webr_format, subscriber_fields},
    [REGISTRATION_SUBSCRIPTION] = {"/subscriptions/v4", REGISTRATION_SUBSCRIPTION, &webr_format, subscription_fields},
    [REGISTRATION_SCRIPT] = {"/orchscripts/v4", REGISTRATION_SCRIPT, &webr_format, script_fields},
    [REGISTRATION_ENDPOINT] = {"/endpoints/v4", REGISTRATION_ENDPOINT, &webr_format, endpoint_fields},
};

static bool plan_activation(struct admin_call *call, struct change_set *changes)
{
    json_object *keys = change_set_own(changes, json_object_new_object());
    json_dom_set(keys, "active",
                 json_object_new_boolean(span_ends_with(span_of(call->route->path), SPAN("/activate"))));
    return resource_update(call, changes, keys);
}

static bool plan_script(struct admin_call *call, struct change_set *changes)
{
    struct span text = utf8_skip_bom(call->request->body);
    for (size_t offset = 0, size; offset < text.size; offset += size) {
        size = utf8_read(span_after(text, offset), nullptr);
        if (size == 0 || text.data[offset] == '\0')
            return change_set_fail(changes, 400, "byte %zu of the script is not UTF-8 text; save the script as UTF-8",
                                   offset + 1);
    }
    json_object *keys = change_set_own(changes, json_object_new_object());
    json_object_object_add(keys, "script", text.size ? json_object_new_string_len(text.data, (int)text.size) : nullptr);
    return resource_update(call, changes, keys);
}

static const struct webr_action {
    enum registration_kind kind;
    struct registration_route route;
} actions[] = {
    {REGISTRATION_SUBSCRIBER,
     {"PUT", "/subscribers/v4/{id}/activate", plan_activation, "Keep its events again", nullptr}},
    {REGISTRATION_SUBSCRIBER,
     {"PUT", "/subscribers/v4/{id}/inactivate", plan_activation, "Keep no events for it", nullptr}},
    {REGISTRATION_SUBSCRIPTION,
     {"PUT", "/subscriptions/v4/{id}/activate", plan_activation, "Match events again", nullptr}},
    {REGISTRATION_SUBSCRIPTION,
     {"PUT", "/subscriptions/v4/{id}/inactivate", plan_activation, "Match no events", nullptr}},
    {REGISTRATION_SUBSCRIPTION,
     {"PUT", "/subscriptions/v4/{id}/script", plan_script, "Set its script", TEXT_BODY_SCHEMA}},
    {REGISTRATION_SCRIPT, {"PUT", "/orchscripts/v4/{id}/script", plan_script, "Set its text", TEXT_BODY_SCHEMA}},
};

void webr_api_add_routes(struct admin_listener *listener, struct registry_writer *writer)
{
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        resource_add_routes(&resources[i], listener, writer);
    for (size_t i = 0; i < COUNT_OF(actions); i++)
        registry_writer_add_route(writer, listener, &actions[i].route, DIALECT_WEBR, &resources[actions[i].kind]);
}
