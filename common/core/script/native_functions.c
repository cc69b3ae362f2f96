#include "common/core/script/native_functions.h"

#include "common/lib/base/memory.h"

enum {
    MAX_CALLS = 1000,
    MAX_LOG_LINES = 50,
    MAX_LOG_LINE_LENGTH = 2000,
    MAX_FRAMES_SEARCHED = 8,
    FIRST_FAILING_STATUS = 300
};

static const struct {
    const char *function, *method;
} calls[] = {{"webGet", "GET"}, {"webPost", "POST"}, {"webPut", "PUT"}, {"webPatch", "PATCH"}, {"webDelete", "DELETE"}};

static duk_ret_t encode_json(duk_context *context, void *)
{
    duk_json_encode(context, -1);
    return 1;
}

void native_functions_describe_value(duk_context *context)
{
    if (duk_is_object(context, -1) && !duk_is_error(context, -1)) {
        duk_dup_top(context);
        if (duk_safe_call(context, encode_json, nullptr, 1, 1) == DUK_EXEC_SUCCESS && duk_is_string(context, -1))
            duk_swap_top(context, -2);
        duk_pop(context);
    }
    duk_safe_to_string(context, -1);
}

static duk_ret_t console_log(duk_context *context)
{
    struct run_context *session = run_context_get(context);
    if (session->log_lines > MAX_LOG_LINES)
        return 0;
    if (session->log_lines++ == MAX_LOG_LINES) {
        session->host->log(session->host->context, SPAN("(further lines of this run are left out)"));
        return 0;
    }
    duk_idx_t count = duk_get_top(context);
    duk_require_stack(context, count + 1);
    duk_push_literal(context, " ");
    for (duk_idx_t i = 0; i < count; i++) {
        duk_dup(context, i);
        native_functions_describe_value(context);
    }
    duk_join(context, count);
    duk_substring(context, -1, 0, MAX_LOG_LINE_LENGTH);
    session->host->log(session->host->context, values_pop_text(&session->values, context));
    return 0;
}

static duk_ret_t math_random(duk_context *context)
{
    duk_push_number(context, erand48(run_context_get(context)->random));
    return 1;
}

/* Called for every throw, so that `throw 'text'` gets a line number too. */
static duk_ret_t record_thrown_line(duk_context *context)
{
    struct run_context *session = run_context_get(context);
    session->thrown_line = 0;
    for (int level = 2; level <= MAX_FRAMES_SEARCHED && session->thrown_line == 0; level++) {
        duk_inspect_callstack_entry(context, -level);
        if (duk_is_undefined(context, -1))
            break;
        duk_get_prop_literal(context, 1, "function");
        duk_get_prop_literal(context, -1, "fileName");
        duk_get_prop_literal(context, 1, "lineNumber");
        if (strcmp(duk_get_string_default(context, -2, ""), PROGRAM_FILE) == 0)
            session->thrown_line = duk_get_uint(context, -1);
        duk_set_top(context, 1);
    }
    duk_set_top(context, 1);
    return 1;
}

void native_functions_define(duk_context *context)
{
    static const char *const levels[] = {"log", "debug", "info", "warn", "error"};
    duk_push_object(context);
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        duk_push_c_function(context, console_log, DUK_VARARGS);
        duk_put_prop_string(context, -2, levels[i]);
    }
    duk_put_global_literal(context, "console");

    duk_get_global_literal(context, "Math");
    duk_push_c_function(context, math_random, 0);
    duk_put_prop_literal(context, -2, "random");
    duk_get_global_literal(context, "Duktape");
    duk_push_c_function(context, record_thrown_line, 1);
    duk_put_prop_literal(context, -2, "errThrow");
    duk_pop_2(context);
    duk_eval_string_noresult(context, "delete Duktape");
}

/* Pops the endpoint, the path and the body, and pushes the result. */
static void make_call(duk_context *context, const char *method)
{
    struct run_context *session = run_context_get(context);
    struct script_values *values = &session->values;
    struct script_call call = {.method = span_of(method)};
    if (!duk_is_string(context, 0))
        (void)duk_type_error(context, "the first argument must be the name of an endpoint");
    if (duk_is_null(context, 2) || strcmp(method, "GET") == 0)
        duk_to_undefined(context, 2);
    call.body = values_pop_document(values, context, &call.body_is_json);
    call.path = values_pop_text(values, context);
    call.endpoint = values_pop_text(values, context);
    if (session->calls == MAX_CALLS)
        (void)duk_range_error(context, "a script may make %d calls", MAX_CALLS);
    call.number = ++session->calls;

    struct script_reply reply = session->host->call(session->host->context, &call);
    if (reply.error.size == 0 && reply.status >= FIRST_FAILING_STATUS)
        duk_push_sprintf(context, "HTTP %d", reply.status);
    else
        values_push_text(values, context, reply.error);
    if (reply.is_thrown)
        (void)duk_generic_error(context, "%s", duk_get_string(context, 0));
    duk_push_object(context);
    values_push_document(values, context, reply.body);
    duk_put_prop_literal(context, -2, "Response");
    duk_push_int(context, reply.status);
    duk_put_prop_literal(context, -2, "Status");
    duk_pull(context, 0);
    duk_put_prop_literal(context, -2, "Error");
}

static duk_ret_t web_call(duk_context *context)
{
    make_call(context, calls[duk_get_current_magic(context)].method);
    return 1;
}

static duk_ret_t ctf_get(duk_context *context)
{
    duk_push_literal(context, "ctf");
    duk_insert(context, 0);
    duk_push_undefined(context);
    make_call(context, "GET");
    duk_get_prop_literal(context, -1, "Response");
    return 1;
}

void native_functions_define_calls(duk_context *context)
{
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        duk_push_c_function(context, web_call, 3);
        duk_set_magic(context, -1, (int)i);
        duk_put_global_string(context, calls[i].function);
    }
    duk_push_c_function(context, ctf_get, 1);
    duk_put_global_literal(context, "ctf_get");
}
