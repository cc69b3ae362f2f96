#include "common/core/script/variables.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/utf8.h"
#include "common/lib/json/json.h"

#define ANY_CASE DUK_HIDDEN_SYMBOL("anyCase")
#define STATUS DUK_HIDDEN_SYMBOL("status")

enum { DEFAULT_STATUS = 200, MAX_STATUS = 599 };

/* Wraps an object so that member lookup is case-insensitive. */
static const char any_case_source[] = //
    "(function (Proxy, keys, owns) {"
    "  function find(object, name) {"
    "    if (typeof name !== 'string' || name in object) return name;"
    "    var names = keys(object), wanted = name.toLowerCase();"
    "    for (var i = 0; i < names.length; i++) if (names[i].toLowerCase() === wanted) return names[i];"
    "    return name;"
    "  }"
    "  return function (object) {"
    "    function hasOwn(name) { return owns.call(object, find(object, name)); }"
    "    return new Proxy(object, {"
    "      get: function (_, name) { return name === 'hasOwnProperty' ? hasOwn : object[find(object, name)]; },"
    "      set: function (_, name, value) { object[find(object, name)] = value; return true; },"
    "      has: function (_, name) { return find(object, name) in object; },"
    "      deleteProperty: function (_, name) { return delete object[find(object, name)]; },"
    "      ownKeys: function () { return keys(object); }"
    "    });"
    "  };"
    "})(Proxy, Object.keys, Object.prototype.hasOwnProperty)";

static void push_message(duk_context *context, struct run_context *session)
{
    const struct event *event = session->event;
    if (event->content_type.size == 0 || json_is_content_type(event->content_type))
        values_push_document(&session->values, context, event->body);
    else
        values_push_text(&session->values, context, utf8_skip_bom(event->body));
}

static void push_headers(duk_context *context, struct run_context *session)
{
    duk_get_global_literal(context, ANY_CASE);
    duk_idx_t object = duk_push_object(context);
    struct span rest = session->event->headers;
    for (struct header header; headers_next(&rest, &header);) {
        values_push_text(&session->values, context, header.name);
        duk_dup_top(context);
        duk_get_prop(context, object);
        bool is_repeated = duk_is_string(context, -1);
        if (is_repeated)
            duk_push_literal(context, ", ");
        else
            duk_pop(context);
        values_push_text(&session->values, context, header.value);
        duk_concat(context, is_repeated ? 3 : 1);
        duk_put_prop(context, object);
    }
    duk_call(context, 1);
}

static void push_event(duk_context *context, struct run_context *session)
{
    const struct event *event = session->event;
    buffer_clear(&session->scratch);
    clock_format(&session->scratch, event->accepted_ms);
    const struct {
        const char *name;
        struct span value;
    } members[] = {{"name", event->name},
                   {"id", event->id},
                   {"digest", event->digest},
                   {"publisher", event->publisher},
                   {"time", buffer_span(&session->scratch)}};
    duk_push_object(context);
    for (size_t i = 0; i < COUNT_OF(members); i++) {
        values_push_text(&session->values, context, members[i].value);
        duk_put_prop_string(context, -2, members[i].name);
    }
}

static const struct input_variable {
    const char *name;
    void (*push)(duk_context *context, struct run_context *session);
} inputs[] = {{"$inmessage", push_message}, {"$inheader", push_headers}, {"$event", push_event}};

/* Replaces an input's accessor with an ordinary variable, whose value is at the bottom of the stack. */
static duk_ret_t set_input(duk_context *context)
{
    duk_push_global_object(context);
    duk_push_string(context, inputs[duk_get_current_magic(context)].name);
    duk_dup(context, 0);
    duk_def_prop(context, -3, DUK_DEFPROP_HAVE_VALUE | DUK_DEFPROP_SET_WEC | DUK_DEFPROP_FORCE);
    duk_set_top(context, 1);
    return 1;
}

static duk_ret_t get_input(duk_context *context)
{
    inputs[duk_get_current_magic(context)].push(context, run_context_get(context));
    return set_input(context);
}

static duk_ret_t set_status(duk_context *context)
{
    duk_put_global_literal(context, STATUS);
    return 0;
}

static duk_ret_t get_status(duk_context *context)
{
    if (!duk_get_global_literal(context, STATUS))
        duk_push_int(context, DEFAULT_STATUS);
    return 1;
}

static void define_accessor(duk_context *context, const char *name, duk_c_function get, duk_c_function set, int magic)
{
    duk_push_global_object(context);
    duk_push_string(context, name);
    duk_push_c_function(context, get, 0);
    duk_set_magic(context, -1, magic);
    duk_push_c_function(context, set, 1);
    duk_set_magic(context, -1, magic);
    duk_def_prop(context, -4, DUK_DEFPROP_HAVE_GETTER | DUK_DEFPROP_HAVE_SETTER | DUK_DEFPROP_SET_EC);
    duk_pop(context);
}

void variables_define(duk_context *context)
{
    duk_eval_string(context, any_case_source);
    duk_put_global_literal(context, ANY_CASE);
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        define_accessor(context, inputs[i].name, get_input, set_input, (int)i);
    define_accessor(context, "$statuscode", get_status, set_status, 0);
    define_accessor(context, "$statusCode", get_status, set_status, 0);
    duk_eval_string_noresult(context,
                             "$outmessage = undefined; $outheader = {}; $url = $method = $param = ''; $drop = false;");
}

void variables_prepare(duk_context *context)
{
    if (run_context_get(context)->program->fills_message) {
        duk_push_object(context);
        duk_put_global_literal(context, "$outmessage");
    }
}

static struct run_context *push_output(duk_context *context, const char *name)
{
    struct run_context *session = run_context_get(context);
    session->current_output = name;
    duk_get_global_string(context, name);
    return session;
}

enum { MAX_DROP_REASON_SIZE = 300 };

static struct span collect_text(duk_context *context, const char *name)
{
    struct span text = values_pop_text(&push_output(context, name)->values, context);
    return text.size > 0 ? text : SPAN_ABSENT;
}

static struct span collect_message(duk_context *context, bool *is_json)
{
    struct run_context *session = push_output(context, "$outmessage");
    struct span message = values_pop_document(&session->values, context, is_json);
    if (!session->program->fills_message || !span_equals(message, SPAN("{}")))
        return message;
    *is_json = false;
    return SPAN_ABSENT;
}

static struct span collect_headers(duk_context *context)
{
    struct run_context *session = push_output(context, "$outheader");
    if (duk_is_null_or_undefined(context, -1))
        return SPAN_ABSENT;
    if (!duk_is_object(context, -1) || duk_is_array(context, -1))
        (void)duk_type_error(context, "it must be an object, such as {'X-Name': 'value'}");
    buffer_clear(&session->headers);
    duk_enum(context, -1, DUK_ENUM_OWN_PROPERTIES_ONLY);
    while (duk_next(context, -1, true)) {
        struct span value = values_pop_text(&session->values, context);
        struct span name = values_pop_text(&session->values, context);
        if (value.data)
            headers_add(&session->headers, name, value);
    }
    return session->headers.size > 0 ? buffer_span(&session->headers) : SPAN_ABSENT;
}

static int collect_status(duk_context *context)
{
    run_context_get(context)->current_output = "$statuscode";
    duk_get_global_literal(context, STATUS);
    if (duk_is_null_or_undefined(context, -1))
        return 0;
    double status = duk_to_number(context, -1);
    if (!(status >= DEFAULT_STATUS && status <= MAX_STATUS) || status != (int)status)
        (void)duk_range_error(context, "it must be a whole number from %d to %d", DEFAULT_STATUS, MAX_STATUS);
    return (int)status;
}

void variables_collect(duk_context *context, struct script_result *result)
{
    push_output(context, "$drop");
    bool has_drop_reason = duk_is_string(context, -1);
    result->is_dropped = duk_to_boolean(context, -1);
    result->drop_reason =
        has_drop_reason ? span_head(collect_text(context, "$drop"), MAX_DROP_REASON_SIZE) : SPAN_ABSENT;
    result->status = collect_status(context);
    result->message = collect_message(context, &result->message_is_json);
    result->url = collect_text(context, "$url");
    result->method = collect_text(context, "$method");
    result->param = collect_text(context, "$param");
    result->headers = collect_headers(context);
}
