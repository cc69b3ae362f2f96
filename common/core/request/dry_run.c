#include "common/core/request/dry_run.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"

static void finish_run(struct dry_run *run, enum dry_run_outcome outcome)
{
    run->outcome = outcome;
    run->call_count = run->event_stages.trace.call_count;
    run->handlers->done(run->context);
}

static void fail_run(struct dry_run *run, const struct outcome *failure)
{
    error_set(&run->error, "%.*s", SPAN_PRINT(failure->detail));
    run->is_retryable = outcome_is_retryable(failure);
    finish_run(run, DRY_RUN_SCRIPT_FAILED);
}

static void on_orchestration_done(void *context, struct script_result *result, const struct outcome *failure)
{
    struct dry_run *run = context;
    run->orchestration = nullptr;
    free(result);
    if (failure)
        fail_run(run, failure);
    else
        finish_run(run, DRY_RUN_ORCHESTRATED);
}

static void on_reply(void *context, const struct http_reply *reply)
{
    struct dry_run *run = context;
    if (reply->outcome != HTTP_ANSWERED)
        error_set(&run->error, "%s", reply->problem);
    finish_run(run, reply->outcome == HTTP_ANSWERED ? DRY_RUN_REQUEST : DRY_RUN_INVALID_REQUEST);
}

static void on_event_stages_done(void *context)
{
    struct dry_run *run = context;
    const struct outcome *failure = run->event_stages.failure;
    run->result = run->event_stages.result;
    if (failure) {
        run->failed_result.failure = failure->detail.data;
        run->result = &run->failed_result;
        fail_run(run, failure);
    } else if (run->result && run->result->is_dropped) {
        finish_run(run, DRY_RUN_DROPPED);
    } else if (run->subscription->target == TARGET_RESPONSE_SCRIPT) {
        finish_run(run, DRY_RUN_RESPONSE);
    } else if (run->subscription->target == TARGET_ORCHESTRATION) {
        if (run->handlers->orchestrate)
            run->handlers->orchestrate(run->context);
        run->orchestration = event_stages_start_orchestration(&run->event_stages, on_orchestration_done, run);
    } else if (request_build(&run->request, run->model, run->subscription,
                             &(struct request_item){&run->delivery, run->result}, 1, 1, clock_get_wall_ms(),
                             &run->error)) {
        run->request_stages = (struct request_stages){&run->pipeline, &run->request, on_reply, .context = run};
        request_stages_run(&run->request_stages);
    } else {
        finish_run(run, DRY_RUN_INVALID_REQUEST);
    }
}

void dry_run_start(struct dry_run *run)
{
    const struct subscription *subscription = run->subscription;
    run->pipeline = (struct pipeline){
        .scripts = run->pool, .on_call = run->handlers->call, .on_log = run->handlers->log, .context = run->context};
    run->delivery = (struct delivery){
        *run->event, .route = span_of(subscription->group ? subscription->group->name : subscription->label)};
    run->webhook_id = delivery_get_webhook_id(run->event->id, run->delivery.route, 0);
    struct event_stages_input input = {&run->pipeline, run->model,       subscription,         subscription->label,
                                       &run->delivery, &run->webhook_id, on_event_stages_done, run};
    if (event_stages_run(&run->event_stages, &input))
        on_event_stages_done(run);
}

void dry_run_free(struct dry_run *run)
{
    script_invocation_cancel(run->orchestration);
    request_stages_cancel(&run->request_stages);
    event_stages_free(&run->event_stages);
    request_free(&run->request);
}

void dry_run_add_redacted_headers(struct buffer *out, const struct dry_run *run)
{
    struct span rest = run->request.outgoing.headers, scripted = run->result ? run->result->headers : SPAN_ABSENT;
    for (struct header header; headers_next(&rest, &header);) {
        /* Does not compare with the configured value, which would let a script test guesses at it. */
        struct span scripted_value = headers_get(scripted, header.name);
        bool is_scripted = scripted_value.data && span_equals(scripted_value, header.value);
        bool is_configured = !is_scripted && headers_get(run->subscription->headers, header.name).data;
        headers_add(out, header.name, is_configured ? SPAN(HIDDEN_VALUE) : header.value);
    }
}
