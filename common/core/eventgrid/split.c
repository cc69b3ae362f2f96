#include "common/core/eventgrid/split.h"

#include "common/lib/base/headers.h"
#include "common/lib/http/url.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"
#include "common/lib/json/writer.h"

static struct span move_to_arena(struct grid_split *split, struct buffer *bytes)
{
    struct span kept = arena_copy_span(&split->arena, buffer_span(bytes));
    buffer_free(bytes);
    return kept;
}

static bool is_binary(struct span headers)
{
    struct span content_type = headers_get(headers, SPAN("Content-Type"));
    return headers_get(headers, SPAN("ce-specversion")).data &&
           !span_starts_with_any_case(content_type, SPAN("application/cloudevents"));
}

static bool add_attributes(struct buffer *out, struct span headers, struct error *error)
{
    AUTO_BUFFER text = {};
    bool is_valid = true;
    json_write_raw(out, nullptr, "{");
    for (struct header header; is_valid && headers_next(&headers, &header);) {
        struct span name = span_after(header.name, SPAN("ce-").size);
        if (!span_starts_with_any_case(header.name, SPAN("ce-")) || span_equals_any_case(name, SPAN("datacontenttype")))
            continue;
        if (span_equals_any_case(name, SPAN("data")) || span_equals_any_case(name, SPAN("data_base64")))
            is_valid = error_set(error, "a binary CloudEvent's data goes in the body, not in a header");
        buffer_clear(&text);
        buffer_add_lower_case(&text, name);
        json_write_name(out, buffer_span(&text));
        buffer_clear(&text);
        url_decode(&text, header.value);
        json_add_string(out, buffer_span(&text));
    }
    return is_valid;
}

/* Clients label a bare string as JSON by default, so only data that starts like an object or array must be valid. */
static bool check_data(struct grid_data data, struct error *error)
{
    enum json_kind kind = json_get_kind(span_trim(data.bytes));
    if (!json_is_content_type(data.content_type) || (kind != JSON_OBJECT && kind != JSON_ARRAY))
        return true;
    return json_validate(data.bytes, error).data != nullptr;
}

static struct span convert_to_structured(struct grid_split *split, struct span headers, struct span body,
                                         struct error *error)
{
    struct grid_data data = {headers_get(headers, SPAN("Content-Type")), body};
    struct buffer event = {};
    if (!check_data(data, error) || !add_attributes(&event, headers, error)) {
        buffer_free(&event);
        return SPAN_ABSENT;
    }
    grid_add_cloud_data(&event, data);
    buffer_add_byte(&event, '}');
    return move_to_arena(split, &event);
}

static struct span make_deduplication_key(struct grid_split *split, enum schema schema,
                                          const struct grid_members *members)
{
    if (schema == SCHEMA_CUSTOM)
        return SPAN_ABSENT;
    struct buffer key = {}, scratch = {};
    if (schema == SCHEMA_CLOUD_EVENTS)
        json_add_string(&key,
                        json_get_text(members->topic, &scratch)); /* its closing quote marks where the id starts */
    buffer_add(&key, json_get_text(members->id, &scratch));
    buffer_free(&scratch);
    return move_to_arena(split, &key);
}

static bool add_element(struct grid_split *split, enum schema schema, struct span element, struct error *error)
{
    static const char *const names[] = {[SCHEMA_EVENT_GRID] = "EventGridSchema",
                                        [SCHEMA_CLOUD_EVENTS] = "CloudEventSchemaV1_0",
                                        [SCHEMA_CUSTOM] = "CustomEventSchema"};
    struct grid_members members;
    if (!grid_parse_element(schema, element, &members, error))
        return error_prefix(error, "no event was accepted, since event %zu does not fit this topic's %s",
                            split->count + 1, names[schema]);
    split->elements[split->count++] = (struct grid_element){element, make_deduplication_key(split, schema, &members)};
    return true;
}

static enum grid_split_status add_array(struct grid_split *split, enum schema schema, struct span array,
                                        struct error *error)
{
    size_t count = 0;
    struct span element;
    for (struct json_cursor cursor = json_iterate_items(array);
         count <= GRID_MAX_EVENTS && json_next(&cursor, nullptr, &element);)
        count++;
    if (count > GRID_MAX_EVENTS) {
        error_set(error, "the array has more than %d events; send it in parts", GRID_MAX_EVENTS);
        return GRID_TOO_MANY;
    }
    split->elements = arena_new(&split->arena, count * sizeof *split->elements);
    for (struct json_cursor cursor = json_iterate_items(array); json_next(&cursor, nullptr, &element);)
        if (!add_element(split, schema, element, error))
            return GRID_MALFORMED;
    return GRID_ACCEPTED;
}

enum grid_split_status grid_split_request(struct grid_split *split, enum schema schema, struct span headers,
                                          struct span body, struct error *error)
{
    split->content_type = schema == SCHEMA_CLOUD_EVENTS ? SPAN(GRID_CLOUD_EVENT_TYPE) : SPAN("application/json");
    if (schema == SCHEMA_CLOUD_EVENTS && is_binary(headers)) {
        body = convert_to_structured(split, headers, body, error);
        if (!body.data)
            return GRID_MALFORMED;
    }
    struct span json = json_validate(body, error);
    if (!json.data)
        return GRID_MALFORMED;
    if (json_get_kind(json) == JSON_ARRAY)
        return add_array(split, schema, json, error);
    split->elements = arena_new(&split->arena, sizeof *split->elements);
    return add_element(split, schema, json, error) ? GRID_ACCEPTED : GRID_MALFORMED;
}

void grid_split_free(struct grid_split *split)
{
    arena_free(&split->arena);
    *split = (struct grid_split){};
}
