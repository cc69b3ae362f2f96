#include "webr-dispatch/registration/api_field.h"

#include <ctype.h>

#include "common/lib/base/clock.h"
#include "common/lib/json/validate.h"

static bool read_status(struct change_set *changes, const struct api_field *field, struct span text,
                        json_object **native)
{
    bool is_active = span_equals_any_case(text, SPAN("ACTIVE"));
    if (!is_active && !span_equals_any_case(text, SPAN("INACTIVE")))
        return change_set_fail(changes, 400, "%s: expected ACTIVE or INACTIVE", field->external);
    *native = json_object_new_boolean(is_active);
    return true;
}

static bool read_json_text(struct change_set *changes, const struct api_field *field, struct span text,
                           json_object **native)
{
    struct error cause;
    struct span json = json_validate(text, &cause);
    if (!json.data)
        return change_set_fail(changes, 400, "%s: expected a JSON object inside the string: %s", field->external,
                               cause.text);
    if (json_dom_has_nul(json))
        return change_set_fail(changes, 400, "%s: contains \\u0000", field->external);
    *native = json_dom_parse(json);
    return true;
}

static bool read_subscriber(struct change_set *changes, const struct api_field *field, struct span id,
                            json_object **native)
{
    const struct registration_item *subscriber =
        item_require(changes, REGISTRATION_SUBSCRIBER, change_set_format(changes, "%.*s", SPAN_PRINT(id)));
    if (!subscriber)
        return change_set_fail(changes, 400, "%s: %s; register it first", field->external, changes->error.text);
    *native = json_object_new_string(subscriber->name);
    return true;
}

static bool read_quantity(struct change_set *changes, const struct api_field *field, struct span text,
                          json_object **native)
{
    uint64_t number;
    if (!span_to_unsigned(text, &number))
        return change_set_fail(changes, 400, "%s: expected a whole number", field->external);
    *native = json_object_new_string(
        change_set_format(changes, "%ju%s", (uintmax_t)number, field->form == FORM_MINUTES ? "m" : "KiB"));
    return true;
}

bool api_field_read(struct change_set *changes, const struct api_field *field, json_object *value, json_object **native)
{
    struct span text = span_trim(span_of(json_object_get_string(value)));
    *native = nullptr;
    if (text.size == 0)
        return true;
    switch (field->form) {
    case FORM_STATUS:
        return read_status(changes, field, text, native);
    case FORM_JSON_TEXT:
        return read_json_text(changes, field, text, native);
    case FORM_SUBSCRIBER_ID:
        return read_subscriber(changes, field, text, native);
    case FORM_MINUTES:
    case FORM_KILOBYTES:
        return read_quantity(changes, field, text, native);
    default:
        *native = json_object_get(value);
        return true;
    }
}

static json_object *create_upper_case(struct change_set *changes, const char *text)
{
    char *copy = arena_copy(&changes->arena, span_of(text));
    for (char *character = copy; *character; character++)
        *character = (char)toupper((unsigned char)*character);
    return json_object_new_string(copy);
}

static json_object *render_quantity(const struct change_set *changes, const struct api_field *field,
                                    const struct registration_item *item, json_object *value)
{
    struct span text = span_of(json_object_get_string(value));
    struct span unit = field->form == FORM_MINUTES ? SPAN("m") : SPAN("KiB");
    uint64_t number;
    if (span_ends_with(text, unit) && span_to_unsigned(span_head(text, text.size - unit.size), &number))
        return json_object_new_uint64(number);
    const struct subscription *subscription = model_find_subscription(changes->snapshot->model, span_of(item->name));
    if (!subscription)
        return nullptr;
    return json_object_new_int64(field->form == FORM_MINUTES
                                     ? (subscription->retry.ttl_ms + MINUTE_MS - 1) / MINUTE_MS
                                     : ((int64_t)subscription->batch_preferred_size + 1023) / 1024);
}

static json_object *render_value(struct change_set *changes, const struct api_field *field,
                                 const struct registration_item *item, json_object *value)
{
    const struct registration_item *subscriber;
    switch (field->form) {
    case FORM_UPPER_CASE:
        return create_upper_case(changes, json_object_get_string(value));
    case FORM_JSON_TEXT:
        return json_object_new_string(json_dom_format(value).data);
    case FORM_SUBSCRIBER_ID:
        subscriber = item_find_by_name(changes, REGISTRATION_SUBSCRIBER, json_object_get_string(value));
        return subscriber ? json_object_new_int64(subscriber->id) : nullptr;
    case FORM_MINUTES:
    case FORM_KILOBYTES:
        return render_quantity(changes, field, item, value);
    default:
        return json_object_get(json_dom_count(value) == 1 ? json_dom_get_item(value, 0) : value);
    }
}

static json_object *render_field(struct change_set *changes, const struct api_field *field,
                                 const struct registration_item *item)
{
    if (field->form == FORM_ID)
        return json_object_new_int64(item->id);
    if (field->form == FORM_INBOX_URL)
        return json_object_new_string(change_set_format(changes, "%s/inbox/v4/<<EventName>>/%jd",
                                                        changes->snapshot->model->settings.ingest.public_url,
                                                        (intmax_t)item->id));
    json_object *value = json_dom_get(item->redacted, field->native);
    if (field->form == FORM_STATUS)
        return json_object_new_string(!value || json_object_get_boolean(value) ? "ACTIVE" : "INACTIVE");
    if (value)
        return render_value(changes, field, item, value);
    return field->default_value ? json_object_new_string(field->default_value) : nullptr;
}

void api_field_render_all(struct change_set *changes, const struct api_field *fields,
                          const struct registration_item *item, json_object *out)
{
    for (const struct api_field *field = fields; field->external; field++)
        json_dom_set(out, field->external, render_field(changes, field, item));
}

json_object *api_field_create_schema(const struct api_field *fields)
{
    json_object *schema = json_object_new_object();
    json_dom_set_text(schema, "type", "object");
    for (const struct api_field *field = fields; field->external; field++) {
        AUTO_BUFFER path = {};
        for (struct span remaining = span_of(field->external); remaining.data;) {
            struct span name = span_split(&remaining, '.');
            buffer_format(&path, "properties.%.*s.", SPAN_PRINT(name));
        }
        buffer_add_text(&path, field->native ? "x-native-key" : "readOnly");
        json_dom_set(schema, buffer_text(&path),
                     field->native ? json_object_new_string(field->native) : json_object_new_boolean(true));
    }
    return schema;
}
