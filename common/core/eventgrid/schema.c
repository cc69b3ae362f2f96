#include "common/core/eventgrid/schema.h"

#include "common/core/eventgrid/timestamp.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/utf8.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"
#include "common/lib/json/writer.h"

enum member_requirement { ANY_VALUE, OPTIONAL_TEXT, ANY_TEXT, NON_EMPTY_TEXT };

struct member_rule {
    const char *name;
    size_t offset;
    enum member_requirement requirement;
};

#define MEMBER_OFFSET(member) offsetof(struct grid_members, member)

static const struct member_rule event_grid_rules[] = {
    {"id", MEMBER_OFFSET(id), NON_EMPTY_TEXT},
    {"subject", MEMBER_OFFSET(subject), ANY_TEXT},
    {"eventType", MEMBER_OFFSET(event_type), NON_EMPTY_TEXT},
    {"eventTime", MEMBER_OFFSET(event_time), NON_EMPTY_TEXT},
    {"topic", MEMBER_OFFSET(topic), OPTIONAL_TEXT},
    {"dataVersion", MEMBER_OFFSET(data_version), ANY_VALUE},
    {"metadataVersion", MEMBER_OFFSET(metadata_version), OPTIONAL_TEXT},
    {"data", MEMBER_OFFSET(data), ANY_VALUE},
    {nullptr, 0, ANY_VALUE},
};

static const struct member_rule cloud_event_rules[] = {
    {"specversion", MEMBER_OFFSET(spec_version), NON_EMPTY_TEXT},
    {"id", MEMBER_OFFSET(id), NON_EMPTY_TEXT},
    {"source", MEMBER_OFFSET(topic), NON_EMPTY_TEXT},
    {"type", MEMBER_OFFSET(event_type), NON_EMPTY_TEXT},
    {"subject", MEMBER_OFFSET(subject), OPTIONAL_TEXT},
    {"time", MEMBER_OFFSET(event_time), OPTIONAL_TEXT},
    {"data", MEMBER_OFFSET(data), ANY_VALUE},
    {"data_base64", MEMBER_OFFSET(data_base64), OPTIONAL_TEXT},
    {nullptr, 0, ANY_VALUE},
};

static struct span *get_member(struct grid_members *members, const struct member_rule *rule)
{
    return (struct span *)((char *)members + rule->offset);
}

static bool is_given(struct span value)
{
    return json_get_kind(value) != JSON_ABSENT && json_get_kind(value) != JSON_NULL;
}

static bool check_member(const struct member_rule *rule, struct span value, struct error *error)
{
    if (rule->requirement == ANY_VALUE || (rule->requirement == OPTIONAL_TEXT && !is_given(value)))
        return true;
    if (!is_given(value))
        return error_set(error, "\"%s\" is missing", rule->name);
    if (json_get_kind(value) != JSON_STRING)
        return error_set(error, "\"%s\" must be a string", rule->name);
    return rule->requirement != NON_EMPTY_TEXT || !span_equals(value, SPAN("\"\"")) ||
           error_set(error, "\"%s\" is empty", rule->name);
}

static bool is_time(struct span value)
{
    AUTO_BUFFER scratch = {};
    int64_t wall_ms;
    return timestamp_parse(json_get_text(value, &scratch), &wall_ms);
}

static bool check_values(enum schema schema, const struct grid_members *members, struct error *error)
{
    if (is_given(members->event_time) && !is_time(members->event_time))
        return error_set(error, "\"%s\" must be a time such as 2030-01-02T03:04:05Z",
                         schema == SCHEMA_EVENT_GRID ? "eventTime" : "time");
    if (is_given(members->spec_version) && !json_is_text(members->spec_version, SPAN("1.0")))
        return error_set(error, "\"specversion\" must be \"1.0\"");
    return true;
}

bool grid_parse_element(enum schema schema, struct span element, struct grid_members *members, struct error *error)
{
    *members = (struct grid_members){};
    if (json_get_kind(element) != JSON_OBJECT)
        return error_set(error, "it is not a JSON object");
    if (schema != SCHEMA_EVENT_GRID && schema != SCHEMA_CLOUD_EVENTS)
        return true;
    const struct member_rule *rules = schema == SCHEMA_EVENT_GRID ? event_grid_rules : cloud_event_rules;
    struct json_cursor cursor = json_iterate_items(element);
    for (struct span name, value; json_next(&cursor, &name, &value);)
        for (const struct member_rule *rule = rules; rule->name; rule++)
            if (json_is_text(name, span_of(rule->name)))
                *get_member(members, rule) = value;
    for (const struct member_rule *rule = rules; rule->name; rule++)
        if (!check_member(rule, *get_member(members, rule), error))
            return false;
    return check_values(schema, members, error);
}

/* Returns absent if the data is malformed JSON or has another content type. */
static struct span get_json_data(struct grid_data data)
{
    bool may_be_json = data.content_type.size == 0 || json_is_content_type(data.content_type);
    return may_be_json ? json_validate(data.bytes, nullptr) : SPAN_ABSENT;
}

static bool is_text(struct grid_data data)
{
    return !span_starts_with_any_case(data.content_type, SPAN("application/octet-stream")) && utf8_is_valid(data.bytes);
}

static void add_value(struct buffer *out, struct span bytes, struct span json, bool as_base64)
{
    if (json.data) {
        buffer_add(out, json);
    } else if (as_base64) {
        buffer_add_byte(out, '"');
        crypto_add_base64(out, bytes);
        buffer_add_byte(out, '"');
    } else {
        json_add_string(out, bytes);
    }
}

void grid_add_value(struct buffer *out, struct grid_data data)
{
    struct span json = get_json_data(data);
    add_value(out, data.bytes, json, !json.data && !is_text(data));
}

void grid_add_cloud_data(struct buffer *out, struct grid_data data)
{
    if (data.bytes.size == 0)
        return;
    struct span json = get_json_data(data);
    bool as_base64 = !json.data && !is_text(data);
    if (data.content_type.size > 0)
        json_write_text(out, "datacontenttype", data.content_type);
    json_write_name(out, as_base64 ? SPAN("data_base64") : SPAN("data"));
    add_value(out, data.bytes, json, as_base64);
}
