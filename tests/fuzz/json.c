/* The unchecked reader must traverse any input that the validator accepts, and Event Grid envelopes must stay valid
 * JSON. */
#include "tests/fuzz/fuzz.h"

#include "common/core/eventgrid/envelope.h"
#include "common/core/eventgrid/split.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

static void walk_value(struct span value)
{
    assert_invariant(span_equals(json_validate(value, nullptr), value));
    if (json_get_kind(value) == JSON_STRING) {
        AUTO_BUFFER scratch = {}, quoted = {};
        struct span text = json_get_text(value, &scratch);
        json_add_string(&quoted, text);
        assert_invariant(json_is_text(json_validate(buffer_span(&quoted), nullptr), text));
    }
    struct json_cursor items = json_iterate_items(value);
    for (struct span name, item; json_next(&items, &name, &item);) {
        if (name.data)
            walk_value(name);
        walk_value(item);
    }
}

static void convert_event(enum schema schema, struct span body)
{
    struct event_type type = {.identity.name = "topic", .input_schema = schema, .input_mapping = {{"a.b", "x"}}};
    struct event event = {
        .id = SPAN("0123456789abcdef0123456789abcdef"), .content_type = SPAN("application/json"), .body = body};
    struct buffer out = {};
    grid_convert(&(struct grid_conversion){&type, &event, SCHEMA_CLOUD_EVENTS, nullptr}, &out);
    /* An envelope is a level deeper than its data. */
    struct error error;
    assert_invariant(json_validate(buffer_span(&out), &error).data || strstr(error.text, "nested"));
    buffer_free(&out);
    struct grid_split split = {};
    (void)grid_split_request(&split, schema, SPAN(""), body, &error);
    grid_split_free(&split);
}

static void run_fuzz_target(struct span input)
{
    struct error error;
    struct span value = json_validate(input, &error);
    if (value.data)
        walk_value(value);
    for (enum schema schema = SCHEMA_EVENT_GRID; schema <= SCHEMA_CUSTOM; schema++)
        convert_event(schema, input);
}
