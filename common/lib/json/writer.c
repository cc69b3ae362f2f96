#include "common/lib/json/writer.h"

#include <inttypes.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/json/json.h"

void json_write_name(struct buffer *out, struct span name)
{
    if (out->size > 0 && !strchr("{[", out->data[out->size - 1]))
        buffer_add_byte(out, ',');
    if (!name.data)
        return;
    json_add_string(out, name);
    buffer_add_byte(out, ':');
}

void json_write_raw(struct buffer *out, const char *name, const char *json)
{
    json_write_name(out, span_of(name));
    buffer_add_text(out, json);
}

void json_write_close(struct buffer *out, const char *brackets)
{
    buffer_add_text(out, brackets);
}

void json_write_value(struct buffer *out, const char *name, struct span json)
{
    json_write_name(out, span_of(name));
    buffer_add(out, json.size > 0 ? json : SPAN("null"));
}

void json_write_member(struct buffer *out, struct span name, struct span json)
{
    json_write_value(out, nullptr, name);
    buffer_add_byte(out, ':');
    buffer_add(out, json);
}

void json_write_text(struct buffer *out, const char *name, struct span text)
{
    json_write_name(out, span_of(name));
    json_add_string(out, text);
}

void json_write_number(struct buffer *out, const char *name, int64_t number)
{
    json_write_name(out, span_of(name));
    buffer_format(out, "%" PRId64, number);
}

void json_write_bool(struct buffer *out, const char *name, bool value)
{
    json_write_raw(out, name, value ? "true" : "false");
}

void json_write_text_or_null(struct buffer *out, const char *name, struct span text)
{
    if (text.size > 0)
        json_write_text(out, name, text);
    else
        json_write_raw(out, name, "null");
}

void json_write_number_or_null(struct buffer *out, const char *name, int64_t number)
{
    if (number != 0)
        json_write_number(out, name, number);
    else
        json_write_raw(out, name, "null");
}

void json_write_time(struct buffer *out, const char *name, int64_t wall_ms)
{
    json_write_raw(out, name, wall_ms ? "\"" : "null");
    if (!wall_ms)
        return;
    clock_format(out, wall_ms);
    buffer_add_byte(out, '"');
}

void json_write_headers(struct buffer *out, const char *name, struct span headers)
{
    json_write_raw(out, name, "{");
    for (struct header header; headers_next(&headers, &header);) {
        json_write_name(out, header.name);
        json_add_string(out, header.value);
    }
    json_write_close(out, "}");
}
