#include "webr-worker/delivery/delivery_batch.h"

#include <sys/param.h>

#include "common/core/delivery/retry_limits.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

#define DISCARD_REASON "its dead letter was discarded by an operator"

const struct delivery *delivery_batch_get_first(const struct delivery_batch *batch)
{
    return STAILQ_EMPTY(&batch->jobs) ? nullptr : &STAILQ_FIRST(&batch->jobs)->delivery;
}

bool delivery_batch_can_load(const struct delivery_batch *batch)
{
    size_t size = 0;
    const struct delivery_job *job;
    STAILQ_FOREACH (job, &batch->jobs, entries)
        size += delivery_job_get_load_size(job->ref);
    job = STAILQ_FIRST(&batch->jobs);
    return !job || pack_store_can_load(job->ref->pack->store, size, batch->retry.history.attempts > 0);
}

static bool load_jobs(struct delivery_batch *batch)
{
    struct delivery_job *job;
    STAILQ_FOREACH (job, &batch->jobs, entries)
        if (!delivery_job_load(job->ref))
            return false;
    return true;
}

void delivery_batch_unload(struct delivery_batch *batch)
{
    struct delivery_job *job;
    STAILQ_FOREACH (job, &batch->jobs, entries)
        delivery_job_unload(job);
    STAILQ_FOREACH (job, &batch->postponed, entries)
        delivery_job_unload(job);
}

/* The time for which the pack has been held is a lower bound that wall-clock errors cannot affect. */
static int64_t get_age_ms(const struct delivery_batch *batch)
{
    const struct delivery_job *first = STAILQ_FIRST(&batch->jobs);
    if (first->delivery.replay_generation != 0)
        return 0;
    int64_t steady_ms = clock_get_steady_ms();
    int64_t now_ms = expiry_clock_get_now(batch->ttl_clock, clock_get_wall_ms(), steady_ms);
    return MAX(now_ms - first->delivery.event.accepted_ms, steady_ms - first->ref->pack->received_ms);
}

static void on_retry_timer(void *context)
{
    struct delivery_batch *batch = context;
    batch->state = BATCH_DUE;
    batch->handlers->changed(batch->context, batch);
}

void delivery_batch_wait_retry(struct delivery_batch *batch, int64_t delay_ms)
{
    if (!batch->retry_timer)
        batch->retry_timer = timer_new(batch->recorder->worker->daemon->loop, on_retry_timer, batch);
    delivery_batch_unload(batch);
    batch->state = BATCH_RETRY_WAIT;
    batch->next_attempt_ms = clock_get_wall_ms() + delay_ms;
    /* libuv caches the time at the start of each iteration, and the delay must never be shorter than Retry-After. */
    uv_update_time(batch->recorder->worker->daemon->loop);
    timer_start(batch->retry_timer, delay_ms + (delay_ms > 0));
}

/* Makes the remainder of a split batch the next batch, with a new retry state. */
static void resume_postponed_jobs(struct delivery_batch *batch)
{
    STAILQ_CONCAT(&batch->jobs, &batch->postponed);
    batch->retry = (struct retry_state){};
    batch->next_attempt_ms = 0;
    batch->is_skipped = false;
    buffer_clear(&batch->last_failure);
}

static void drop_discarded_jobs(struct outcome_recorder *recorder, struct delivery_job_list *jobs)
{
    struct delivery_job_list kept = STAILQ_HEAD_INITIALIZER(kept);
    for (struct delivery_job *job; (job = delivery_job_list_pop(jobs));) {
        if (job->is_discarded)
            outcome_recorder_settle(
                recorder, job, RECORD_DROPPED,
                &(struct attempt_report){.outcome = &(struct outcome){.detail = SPAN(DISCARD_REASON)}});
        else
            STAILQ_INSERT_TAIL(&kept, job, entries);
    }
    STAILQ_CONCAT(jobs, &kept);
}

/* Derives `state` from the remaining jobs. The batch advances only once all its dead letters are confirmed. */
static void update_state(struct delivery_batch *batch)
{
    drop_discarded_jobs(batch->recorder, &batch->jobs);
    drop_discarded_jobs(batch->recorder, &batch->postponed);
    if (batch->retry_timer)
        timer_stop(batch->retry_timer);
    if (STAILQ_EMPTY(&batch->jobs) && STAILQ_EMPTY(&batch->dead_letters) && !STAILQ_EMPTY(&batch->postponed))
        resume_postponed_jobs(batch);
    if (!STAILQ_EMPTY(&batch->dead_letters))
        batch->state = BATCH_DEAD_LETTERING;
    else if (STAILQ_EMPTY(&batch->jobs))
        batch->state = BATCH_SETTLED;
    else
        delivery_batch_wait_retry(batch, retry_wait_get_remaining_ms(&batch->retry.wait));
}

/* Never reports a failure, because batches are destroyed before the dead-letter queue. */
static void on_dead_letter_confirmed(void *context, bool)
{
    struct delivery_batch *batch = context;
    outcome_recorder_settle(batch->recorder, delivery_job_list_pop(&batch->dead_letters), RECORD_DEAD, nullptr);
    update_state(batch);
    batch->handlers->changed(batch->context, batch);
}

static void publish_dead_letter(struct delivery_batch *batch, struct delivery_job *job, struct span reason)
{
    AUTO_FREE char *status = memory_format("HTTP %d", batch->retry.last_status);
    struct dead_letter dead_letter = {.delivery = job->delivery,
                                      .destination = batch->recorder->destination,
                                      .reason = reason,
                                      .last_outcome = span_of(batch->retry.last_status ? status : "no answer"),
                                      .attempts = batch->retry.history.attempts,
                                      .last_attempt_ms = batch->last_attempt_ms};
    dead_letter.delivery.failure = SPAN_ABSENT;
    STAILQ_INSERT_TAIL(&batch->dead_letters, job, entries);
    dead_letter_queue_add(batch->recorder->worker->dead_queue, &dead_letter, on_dead_letter_confirmed, batch);
}

static void publish_dead_letters(struct delivery_batch *batch, struct span reason)
{
    if (!load_jobs(batch))
        return;
    for (struct delivery_job *job; (job = delivery_job_list_pop(&batch->jobs));)
        publish_dead_letter(batch, job, reason);
}

static void save_retry_state(struct delivery_batch *batch, struct span dead_letter_reason)
{
    struct retry_state state = batch->retry;
    state.dead_letter_reason = dead_letter_reason;
    state.last_failure = buffer_span(&batch->last_failure);
    state.batch_count = 0;
    for (const struct delivery_job *job = STAILQ_FIRST(&batch->jobs); job; job = STAILQ_NEXT(job, entries))
        state.batch_count++;
    retry_state_save(batch->recorder, STAILQ_FIRST(&batch->jobs), &state);
}

/* Saves `reason` first: a dead letter's confirm may be slow, and a restart meanwhile must not resend the request. */
static void dead_letter_jobs(struct delivery_batch *batch, struct span reason)
{
    if (batch->retry.history.attempts > 0)
        save_retry_state(batch, reason);
    publish_dead_letters(batch, reason);
}

void delivery_batch_dead_letter(struct delivery_batch *batch, struct span reason)
{
    AUTO_BUFFER text = {};
    buffer_add(&text, reason);
    if (batch->last_failure.size > 0)
        buffer_format(&text, "; the last attempt: %.*s", SPAN_PRINT(buffer_span(&batch->last_failure)));
    dead_letter_jobs(batch, buffer_span(&text));
    update_state(batch);
}

/* The streak is journalled, because the next run rereads the newest outcomes, and those can only reset it. */
static void set_consecutive_count(struct delivery_batch *batch, uint64_t streak)
{
    struct worker_context *worker = batch->recorder->worker;
    struct span route = delivery_batch_get_first(batch)->route;
    if (worker_state_get_number(worker->state_db, STATE_STREAK, route) == streak)
        return;
    worker_state_set_number(worker->state_db, STATE_STREAK, route, streak);
    journal_write(worker->daemon->journal, &(struct record){RECORD_STREAK, .route = route, .generation = streak});
}

void delivery_batch_skip(struct delivery_batch *batch)
{
    batch->is_skipped = true;
    if (batch->state != BATCH_DUE && batch->state != BATCH_RETRY_WAIT)
        return;
    set_consecutive_count(batch, 0);
    delivery_batch_dead_letter(batch, SPAN(SKIP_REASON));
}

bool delivery_batch_has_job(const struct delivery_batch *batch, const struct delivery_job *job)
{
    const struct delivery_job_list *const lists[] = {&batch->jobs, &batch->postponed};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (const struct delivery_job *listed = STAILQ_FIRST(lists[i]); listed; listed = STAILQ_NEXT(listed, entries))
            if (listed == job)
                return true;
    return false;
}

bool delivery_batch_drop_discarded(struct delivery_batch *batch)
{
    if (batch->state == BATCH_ATTEMPTING)
        return false;
    update_state(batch);
    batch->handlers->changed(batch->context, batch);
    return true;
}

/* Settles the jobs to which the attempt's outcome does not apply. */
static void settle_excluded_jobs(struct delivery_batch *batch, const struct attempt_report *report)
{
    struct delivery_job_list included = STAILQ_HEAD_INITIALIZER(included);
    for (struct delivery_job *job; (job = delivery_job_list_pop(&batch->jobs));) {
        if (attempt_includes_job(job))
            STAILQ_INSERT_TAIL(&included, job, entries);
        else if (job->stages.failure)
            publish_dead_letter(batch, job, job->stages.failure->detail);
        else
            outcome_recorder_settle(
                batch->recorder, job, RECORD_DROPPED,
                &(struct attempt_report){&(struct outcome){.detail = job->stages.result->drop_reason}, report->attempt,
                                         0, report->member});
    }
    STAILQ_CONCAT(&batch->jobs, &included);
}

static void dead_letter_after_failure(struct delivery_batch *batch, const struct outcome *outcome, int streak)
{
    if (outcome->kind != OUTCOME_BROKEN)
        set_consecutive_count(batch, outcome_is_endpoint_fault(outcome) ? (uint64_t)streak + 1 : 0);
    int attempts = batch->retry.history.attempts;
    if (attempts > 1)
        buffer_format(&batch->last_failure, " (after %d attempts)", attempts);
    dead_letter_jobs(batch, buffer_span(&batch->last_failure));
}

static void schedule_retry(struct delivery_batch *batch, const struct subscription *subscription,
                           const struct outcome *outcome, struct retry_decision decision)
{
    const struct event *event = &delivery_batch_get_first(batch)->event;
    bool is_group = batch->member_count > 0;
    batch->retry.is_holding = decision.action == RETRY_HOLD;
    batch->retry.is_endpoint_down = batch->retry.is_holding || outcome->kind == OUTCOME_UNAVAILABLE;
    batch->next_attempt_ms = batch->last_attempt_ms + (is_group ? 0 : decision.delay_ms);
    batch->retry.wait = retry_wait_start(subscription, is_group ? 0 : decision.delay_ms);
    batch->retry.has_retry_after = outcome->retry_after_ms > 0;
    save_retry_state(batch, SPAN_ABSENT);
    struct error next_step;
    if (is_group)
        error_set(&next_step, "retrying with the group's next free member");
    else
        error_set(&next_step, "%sretrying in %.10g s",
                  batch->retry.is_holding ? "the endpoint seems at fault, so its backlog is held; " : "",
                  (double)decision.delay_ms / SECOND_MS);
    log_warning("%s: attempt %d at event %.*s (%.*s) failed: %s; %s", subscription->label,
                batch->retry.history.attempts, SPAN_PRINT(event->id), SPAN_PRINT(event->name),
                buffer_text(&batch->last_failure), next_step.text);
}

static void handle_failure(struct delivery_batch *batch, const struct subscription *subscription,
                           const struct attempt_report *report)
{
    const struct delivery *first = delivery_batch_get_first(batch);
    struct retry_input input = {
        &subscription->retry,
        report->outcome,
        batch->retry.history,
        get_age_ms(batch),
        (int)worker_state_get_number(batch->recorder->worker->state_db, STATE_STREAK, first->route),
        batch->member_count,
        crypto_get_random_number()};
    struct retry_decision decision = retry_get_decision(&input);
    bool is_last = decision.action == RETRY_DEAD_LETTER || batch->is_skipped;
    buffer_clear(&batch->last_failure);
    outcome_describe(report->outcome, &batch->last_failure);
    if (!is_last)
        schedule_retry(batch, subscription, report->outcome, decision);
    for (const struct delivery_job *job = STAILQ_FIRST(&batch->jobs); job; job = STAILQ_NEXT(job, entries))
        outcome_recorder_add_failure(batch->recorder, job, report, is_last ? 0 : batch->next_attempt_ms);
    if (batch->is_skipped) {
        set_consecutive_count(batch, 0);
        delivery_batch_dead_letter(batch, SPAN(SKIP_REASON));
    } else if (is_last) {
        dead_letter_after_failure(batch, report->outcome, input.consecutive_dead_letters);
    }
}

static void handle_success(struct delivery_batch *batch, const struct subscription *subscription,
                           const struct attempt_report *report)
{
    set_consecutive_count(batch, 0);
    const struct event *event = &delivery_batch_get_first(batch)->event;
    if (report->attempt > 1 || log_is_debug())
        log_write(report->attempt > 1 ? LOG_LEVEL_INFO : LOG_LEVEL_DEBUG,
                  "%s: delivered event %.*s (%.*s) at attempt %d", subscription->label, SPAN_PRINT(event->id),
                  SPAN_PRINT(event->name), report->attempt);
    outcome_recorder_settle_delivered(batch->recorder, &batch->jobs, report);
}

static void on_attempt_done(void *context, const struct subscription *subscription, const struct outcome *outcome)
{
    struct delivery_batch *batch = context;
    batch->attempt = nullptr;
    batch->handlers->attempted(batch->context, subscription, outcome);
    if (outcome->kind != OUTCOME_WITHHELD) {
        retry_count_attempt(&batch->retry.history, outcome);
        batch->retry.last_status = outcome->status;
        batch->last_attempt_ms = clock_get_wall_ms();
        struct attempt_report report = {outcome, batch->retry.history.attempts,
                                        clock_get_steady_ms() - batch->attempt_started_ms,
                                        span_of(batch->member_count > 0 ? subscription->label : nullptr)};
        settle_excluded_jobs(batch, &report);
        if (delivery_batch_get_first(batch))
            (outcome->kind == OUTCOME_DELIVERED ? handle_success : handle_failure)(batch, subscription, &report);
    }
    update_state(batch);
    batch->handlers->changed(batch->context, batch);
}

static bool may_send(void *context, bool is_repeatable)
{
    struct delivery_batch *batch = context;
    return batch->handlers->may_send(batch->context, is_repeatable);
}

void delivery_batch_start_attempt(struct delivery_batch *batch, const struct subscription *subscription)
{
    static const struct attempt_handlers handlers = {may_send, on_attempt_done};
    if (!load_jobs(batch))
        return;
    batch->attempt_started_ms = clock_get_steady_ms();
    batch->retry.wait = (struct retry_wait){};
    if (subscription->retry.ttl_ms > 0 &&
        retry_limits_check(&subscription->retry, batch->retry.history.attempts, get_age_ms(batch)).is_expired) {
        delivery_batch_dead_letter(batch, SPAN("its ttl has passed"));
        return;
    }
    if (subscription->batch_max_events > 0 && !subscription->queue)
        save_retry_state(batch, SPAN_ABSENT);
    batch->state = BATCH_ATTEMPTING;
    batch->attempt = attempt_start(batch->recorder->worker, subscription, &batch->jobs, &batch->postponed,
                                   batch->retry.history.attempts + 1, &handlers, batch);
}

struct delivery_batch *delivery_batch_create(struct outcome_recorder *recorder, struct delivery_job_list *jobs,
                                             const struct delivery_batch_handlers *handlers, void *context)
{
    struct delivery_batch *batch = memory_new(sizeof *batch);
    *batch = (struct delivery_batch){.recorder = recorder,
                                     .handlers = handlers,
                                     .context = context,
                                     .retry = retry_state_load(recorder, STAILQ_FIRST(jobs))};
    STAILQ_INIT(&batch->jobs);
    STAILQ_INIT(&batch->dead_letters);
    STAILQ_INIT(&batch->postponed);
    STAILQ_CONCAT(&batch->jobs, jobs);
    if (batch->retry.dead_letter_reason.size > 0 || batch->retry.last_failure.size == 0)
        batch->retry.is_holding = batch->retry.is_endpoint_down = false;
    if (batch->retry.dead_letter_reason.size > 0) {
        publish_dead_letters(batch, batch->retry.dead_letter_reason);
        update_state(batch);
    } else if (batch->retry.last_failure.size > 0) {
        buffer_add(&batch->last_failure, batch->retry.last_failure);
        if (retry_wait_get_remaining_ms(&batch->retry.wait) > 0)
            update_state(batch);
    }
    return batch;
}

void delivery_batch_take_jobs(struct delivery_batch *batch, struct delivery_job_list *jobs)
{
    STAILQ_CONCAT(&batch->jobs, &batch->postponed);
    const struct delivery_job *job;
    STAILQ_FOREACH (job, &batch->jobs, entries)
        map_remove(&batch->recorder->in_progress, occurrence_id_span(&job->id));
    STAILQ_CONCAT(jobs, &batch->jobs);
}

void delivery_batch_destroy(struct delivery_batch *batch)
{
    attempt_cancel(batch->attempt);
    if (!STAILQ_EMPTY(&batch->dead_letters))
        dead_letter_queue_cancel_callbacks(batch->recorder->worker->dead_queue, batch);
    STAILQ_CONCAT(&batch->jobs, &batch->dead_letters);
    STAILQ_CONCAT(&batch->jobs, &batch->postponed);
    for (struct delivery_job *job; (job = delivery_job_list_pop(&batch->jobs));)
        outcome_recorder_abandon(batch->recorder, job);
    timer_free(batch->retry_timer);
    buffer_free(&batch->last_failure);
    free(batch);
}
