#include "common/core/script/engine.h"

#include "common/core/script/native_functions.h"
#include "common/core/script/variables.h"
#include "common/lib/base/memory.h"

enum { MAX_THROWN_TEXT = 500 };

struct script_engine {
    struct script_heap *heap;
    struct run_context session;
    struct error failure;
};

struct script_engine *engine_create(size_t memory, const struct engine_host *host)
{
    struct script_engine *engine = memory_new(sizeof *engine);
    engine->session = (struct run_context){.host = host, .values.limit = memory};
    arc4random_buf(engine->session.random, sizeof engine->session.random);
    engine->heap = heap_create(memory, &engine->session);
    variables_define(heap_get_context(engine->heap));
    native_functions_define(heap_get_context(engine->heap));
    heap_save(engine->heap);
    heap_set_growth_handler(engine->heap, host->before_growth, host->context);
    return engine;
}

static void run_bytecode(duk_context *context, struct span bytecode)
{
    if (bytecode.size == 0)
        return;
    duk_push_external_buffer(context);
    duk_config_buffer(context, -1, (void *)bytecode.data, bytecode.size);
    duk_load_function(context);
    duk_push_global_object(context);
    duk_call_method(context, 0);
}

static duk_ret_t run_program(duk_context *context, void *result)
{
    const struct script_program *program = run_context_get(context)->program;
    if (program->calls_out)
        native_functions_define_calls(context);
    variables_prepare(context);
    run_bytecode(context, program->init);
    run_bytecode(context, program->main);
    variables_collect(context, result);
    return 0;
}

static duk_ret_t read_thrown(duk_context *context, void *text)
{
    native_functions_describe_value(context);
    duk_substring(context, -1, 0, MAX_THROWN_TEXT);
    run_context_get(context)->values.output_size = 0; /* the failure may be that the output limit was exceeded */
    *(struct span *)text = values_pop_text(&run_context_get(context)->values, context);
    return 0;
}

/* Duktape's messages when it can allocate an error object, when it cannot, and when it cannot format that failure. */
static bool is_out_of_memory_message(struct span thrown)
{
    return span_ends_with(thrown, SPAN("alloc failed")) || span_starts_with(thrown, SPAN("DoubleError")) ||
           span_equals(thrown, SPAN("Error"));
}

static struct engine_outcome explain_failure(struct script_engine *engine)
{
    const struct run_context *session = &engine->session;
    size_t line = session->thrown_line;
    struct span text = SPAN("alloc failed");
    duk_safe_call(heap_get_context(engine->heap), read_thrown, &text, 1, 0);
    bool is_exhausted = heap_has_hit_limit(engine->heap) && is_out_of_memory_message(text);
    if (is_exhausted)
        error_set(&engine->failure, "it passed the memory limit of %.4g MiB",
                  (double)session->values.limit / (1 << 20));
    else
        error_set(&engine->failure, "%s", text.data);
    if (session->current_output)
        error_prefix(&engine->failure, "%s", session->current_output);
    return (struct engine_outcome){{.failure = engine->failure.text}, is_exhausted ? 0 : line};
}

struct engine_outcome engine_run(struct script_engine *engine, const struct script_program *program,
                                 const struct event *event)
{
    struct run_context *session = &engine->session;
    session->program = program;
    session->event = event;
    struct engine_outcome outcome = {};
    if (duk_safe_call(heap_get_context(engine->heap), run_program, &outcome.result, 0, 1) != DUK_EXEC_SUCCESS)
        return explain_failure(engine);
    return outcome;
}

void engine_reset(struct script_engine *engine)
{
    struct run_context *session = &engine->session;
    session->calls = session->log_lines = 0;
    session->thrown_line = 0;
    session->current_output = nullptr;
    values_reset(&session->values);
    heap_restore(engine->heap);
}

size_t engine_get_footprint(const struct script_engine *engine)
{
    return heap_get_footprint(engine->heap);
}
