#include "webr-dispatch/api/api_args.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/core/eventgrid/timestamp.h"

enum { DEFAULT_LIMIT = 50, MAX_LIMIT = 1000, DATE_SIZE = sizeof "2027-01-02" - 1 };

static bool contains_name(const char *names, const char *name)
{
    for (struct span remaining = span_of(names); remaining.data;)
        if (span_equals_any_case(span_trim(span_split(&remaining, ',')), span_of(name)))
            return true;
    return false;
}

bool api_args_from_body(struct api_args *args, struct admin_call *call, const char *allowed_names)
{
    bool is_empty = span_trim(call->request->body).size == 0;
    *args = (struct api_args){call, .body = is_empty ? admin_call_own_json(call, json_object_new_object())
                                                     : admin_call_parse_body(call)};
    if (!args->body)
        return false;
    json_object_object_foreach (args->body, name, value) {
        if (allowed_names && value && !contains_name(allowed_names, name))
            api_args_reject(args, "the body may have %s, and not \"%s\"", allowed_names, name);
    }
    return true;
}

void api_args_reject(struct api_args *args, const char *format, ...)
{
    if (args->error.text[0])
        return;
    va_list values;
    va_start(values, format);
    vsnprintf(args->error.text, sizeof args->error.text, format, values);
    va_end(values);
}

bool api_args_validate(struct api_args *args)
{
    if (args->error.text[0])
        admin_call_fail(args->call, 400, "%s", args->error.text);
    return !args->error.text[0];
}

struct span api_args_get_text(struct api_args *args, const char *name)
{
    const char *text = args->body ? json_object_get_string(json_dom_get_member(args->body, name))
                                  : admin_call_get_query(args->call, name);
    return text && *text ? span_of(text) : SPAN_ABSENT;
}

int64_t api_args_get_number(struct api_args *args, const char *name, int64_t default_value, struct extent allowed)
{
    struct span text = api_args_get_text(args, name);
    uint64_t number;
    if (!text.data)
        return default_value;
    if (span_to_unsigned(span_trim(text), &number) && number <= INT64_MAX && extent_contains(allowed, (int64_t)number))
        return (int64_t)number;
    api_args_reject(args, "%s must be a whole number from %" PRId64 " to %" PRId64, name, allowed.min, allowed.max);
    return default_value;
}

bool api_args_get_bool(struct api_args *args, const char *name)
{
    struct span text = api_args_get_text(args, name);
    bool is_true = span_equals_any_case(text, SPAN("true"));
    if (text.data && !is_true && !span_equals_any_case(text, SPAN("false")))
        api_args_reject(args, "%s must be true or false", name);
    return is_true;
}

static int64_t read_time(struct api_args *args, const char *name, int64_t default_value, bool is_end)
{
    struct span text = span_trim(api_args_get_text(args, name));
    uint64_t number;
    if (text.size == 0)
        return default_value;
    if (span_to_unsigned(text, &number) && number <= INT64_MAX)
        return (int64_t)number;
    int64_t wall_ms = 0;
    if (!(text.size == DATE_SIZE ? timestamp_parse_date(text, is_end, &wall_ms) : timestamp_parse(text, &wall_ms)))
        api_args_reject(args, "%s must be a time such as 2027-01-02T03:04:05Z, or milliseconds since 1970", name);
    return MAX(wall_ms, 0);
}

struct extent api_args_get_times(struct api_args *args, const char *since_name, const char *until_name)
{
    int64_t since_ms = read_time(args, since_name, 0, false);
    return (struct extent){since_ms, read_time(args, until_name, INT64_MAX, true)};
}

size_t api_args_get_limit(struct api_args *args)
{
    return (size_t)api_args_get_number(args, "limit", DEFAULT_LIMIT, (struct extent){1, MAX_LIMIT});
}
