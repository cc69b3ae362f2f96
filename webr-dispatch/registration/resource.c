#include "webr-dispatch/registration/resource.h"

#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"

static bool set_item_reply(struct change_set *changes, const struct api_resource *resource,
                           const struct registration_item *item)
{
    if (!item)
        return false;
    changes->reply = resource->format->render(changes, resource, item);
    changes->version = item_format_version(changes, item);
    return true;
}

bool resource_check_version(const struct admin_call *call, struct change_set *changes,
                            const struct registration_item *item)
{
    struct span tags = span_trim(headers_get(call->request->headers, SPAN("If-Match")));
    const char *version = item_format_version(changes, item);
    if (!tags.data || !version || span_equals(tags, SPAN("*")))
        return true;
    const char *quoted = change_set_format(changes, "\"%s\"", version);
    while (tags.data) {
        struct span tag = span_trim(span_split(&tags, ','));
        /* A proxy that compresses replies adds W/ to the ETag. */
        if (span_ends_with(tag, span_of(quoted)) || span_equals(tag, span_of(version)))
            return true;
    }
    return change_set_fail(
        changes, 412,
        "the %s \"%s\" has changed since it was read, and is now at version %s; nothing was changed, "
        "so read it again",
        item_get_kind_name(item->kind), item->name, version);
}

static const struct registration_item *require_path_item(const struct admin_call *call, struct change_set *changes)
{
    const struct api_resource *resource = call->route->data;
    const struct registration_item *item = item_require(changes, resource->kind, call->parameters[0]);
    return item && resource_check_version(call, changes, item) ? item : nullptr;
}

static bool plan_listing(struct admin_call *call, struct change_set *changes)
{
    const struct api_resource *resource = call->route->data;
    struct registration_items list = item_get_all(changes, resource->kind);
    changes->reply = json_object_new_array();
    for (size_t i = 0; i < list.count; i++)
        json_object_array_add(changes->reply, resource->format->render(changes, resource, &list.items[i]));
    return true;
}

static bool plan_read(struct admin_call *call, struct change_set *changes)
{
    return set_item_reply(changes, call->route->data, require_path_item(call, changes));
}

static bool plan_creation(struct admin_call *call, struct change_set *changes)
{
    const struct api_resource *resource = call->route->data;
    json_object *keys = resource->format->read(changes, resource, nullptr, call->body);
    if (!keys)
        return false;
    changes->status = 201;
    return set_item_reply(changes, resource, edit_create_item(changes, resource->kind, keys));
}

static bool plan_update(struct admin_call *call, struct change_set *changes)
{
    const struct api_resource *resource = call->route->data;
    const struct registration_item *item = require_path_item(call, changes);
    json_object *keys = item ? resource->format->read(changes, resource, item, call->body) : nullptr;
    bool is_partial = resource->format->is_put_partial || strcmp(call->route->method, "PATCH") == 0;
    return keys &&
           set_item_reply(changes, resource, (is_partial ? edit_update_item : edit_replace_item)(changes, item, keys));
}

static bool plan_deletion(struct admin_call *call, struct change_set *changes)
{
    const struct registration_item *item = require_path_item(call, changes);
    return item && edit_delete_item(changes, item) && set_item_reply(changes, call->route->data, item);
}

bool resource_update(struct admin_call *call, struct change_set *changes, json_object *keys)
{
    const struct registration_item *item = require_path_item(call, changes);
    return item && set_item_reply(changes, call->route->data, edit_update_item(changes, item, keys));
}

void resource_add_routes(const struct api_resource *resource, struct admin_listener *listener,
                         struct registry_writer *writer)
{
    static const struct crud_route {
        const char *method, *suffix;
        change_planner *planner;
        bool has_body;
        const char *summary_prefix, *summary_suffix; /* around the kind's name */
    } routes[] = {
        {"GET", "", plan_listing, false, "List every", ""},
        {"POST", "", plan_creation, true, "Register a new", ""},
        {"GET", "/{id}", plan_read, false, "Read one", ", by its id or name"},
        {"PUT", "/{id}", plan_update, true, "Change one", ""},
        {"PATCH", "/{id}", plan_update, true, "Change some keys of one", ""},
        {"DELETE", "/{id}", plan_deletion, false, "Delete one", ", unless something refers to it"},
    };
    json_object *schema = resource->format->create_schema(resource);
    for (const struct crud_route *route = routes; route < routes + COUNT_OF(routes); route++) {
        AUTO_FREE char *path = memory_format("%s%s", resource->path, route->suffix);
        AUTO_FREE char *summary =
            memory_format("%s %s%s", route->summary_prefix, item_get_kind_name(resource->kind), route->summary_suffix);
        struct registration_route definition = {route->method, path, route->planner, summary,
                                                route->has_body ? json_dom_format(schema).data : nullptr};
        registry_writer_add_route(writer, listener, &definition, resource->format->dialect, resource);
    }
    json_object_put(schema);
}
