#include "common/core/request/event_stages.h"

#include <assert.h>

#include "common/core/request/deferred_filter.h"
#include "common/lib/base/memory.h"

/* Returns true if the stage has finished, and false if it will call resume_stages. Every run calls it, so it must not
 * repeat work that is pending or done. It fails through event_stages_set_failure, which leads to the retry policy. */
typedef bool event_stage(struct event_stages *stages);

static void resume_stages(struct event_stages *stages);

void event_stages_set_failure(struct event_stages *stages, const struct outcome *failure)
{
    struct outcome *copy = memory_new(sizeof *copy + failure->detail.size + 1);
    *copy = *failure;
    if (failure->detail.data)
        copy->detail.data = memcpy(copy + 1, failure->detail.data, failure->detail.size);
    free(stages->failure);
    stages->failure = copy;
}

void event_stages_apply_filter_result(const struct event_stages *stages, struct delivery *delivery)
{
    if (!stages->are_filters_done)
        return;
    delivery->deferred_filters = SPAN_ABSENT;
    delivery->failure = span_of(stages->filter_failure);
}

static void on_filters_done(void *context, enum filter_result result, const char *failure)
{
    struct event_stages *stages = context;
    stages->deferred_filter = nullptr;
    stages->are_filters_done = true;
    stages->is_unmatched = result == FILTER_FALSE;
    stages->filter_failure = result == FILTER_FAILED ? memory_copy_text(failure) : nullptr;
    event_stages_apply_filter_result(stages, stages->input.delivery);
    resume_stages(stages);
}

static bool run_filters(struct event_stages *stages)
{
    const struct event_stages_input *input = &stages->input;
    if (input->delivery->deferred_filters.size > 0 && !stages->deferred_filter)
        stages->deferred_filter =
            deferred_filter_start(input->pipeline, input->model, input->delivery, on_filters_done, stages);
    return !stages->deferred_filter;
}

static struct script_invocation_options get_script_options(struct event_stages *stages, const struct script *script)
{
    const struct event_stages_input *input = &stages->input;
    return (struct script_invocation_options){input->pipeline,        input->model,       script,        input->owner,
                                              input->delivery->event, *input->webhook_id, &stages->trace};
}

static void on_script_done(void *context, struct script_result *result, const struct outcome *failure)
{
    struct event_stages *stages = context;
    stages->invocation = nullptr;
    stages->result = result;
    if (failure)
        event_stages_set_failure(stages, failure);
    resume_stages(stages);
}

static bool run_script(struct event_stages *stages)
{
    const struct subscription *subscription = stages->input.subscription;
    if (subscription && subscription->script && !stages->script) {
        stages->script = subscription->script;
        struct script_invocation_options options = get_script_options(stages, stages->script);
        stages->invocation = script_invocation_start(&options, on_script_done, stages);
    }
    return !stages->invocation;
}

static event_stage *const stage_table[] = {
    run_filters,
    run_script,
};

static bool is_stopped(const struct event_stages *stages)
{
    return stages->is_unmatched || stages->filter_failure || stages->failure ||
           (stages->result && stages->result->is_dropped);
}

static bool run_stages(struct event_stages *stages)
{
    for (size_t i = 0; i < COUNT_OF(stage_table) && !is_stopped(stages); i++)
        if (!stage_table[i](stages))
            return false;
    return true;
}

static void resume_stages(struct event_stages *stages)
{
    if (run_stages(stages))
        stages->input.done(stages->input.context);
}

bool event_stages_are_stale(const struct event_stages *stages, const struct subscription *subscription)
{
    /* Models share unchanged scripts, so equal pointers mean equal scripts. */
    return subscription &&
           (stages->script != subscription->script || (stages->failure && stages->failure->kind != OUTCOME_BROKEN));
}

static void discard_results(struct event_stages *stages)
{
    script_invocation_cancel(stages->invocation);
    free(stages->result);
    free(stages->failure);
    script_trace_free(&stages->trace);
    stages->script = nullptr;
    stages->invocation = nullptr;
    stages->result = nullptr;
    stages->failure = nullptr;
}

bool event_stages_run(struct event_stages *stages, const struct event_stages_input *input)
{
    /* The retained model must own `script`. */
    assert(input->subscription || !stages->script);
    if (event_stages_are_stale(stages, input->subscription))
        discard_results(stages);
    model_retain(input->model);
    model_release(stages->input.model);
    stages->input = *input;
    return run_stages(stages);
}

void event_stages_free(struct event_stages *stages)
{
    deferred_filter_cancel(stages->deferred_filter);
    free(stages->filter_failure);
    discard_results(stages);
    model_release(stages->input.model);
}

struct script_invocation *event_stages_start_orchestration(struct event_stages *stages,
                                                           script_invocation_callback *done, void *context)
{
    assert(!stages->invocation && !is_stopped(stages));
    const struct script_result *result = stages->result;
    struct script_invocation_options options = get_script_options(stages, stages->input.subscription->orchestration);
    if (result && result->message.data) {
        options.event.body = result->message;
        options.event.content_type = result->message_is_json ? SPAN("application/json") : SPAN("text/plain");
    }
    /* The subscription's own script has already used the idempotency keys derived from the webhook-id. */
    if (stages->script && script_calls_out(stages->script))
        options.idempotency_key =
            occurrence_id_from_key((struct span[]){occurrence_id_span(stages->input.webhook_id)}, 1);
    return script_invocation_start(&options, done, context);
}
