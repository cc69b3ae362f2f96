/* native_api.c: registrations, with the same keys as in the configuration file. */
#include "common/lib/base/memory.h"
#include "webr-dispatch/registration/export.h"
#include "webr-dispatch/registration/registration_api.h"
#include "webr-dispatch/registration/resource.h"

static json_object *read_keys(struct change_set *, const struct api_resource *, const struct registration_item *,
                              json_object *body)
{
    return body;
}

static json_object *render_item(struct change_set *changes, const struct api_resource *,
                                const struct registration_item *item)
{
    json_object *out = json_object_new_object();
    json_dom_update(out, item->redacted);
    json_dom_set(out, "id", json_object_new_int64(item->id));
    if (item->kind == REGISTRATION_SUBSCRIPTION)
        json_dom_set_text(out, "label", item->name);
    if (item->kind == REGISTRATION_SUBSCRIBER)
        json_dom_set(out, "paused",
                     json_object_new_boolean(item_find_by_name(changes, REGISTRATION_PAUSE, item->name) != nullptr));
    json_dom_set(out, "read_only", json_object_new_boolean(!item->stored));
    json_dom_set_text(out, "left_out", item->rejection);
    json_dom_set_text(out, "version", item_format_version(changes, item));
    json_dom_set_time(out, "created", item->created_ms);
    json_dom_set_time(out, "updated", item->updated_ms);
    return out;
}

static json_object *create_schema(const struct api_resource *)
{
    return json_dom_parse(
        SPAN("{\"type\":\"object\",\"description\":\"The keys that it has in the configuration file\"}"));
}

static const struct resource_format native_format = {DIALECT_NATIVE, read_keys, render_item, create_schema,
                                                     .is_put_partial = false};

static const struct api_resource resources[] = {
    {"/api/v1/registrations/events", REGISTRATION_EVENT, .format = &native_format},
    {"/api/v1/registrations/publishers", REGISTRATION_PUBLISHER, .format = &native_format},
    {"/api/v1/registrations/subscribers", REGISTRATION_SUBSCRIBER, .format = &native_format},
    {"/api/v1/registrations/subscriptions", REGISTRATION_SUBSCRIPTION, .format = &native_format},
    {"/api/v1/registrations/scripts", REGISTRATION_SCRIPT, .format = &native_format},
    {"/api/v1/registrations/endpoints", REGISTRATION_ENDPOINT, .format = &native_format},
};

static bool plan_pause(struct admin_call *call, struct change_set *changes)
{
    bool is_paused = span_ends_with(span_of(call->route->path), SPAN("/pause"));
    changes->reply = json_object_new_object();
    json_dom_set_text(changes->reply, "subscriber", call->parameters[0]);
    json_dom_set(changes->reply, "paused", json_object_new_boolean(is_paused));
    return edit_set_paused(changes, call->parameters[0], is_paused);
}

static bool plan_export(struct admin_call *, struct change_set *changes)
{
    AUTO_BUFFER yaml = {};
    export_add_yaml(&yaml, changes);
    changes->reply = json_object_new_string(buffer_text(&yaml));
    changes->content_type = "application/yaml; charset=utf-8";
    return true;
}

static const struct registration_route routes[] = {
    {"POST", "/api/v1/subscribers/{name}/pause", plan_pause, .summary = "Keep a subscriber's events, undelivered"},
    {"POST", "/api/v1/subscribers/{name}/resume", plan_pause, .summary = "Deliver to a paused subscriber again"},
    {"GET", "/api/v1/export", plan_export, .summary = "Every registration as YAML, with placeholders for secrets"},
};

void native_api_add_routes(struct admin_listener *listener, struct registry_writer *writer)
{
    for (size_t i = 0; i < COUNT_OF(resources); i++)
        resource_add_routes(&resources[i], listener, writer);
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        registry_writer_add_route(writer, listener, &routes[i], DIALECT_NATIVE, nullptr);
}
