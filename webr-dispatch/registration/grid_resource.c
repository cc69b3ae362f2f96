#include "webr-dispatch/registration/grid_resource.h"

json_object *grid_resource_read_keys(struct change_set *changes, const struct api_field *fields,
                                     const struct registration_item *item, json_object *body)
{
    json_object *keys =
        change_set_own(changes, item && item->stored ? json_dom_copy(item->stored) : json_object_new_object());
    for (const struct api_field *field = fields; field->external; field++) {
        json_object *value;
        if (!api_field_read(changes, field, json_dom_get(body, field->external), &value))
            return nullptr;
        json_dom_set(keys, field->native, value);
    }
    return keys;
}

const struct registration_item *grid_resource_put(struct change_set *changes, enum registration_kind kind,
                                                  const struct registration_item *item, json_object *keys)
{
    changes->status = item ? 200 : 201;
    return item ? edit_replace_item(changes, item, keys) : edit_create_item(changes, kind, keys);
}

json_object *grid_resource_render_base(struct change_set *changes, const struct registration_item *item, const char *id,
                                       const char *type)
{
    json_object *out = json_object_new_object();
    json_dom_set_text(out, "id", id);
    json_dom_set_text(out, "name", json_dom_get_text(item->redacted, "name"));
    json_dom_set_text(out, "type", change_set_format(changes, "Microsoft.EventGrid/%s", type));
    json_dom_set_text(out, "properties.provisioningState", item->rejection ? "Failed" : "Succeeded");
    json_dom_set_text(out, "properties.leftOut", item->rejection);
    return out;
}

bool grid_resource_is_topic(const struct registration_item *event)
{
    const char *schema = json_dom_get_text(event->redacted, "input_schema");
    return schema && !span_equals_any_case(span_of(schema), SPAN("none"));
}

bool grid_resource_has_only_topic(json_object *events, const struct registration_item *topic)
{
    return json_dom_count(events) == 1 &&
           span_equals_any_case(span_of(json_object_get_string(json_dom_get_item(events, 0))), span_of(topic->name));
}

const struct registration_item *grid_resource_require_topic(struct change_set *changes, const char *name)
{
    const struct registration_item *topic = item_find_by_name(changes, REGISTRATION_EVENT, name);
    if (topic && grid_resource_is_topic(topic))
        return topic;
    change_set_fail(changes, 404, "no topic is named \"%s\"%s", name, topic ? ": that event has no input_schema" : "");
    return nullptr;
}
