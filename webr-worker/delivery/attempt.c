#include "webr-worker/delivery/attempt.h"

#include "common/core/daemon/crash_guard.h"
#include "common/core/request/request_stages.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "webr-worker/delivery/pull_transfer.h"

enum { JOURNAL_POLL_MS = 1 };

struct attempt {
    struct worker_context *worker;
    const struct model *model;
    const struct subscription *subscription;
    struct delivery_job_list *jobs, *postponed;
    int number;
    const struct attempt_handlers *handlers;
    void *context;

    size_t pending_job_count; /* jobs whose event stages have not finished */
    struct request request;
    struct request_stages request_stages;
    bool is_starting_request, is_withheld;
    struct script_invocation *orchestration;
    struct confirmed_publisher *publisher;
    struct delivery_job *next_to_confirm;
    struct pull_transfer pull_transfer;
    struct timer *end_timer; /* reports `early_outcome` asynchronously */
    struct outcome early_outcome;
    char *error_text;
};

bool attempt_includes_job(const struct delivery_job *job)
{
    return !(job->stages.result && job->stages.result->is_dropped) &&
           !(job->stages.failure && job->stages.failure->kind == OUTCOME_BROKEN);
}

static struct delivery_job *find_included_job(struct delivery_job *job)
{
    while (job && !attempt_includes_job(job))
        job = STAILQ_NEXT(job, entries);
    return job;
}

void attempt_cancel(struct attempt *attempt)
{
    if (!attempt)
        return;
    request_stages_cancel(&attempt->request_stages);
    if (attempt->publisher)
        confirmed_publisher_cancel(attempt->publisher, attempt);
    script_invocation_cancel(attempt->orchestration);
    timer_free(attempt->end_timer);
    request_free(&attempt->request);
    pull_transfer_free(&attempt->pull_transfer);
    model_release(attempt->model);
    free(attempt->error_text);
    free(attempt);
}

static void report_traces(const struct attempt *attempt)
{
    const struct subscription *subscription = attempt->subscription;
    struct delivery_job *job;
    STAILQ_FOREACH (job, attempt->jobs, entries) {
        if (job->stages.trace.entries.size == 0)
            continue;
        const char *destination =
            subscription->group ? subscription->group->name : subscription->subscriber->identity.name;
        struct record record = record_from_delivery(RECORD_SCRIPT_TRACE, span_of(destination), &job->delivery);
        record.attempt = attempt->number;
        record.status = job->stages.trace.refused_count;
        record.detail = buffer_span(&job->stages.trace.entries);
        journal_write(attempt->worker->daemon->journal, &record);
        script_trace_free(&job->stages.trace);
    }
}

static void finish_attempt(struct attempt *attempt, const struct outcome *outcome)
{
    if (outcome->kind != OUTCOME_WITHHELD)
        report_traces(attempt);
    attempt->handlers->done(attempt->context, attempt->subscription, outcome);
    attempt_cancel(attempt);
}

static void on_end_timer(void *context)
{
    struct attempt *attempt = context;
    if (pull_transfer_is_journaled(&attempt->pull_transfer))
        finish_attempt(attempt, &attempt->early_outcome);
    else
        timer_start(attempt->end_timer, JOURNAL_POLL_MS);
}

static void finish_async(struct attempt *attempt, struct outcome outcome)
{
    attempt->error_text = span_copy(outcome.detail);
    attempt->early_outcome = outcome;
    attempt->early_outcome.detail = span_of(attempt->error_text);
    attempt->end_timer = timer_new(attempt->worker->daemon->loop, on_end_timer, attempt);
    timer_start(attempt->end_timer, 0);
}

static bool build_request(struct attempt *attempt, const struct request_item *items, size_t count, struct error *error)
{
    bool is_built = crash_guard_enter(items[0].delivery->event.id)
                        ? request_build(&attempt->request, attempt->model, attempt->subscription, items, count,
                                        attempt->number, clock_get_wall_ms(), error)
                        : error_set(error, CRASH_GUARD_REASON);
    crash_guard_leave();
    return is_built;
}

static bool may_send(void *context)
{
    struct attempt *attempt = context;
    const struct script *script = attempt->subscription->script;
    attempt->is_withheld = !attempt->handlers->may_send(attempt->context, !script || !script_calls_out(script));
    return !attempt->is_withheld;
}

static void on_reply(void *context, const struct http_reply *reply)
{
    struct attempt *attempt = context;
    struct outcome outcome =
        attempt->is_withheld ? (struct outcome){.kind = OUTCOME_WITHHELD} : outcome_from_reply(reply);
    const struct script_result *result = find_included_job(STAILQ_FIRST(attempt->jobs))->stages.result;
    outcome.has_script_url = result && (result->url.size > 0 || result->param.size > 0);
    struct error cause;
    if (attempt->subscription->success_filter)
        outcome_apply_success_filter(&outcome, attempt->subscription->success_filter, reply, &cause);
    if (attempt->is_starting_request)
        finish_async(attempt, outcome);
    else
        finish_attempt(attempt, &outcome);
}

static bool can_join(const struct delivery_job *first, const struct delivery_job *other)
{
    return !attempt_includes_job(other) || request_can_batch(first->stages.result, other->stages.result);
}

static void postpone_incompatible_jobs(struct attempt *attempt, const struct delivery_job *first)
{
    struct delivery_job_list joined = STAILQ_HEAD_INITIALIZER(joined), *jobs = attempt->jobs;
    while (!STAILQ_EMPTY(jobs) && can_join(first, STAILQ_FIRST(jobs))) {
        struct delivery_job *job = delivery_job_list_pop(jobs);
        STAILQ_INSERT_TAIL(&joined, job, entries);
    }
    STAILQ_CONCAT(jobs, attempt->postponed);
    STAILQ_CONCAT(attempt->postponed, jobs);
    STAILQ_CONCAT(jobs, &joined);
}

static void send_request(struct attempt *attempt, struct delivery_job *job)
{
    postpone_incompatible_jobs(attempt, job);
    AUTO_BUFFER items = {};
    for (; job; job = find_included_job(STAILQ_NEXT(job, entries)))
        buffer_add(&items, (struct span){(const char *)&(struct request_item){&job->delivery, job->stages.result},
                                         sizeof(struct request_item)});
    struct error error;
    bool is_built =
        build_request(attempt, (struct request_item *)items.data, items.size / sizeof(struct request_item), &error);
    if (!is_built) {
        finish_async(attempt, (struct outcome){OUTCOME_BROKEN, .detail = span_of(error.text)});
        return;
    }
    attempt->request_stages =
        (struct request_stages){&attempt->worker->pipeline, &attempt->request, on_reply, attempt, .may_send = may_send};
    attempt->is_starting_request = true;
    request_stages_run(&attempt->request_stages);
    attempt->is_starting_request = false;
}

static void on_orchestration_done(void *context, struct script_result *result, const struct outcome *failure)
{
    struct attempt *attempt = context;
    attempt->orchestration = nullptr;
    free(result);
    int refused_count = find_included_job(STAILQ_FIRST(attempt->jobs))->stages.trace.refused_count;
    struct error refusals = {};
    if (refused_count > 0)
        error_set(&refusals, "%d of the script's calls %s refused", refused_count, refused_count == 1 ? "was" : "were");
    finish_attempt(attempt, failure ? failure : &(struct outcome){OUTCOME_DELIVERED, .detail = span_of(refusals.text)});
}

static void on_queued(void *context, bool is_confirmed)
{
    struct attempt *attempt = context;
    struct delivery_job *job = attempt->next_to_confirm;
    attempt->next_to_confirm = find_included_job(STAILQ_NEXT(job, entries));
    bool is_pulled = attempt->subscription->target == TARGET_PULL;
    if (is_pulled)
        pull_transfer_confirm_job(&attempt->pull_transfer, job, attempt->number, is_confirmed);
    if (!is_confirmed)
        event_stages_set_failure(&job->stages,
                                 &(struct outcome){OUTCOME_BROKEN, .detail = SPAN("it is too large for the broker")});
    if (attempt->next_to_confirm)
        return;
    attempt->publisher = nullptr;
    if (is_pulled)
        finish_async(attempt, (struct outcome){.kind = OUTCOME_DELIVERED, .is_moved = true});
    else
        finish_attempt(attempt, &(struct outcome){.kind = OUTCOME_DELIVERED});
}

static void queue_job(struct attempt *attempt, struct delivery_job *job)
{
    struct error error;
    if (!build_request(attempt, &(struct request_item){&job->delivery, job->stages.result}, 1, &error)) {
        event_stages_set_failure(&job->stages, &(struct outcome){OUTCOME_BROKEN, .detail = span_of(error.text)});
        return;
    }
    request_sign(&attempt->request);
    const struct http_outgoing *outgoing = &attempt->request.outgoing;
    struct message message = {.content_type = headers_get(outgoing->headers, SPAN("Content-Type")),
                              .message_id = occurrence_id_span(&job->id),
                              .headers = outgoing->headers,
                              .body = outgoing->body};
    if (attempt->subscription->target == TARGET_PULL)
        message = pull_transfer_encode_job(&attempt->pull_transfer, job, outgoing->body);
    confirmed_publisher_send(attempt->publisher, &message, on_queued, attempt);
}

static void queue_jobs(struct attempt *attempt, struct delivery_job *first)
{
    attempt->publisher = worker_context_get_publisher(attempt->worker, attempt->subscription->queue);
    for (struct delivery_job *job = first; job; job = find_included_job(STAILQ_NEXT(job, entries)))
        queue_job(attempt, job);
    attempt->next_to_confirm = find_included_job(first);
    if (!attempt->next_to_confirm)
        finish_async(attempt, (struct outcome){.kind = OUTCOME_DELIVERED});
}

static void on_job_prepared(void *context)
{
    struct attempt *attempt = context;
    if (--attempt->pending_job_count > 0)
        return;
    struct delivery_job *first = find_included_job(STAILQ_FIRST(attempt->jobs)), *failed = first;
    while (failed && !failed->stages.failure)
        failed = find_included_job(STAILQ_NEXT(failed, entries));
    if (failed)
        finish_async(attempt, *failed->stages.failure);
    else if (!first)
        finish_async(attempt, (struct outcome){.kind = OUTCOME_BROKEN});
    else if (!may_send(attempt))
        finish_async(attempt, (struct outcome){.kind = OUTCOME_WITHHELD});
    else if (attempt->subscription->target == TARGET_ORCHESTRATION)
        attempt->orchestration = event_stages_start_orchestration(&first->stages, on_orchestration_done, attempt);
    else if (attempt->subscription->queue)
        queue_jobs(attempt, first);
    else
        send_request(attempt, first);
}

struct attempt *attempt_start(struct worker_context *worker, const struct subscription *subscription,
                              struct delivery_job_list *jobs, struct delivery_job_list *postponed, int number,
                              const struct attempt_handlers *handlers, void *context)
{
    struct attempt *attempt = memory_new(sizeof *attempt);
    *attempt = (struct attempt){.worker = worker,
                                .model = model_retain(worker_context_get_model(worker)),
                                .subscription = subscription,
                                .jobs = jobs,
                                .postponed = postponed,
                                .number = number,
                                .handlers = handlers,
                                .context = context,
                                .pull_transfer = {worker, .subscription = subscription},
                                .pending_job_count = 1};
    for (struct delivery_job *job = STAILQ_FIRST(jobs); job; job = STAILQ_NEXT(job, entries))
        attempt->pending_job_count += !delivery_job_run_stages(job, worker, subscription, on_job_prepared, attempt);
    on_job_prepared(attempt);
    return attempt;
}
