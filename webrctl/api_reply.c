#include "webrctl/api_reply.h"

#include "common/core/eventgrid/timestamp.h"
#include "common/lib/base/clock.h"
#include "webrctl/time_argument.h"

static struct span get_member(struct span object, const char *path)
{
    struct span value = json_get_path(object, span_of(path));
    return json_get_kind(value) == JSON_NULL ? SPAN_ABSENT : value;
}

bool api_reply_has(struct span object, const char *path)
{
    struct span value = get_member(object, path);
    return value.data && !span_equals(value, SPAN("false")) && !span_equals(value, SPAN("\"\""));
}

bool api_reply_is(struct span object, const char *path, const char *text)
{
    return json_is_text(get_member(object, path), span_of(text));
}

uintmax_t api_reply_get_count(struct span object, const char *path)
{
    uint64_t count;
    return span_to_unsigned(get_member(object, path), &count) ? count : 0;
}

struct json_cursor api_reply_get_items(struct span object, const char *path)
{
    return json_iterate_items(get_member(object, path));
}

void api_reply_add_text(struct buffer *out, struct span object, const char *path)
{
    AUTO_BUFFER scratch = {};
    buffer_add(out, json_get_text(get_member(object, path), &scratch));
}

void api_reply_add_time(struct buffer *out, struct span object, const char *path)
{
    AUTO_BUFFER text = {};
    int64_t wall_ms;
    api_reply_add_text(&text, object, path);
    if (timestamp_parse(buffer_span(&text), &wall_ms))
        time_argument_add_relative(out, wall_ms, clock_get_wall_ms());
}

void api_reply_add_outcome(struct buffer *out, struct span object, const char *path)
{
    AUTO_BUFFER status = {}, detail = {};
    if (api_reply_get_count(object, "status"))
        api_reply_add_text(&status, object, "status");
    api_reply_add_text(&detail, object, path);
    if (status.size && !strstr(buffer_text(&detail), buffer_text(&status)))
        buffer_format(out, "%s%s", buffer_text(&status), detail.size ? " " : "");
    buffer_add(out, span_trim(buffer_span(&detail)));
}

const char *api_reply_get_text(struct arena *arena, struct span object, const char *path)
{
    AUTO_BUFFER text = {};
    api_reply_add_text(&text, object, path);
    return arena_copy(arena, buffer_span(&text));
}

const char *api_reply_get_time(struct arena *arena, struct span object, const char *path)
{
    AUTO_BUFFER text = {};
    api_reply_add_time(&text, object, path);
    return arena_copy(arena, buffer_span(&text));
}
