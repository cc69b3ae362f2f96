#include "common/core/eventgrid/envelope.h"

#include "common/core/eventgrid/timestamp.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/url.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"
#include "common/lib/json/writer.h"

static enum schema get_input_schema(const struct event_type *type)
{
    return type ? type->input_schema : SCHEMA_NONE;
}

enum schema grid_get_delivery_schema(const struct event_type *type, enum schema requested)
{
    if (get_input_schema(type) == SCHEMA_CLOUD_EVENTS)
        return SCHEMA_CLOUD_EVENTS;
    return requested == SCHEMA_NONE && get_input_schema(type) != SCHEMA_NONE ? SCHEMA_EVENT_GRID : requested;
}

static void add_topic(struct buffer *out, const char *member, struct span name)
{
    json_write_raw(out, member, "\"/topics/");
    url_encode(out, name);
    buffer_add_byte(out, '"');
}

static void add_guid(struct buffer *out, const char *member, struct span occurrence_id)
{
    static const size_t groups[] = {4, 2, 2, 2, 6};
    struct sha256 digest = crypto_sha256(occurrence_id);
    digest.bytes[6] = (digest.bytes[6] & 0x0f) | 0x40; /* version and variant bits of a random GUID */
    digest.bytes[8] = (digest.bytes[8] & 0x3f) | 0x80;
    struct span rest = sha256_span(&digest);
    json_write_name(out, span_of(member));
    for (size_t i = 0; i < COUNT_OF(groups); rest = span_after(rest, groups[i++])) {
        buffer_add_byte(out, i == 0 ? '"' : '-');
        crypto_add_hex(out, span_head(rest, groups[i]));
    }
    buffer_add_byte(out, '"');
}

static void add_time(struct buffer *out, const char *member, int64_t wall_ms)
{
    json_write_raw(out, member, "\"");
    clock_format(out, wall_ms);
    out->size--; /* Event Grid writes seven decimals before the Z */
    buffer_add_text(out, "0000Z\"");
}

/* An event and the envelope members found in it; the others are generated. */
struct envelope_input {
    const struct event_type *type;
    const struct event *event;
    struct span element;                    /* the body, if it is of its topic's envelope schema */
    struct span fields[MAPPED_FIELD_COUNT]; /* JSON values, or absent */
    struct grid_members members;
    struct grid_data data;
};

static bool is_usable(struct span value)
{
    enum json_kind kind = json_get_kind(value);
    return kind == JSON_NUMBER || kind == JSON_BOOLEAN || (kind == JSON_STRING && value.size > 2);
}

static void map_fields(struct envelope_input *input, struct span json)
{
    for (size_t i = 0; i < MAPPED_FIELD_COUNT; i++) {
        struct span path = span_of(input->type->input_mapping[i].source_field);
        if (path.size == 0)
            continue;
        input->fields[i] = json_get_path(json, path);
        if (!input->fields[i].data)
            input->fields[i] = json_get_member(json, path); /* a name with a dot in it */
    }
    struct span *time = &input->fields[MAPPED_EVENT_TIME];
    int64_t wall_ms;
    if (json_get_kind(*time) != JSON_STRING ||
        !timestamp_parse((struct span){time->data + 1, time->size - 2}, &wall_ms))
        *time = SPAN_ABSENT;
}

static struct envelope_input parse_input(const struct grid_conversion *conversion)
{
    const struct event *event = conversion->event;
    struct envelope_input input = {
        .type = conversion->type, .event = event, .data = {event->content_type, event->body}};
    enum schema input_schema = get_input_schema(input.type);
    struct span json = input_schema == SCHEMA_NONE ? SPAN_ABSENT : json_validate(event->body, nullptr);
    if (json.data)
        input.data = (struct grid_data){SPAN("application/json"), json};
    if (input_schema == SCHEMA_CUSTOM) {
        map_fields(&input, json);
    } else if (json.data && grid_parse_element(input_schema, json, &input.members, nullptr)) {
        input.element = json;
        input.fields[MAPPED_ID] = input.members.id;
        input.fields[MAPPED_TOPIC] = input.members.topic;
        input.fields[MAPPED_EVENT_TIME] = input.members.event_time;
        input.fields[MAPPED_EVENT_TYPE] = input.members.event_type;
        input.fields[MAPPED_SUBJECT] = input.members.subject;
        input.fields[MAPPED_DATA_VERSION] = input.members.data_version;
        input.data.bytes = input.members.data;
    }
    if (conversion->data)
        input.data = *conversion->data;
    return input;
}

static struct span get_default_value(const struct envelope_input *input, enum mapped_field field)
{
    return span_of(get_input_schema(input->type) == SCHEMA_CUSTOM ? input->type->input_mapping[field].default_value
                                                                  : nullptr);
}

static void add_field(struct buffer *out, const char *member, const struct envelope_input *input,
                      enum mapped_field field)
{
    struct span value = input->fields[field], fallback = get_default_value(input, field);
    struct span name = input->type ? span_of(input->type->identity.name) : input->event->name;
    if (is_usable(value) && json_get_kind(value) == JSON_STRING)
        json_write_value(out, member, value);
    else if (is_usable(value) || fallback.size > 0)
        json_write_text(out, member, is_usable(value) ? value : fallback);
    else if (field == MAPPED_ID)
        add_guid(out, member, input->event->id);
    else if (field == MAPPED_TOPIC)
        add_topic(out, member, name);
    else if (field == MAPPED_EVENT_TIME)
        add_time(out, member, input->event->accepted_ms);
    else
        json_write_text(out, member, field == MAPPED_EVENT_TYPE ? name : SPAN(""));
}

/* CloudEvents has no empty attributes. */
static void add_optional_field(struct buffer *out, const char *member, const struct envelope_input *input,
                               enum mapped_field field)
{
    if (is_usable(input->fields[field]) || get_default_value(input, field).size > 0)
        add_field(out, member, input, field);
}

static void add_data(struct buffer *out, const struct envelope_input *input)
{
    json_write_raw(out, "data", input->data.bytes.size > 0 ? "" : "null");
    if (input->data.bytes.size > 0)
        grid_add_value(out, input->data);
}

/* Appends `object` without its closing brace and without the members in `excluded`, which is NULL-terminated. */
static void add_object_without(struct buffer *out, struct span object, const char *const *excluded)
{
    const char *from = object.data + 1;
    bool is_first = true;
    buffer_add_byte(out, '{');
    struct json_cursor cursor = json_iterate_items(object);
    for (struct span name, value; *excluded && json_next(&cursor, &name, &value); from = value.data + value.size) {
        const char *const *match = excluded;
        while (*match && !json_is_text(name, span_of(*match)))
            match++;
        if (*match)
            continue;
        buffer_add(out, span_between(is_first && from != object.data + 1 ? name.data : from, value.data + value.size));
        is_first = false;
    }
    buffer_add(out, span_between(from, object.data + object.size - 1));
}

static void complete_event_grid(struct buffer *out, const struct envelope_input *input, bool has_new_data)
{
    const struct grid_members *members = &input->members;
    bool needs_topic = !is_usable(members->topic), needs_metadata = !is_usable(members->metadata_version);
    bool needs_version = json_get_kind(members->data_version) != JSON_STRING;
    const char *replaced[5] = {}, **next = replaced;
    if (needs_topic && members->topic.data)
        *next++ = "topic";
    if (needs_version && members->data_version.data)
        *next++ = "dataVersion";
    if (needs_metadata && members->metadata_version.data)
        *next++ = "metadataVersion";
    if (has_new_data)
        *next = "data";
    add_object_without(out, input->element, replaced);
    if (has_new_data || !members->data.data)
        add_data(out, input);
    if (needs_version)
        add_field(out, "dataVersion", input, MAPPED_DATA_VERSION);
    if (needs_metadata)
        json_write_text(out, "metadataVersion", SPAN("1"));
    if (needs_topic)
        add_field(out, "topic", input, MAPPED_TOPIC);
}

static void complete_cloud_event(struct buffer *out, const struct envelope_input *input, bool has_new_data)
{
    const char *replaced[] = {has_new_data ? "data" : nullptr, "data_base64", "datacontenttype", "dataschema", nullptr};
    add_object_without(out, input->element, replaced);
    if (has_new_data)
        grid_add_cloud_data(out, input->data);
}

static void make_event_grid(struct buffer *out, const struct envelope_input *input)
{
    buffer_add_byte(out, '{');
    add_field(out, "id", input, MAPPED_ID);
    add_field(out, "eventTime", input, MAPPED_EVENT_TIME);
    add_field(out, "eventType", input, MAPPED_EVENT_TYPE);
    add_field(out, "subject", input, MAPPED_SUBJECT);
    add_field(out, "dataVersion", input, MAPPED_DATA_VERSION);
    json_write_text(out, "metadataVersion", SPAN("1"));
    add_field(out, "topic", input, MAPPED_TOPIC);
    add_data(out, input);
}

/* Event Grid accepts times that CloudEvents does not, such as a time with no zone. */
static void add_cloud_time(struct buffer *out, const struct envelope_input *input)
{
    AUTO_BUFFER scratch = {};
    struct span text = json_get_text(input->fields[MAPPED_EVENT_TIME], &scratch);
    int64_t wall_ms;
    if (text.size > 0 && !timestamp_is_rfc3339(text) && timestamp_parse(text, &wall_ms))
        add_time(out, "time", wall_ms);
    else
        add_field(out, "time", input, MAPPED_EVENT_TIME);
}

static void make_cloud_event(struct buffer *out, const struct envelope_input *input)
{
    buffer_add_text(out, "{\"specversion\":\"1.0\"");
    add_field(out, "id", input, MAPPED_ID);
    add_field(out, "source", input, MAPPED_TOPIC);
    add_field(out, "type", input, MAPPED_EVENT_TYPE);
    add_cloud_time(out, input);
    add_optional_field(out, "subject", input, MAPPED_SUBJECT);
    add_optional_field(out, "dataversion", input, MAPPED_DATA_VERSION);
    grid_add_cloud_data(out, input->data);
}

void grid_convert(const struct grid_conversion *conversion, struct buffer *out)
{
    struct envelope_input input = parse_input(conversion);
    bool is_in_schema = input.element.data && get_input_schema(input.type) == conversion->schema;
    if (is_in_schema && conversion->schema == SCHEMA_EVENT_GRID)
        complete_event_grid(out, &input, conversion->data != nullptr);
    else if (is_in_schema)
        complete_cloud_event(out, &input, conversion->data != nullptr);
    else if (conversion->schema == SCHEMA_EVENT_GRID)
        make_event_grid(out, &input);
    else
        make_cloud_event(out, &input);
    buffer_add_byte(out, '}');
}

void grid_add_envelope(const struct event_type *type, const struct event *event, struct buffer *out)
{
    grid_convert(&(struct grid_conversion){type, event, grid_get_delivery_schema(type, SCHEMA_EVENT_GRID), nullptr},
                 out);
}
