#include "webr-worker/consumer/scheduler.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "webr-worker/consumer/attempt_planner.h"
#include "webr-worker/consumer/batch_builder.h"
#include "webr-worker/consumer/stuck_batches.h"

/* With order_by, the count of retrying keys may reach this multiple of the concurrency before other keys wait. */
enum { BATCHES_PER_SLOT = 8 };
enum { TIME_SLICE_MS = 2, BROKER_WAIT_MS = 100, LEDGER_WAIT_MS = 1000, REBUILD_WAIT_MS = 100, MEMORY_WAIT_MS = 20 };

struct scheduler {
    const struct scheduler_handlers *handlers;
    void *context;
    struct destination_config config;
    struct outcome_recorder recorder;
    struct side_queues *side_queues;
    struct attempt_planner planner;
    struct state_reporter reporter;
    struct expiry_clock ttl_clock;
    struct delivery_batch_list batches; /* replays first, then oldest first */
    size_t batch_count, attempt_count;
    const struct queue_consumer *last_served; /* in the current pass, or NULL */
    bool is_running, is_halt_pending, is_discarding;
    struct timer *timer;
};

static void end_batch(struct scheduler *scheduler, struct delivery_batch *batch)
{
    TAILQ_REMOVE(&scheduler->batches, batch, entries);
    scheduler->batch_count--;
    batch->consumer->batch_count--;
    lanes_release(&batch->consumer->window.lanes, batch->lane);
    delivery_batch_destroy(batch);
}

static bool is_in_flight(const struct delivery_batch *batch)
{
    return batch->state == BATCH_ATTEMPTING || batch->state == BATCH_DEAD_LETTERING;
}

static bool may_send(void *context, bool is_repeatable)
{
    struct scheduler *scheduler = context;
    return scheduler->handlers->is_owner(scheduler->context) &&
           (scheduler->is_running ? !scheduler->config.is_paused : !is_repeatable);
}

static void on_attempted(void *context, const struct subscription *subscription, const struct outcome *outcome)
{
    struct scheduler *scheduler = context;
    scheduler->attempt_count--;
    attempt_planner_end_attempt(&scheduler->planner, subscription, outcome);
}

static void run_scheduler(void *context);

static void on_batch_changed(void *context, struct delivery_batch *batch)
{
    struct scheduler *scheduler = context;
    if (batch->state == BATCH_SETTLED)
        end_batch(scheduler, batch);
    run_scheduler(scheduler);
}

/* Returns false if `batch` must wait. */
static bool dispatch_batch(struct scheduler *scheduler, struct delivery_batch *batch)
{
    int64_t wait_ms = delivery_batch_can_load(batch)
                          ? attempt_planner_dispatch_batch(&scheduler->planner, &scheduler->config, batch)
                          : MEMORY_WAIT_MS;
    if (batch->state == BATCH_DUE)
        delivery_batch_unload(batch);
    if (batch->state == BATCH_ATTEMPTING) {
        scheduler->attempt_count++;
        scheduler->last_served = batch->consumer;
    }
    if (wait_ms > 0)
        timer_start(scheduler->timer, wait_ms);
    return batch->state != BATCH_DUE;
}

/* Dispatches the due batches of `consumer`. Returns the maximum number of batches that the consumer may have. */
static size_t continue_batches(struct scheduler *scheduler, const struct queue_consumer *consumer)
{
    size_t concurrency = scheduler->config.concurrency;
    size_t max_count = scheduler->config.order_by ? concurrency * BATCHES_PER_SLOT : concurrency;
    if (scheduler->batch_count == scheduler->attempt_count)
        return max_count;
    struct delivery_batch *batch;
    TAILQ_FOREACH (batch, &scheduler->batches, entries) {
        if (batch->consumer != consumer)
            continue;
        if (batch->state == BATCH_DUE && (scheduler->attempt_count >= concurrency || !dispatch_batch(scheduler, batch)))
            return 0;
        if (batch->retry.is_endpoint_down)
            max_count = concurrency;
    }
    return max_count;
}

/* Evaluates suspended jobs' deferred filters one job at a time, so that one destination cannot occupy every thread. */
static void run_deferred_filters(struct scheduler *scheduler, struct lanes *lanes)
{
    struct delivery_ref *ref;
    while ((ref = lanes_peek_suspended(lanes)) && ref->job->delivery.deferred_filters.size == 0)
        lanes_resume_oldest(lanes);
    if (ref && !delivery_job_can_load(ref))
        timer_start(scheduler->timer, MEMORY_WAIT_MS);
    else if (ref && delivery_job_load(ref))
        delivery_job_run_stages(ref->job, scheduler->recorder.worker, nullptr, run_scheduler, scheduler);
}

/* Only the lane of the next job waits for that job's deferred filters. */
static void suspend_next_job(struct scheduler *scheduler, struct lanes *lanes)
{
    if (lanes->suspended.count > 0)
        delivery_job_unload(lanes_peek(lanes)->job);
    lanes_suspend_next(lanes);
    run_deferred_filters(scheduler, lanes);
}

static bool has_replays(const struct queue_consumer *consumer)
{
    return consumer->id.role == QUEUE_ROLE_REPLAY || consumer->id.role == QUEUE_ROLE_HELD_REPLAY;
}

/* Replays come first, because the status reports the first stuck batch in the list. */
static void insert_batch(struct scheduler *scheduler, struct delivery_batch *batch)
{
    struct delivery_batch *next = has_replays(batch->consumer) ? TAILQ_FIRST(&scheduler->batches) : nullptr;
    while (next && has_replays(next->consumer))
        next = TAILQ_NEXT(next, entries);
    if (next)
        TAILQ_INSERT_BEFORE(next, batch, entries);
    else
        TAILQ_INSERT_TAIL(&scheduler->batches, batch, entries);
    scheduler->batch_count++;
    batch->consumer->batch_count++;
    batch->consumer->awaits_moved_delivery = false;
}

static void begin_batches(struct scheduler *scheduler, struct queue_consumer *consumer, size_t max_count)
{
    static const struct delivery_batch_handlers handlers = {may_send, on_attempted, on_batch_changed};
    int64_t slice_end_ms = 0;
    struct lanes *lanes = &consumer->window.lanes;
    run_deferred_filters(scheduler, lanes);
    while (consumer->batch_count + lanes->suspended.count < max_count &&
           scheduler->attempt_count < scheduler->config.concurrency) {
        if (ledger_is_rebuilding(scheduler->recorder.worker->ledger)) {
            timer_start(scheduler->timer, REBUILD_WAIT_MS);
            return;
        }
        struct delivery_job_list jobs = STAILQ_HEAD_INITIALIZER(jobs);
        struct lane *lane;
        enum batch_builder_result result = batch_builder_take_next(consumer, scheduler->side_queues, &scheduler->config,
                                                                   &scheduler->recorder, &jobs, &lane);
        if (result == BUILD_NEEDS_FILTERS) {
            suspend_next_job(scheduler, lanes);
            continue;
        }
        if (result == BUILD_OVER_BUDGET)
            timer_start(scheduler->timer, MEMORY_WAIT_MS);
        if (result != BUILD_AGAIN && result != BUILD_READY)
            return;
        if (result == BUILD_AGAIN) {
            slice_end_ms = slice_end_ms ? slice_end_ms : clock_get_steady_ms() + TIME_SLICE_MS;
            if (clock_get_steady_ms() <= slice_end_ms)
                continue;
            timer_start(scheduler->timer, 0);
            return;
        }
        struct delivery_batch *batch = delivery_batch_create(&scheduler->recorder, &jobs, &handlers, scheduler);
        batch->consumer = consumer;
        batch->lane = lane;
        batch->ttl_clock = &scheduler->ttl_clock;
        insert_batch(scheduler, batch);
        /* A hold restored from an earlier run may require moving the batch to a hold queue. */
        if (batch->retry.is_holding)
            timer_start(scheduler->timer, 0);
        if (batch->state == BATCH_DUE && !dispatch_batch(scheduler, batch))
            return;
    }
}

static void move_batch(struct scheduler *scheduler, struct delivery_batch *batch, struct queue_consumer *hold)
{
    struct delivery_job_list jobs = STAILQ_HEAD_INITIALIZER(jobs);
    delivery_batch_take_jobs(batch, &jobs);
    end_batch(scheduler, batch);
    bool joins_previous = false;
    for (struct delivery_job *job; (job = delivery_job_list_pop(&jobs)); joins_previous = true)
        mover_add_ref(hold->mover, job->ref, joins_previous);
    hold->awaits_moved_delivery = hold->batch_count == 0;
}

/* Removes the batches that must release their lanes: orphans, and those that belong in a hold queue. */
static void evict_batches(struct scheduler *scheduler)
{
    struct side_queues *side_queues = scheduler->side_queues;
    bool has_other_subscriptions = !scheduler->config.is_group && scheduler->config.member_count > 1;
    TAILQ_FOREACH_SAFE (batch, &scheduler->batches, entries) {
        struct queue_consumer *consumer = batch->consumer;
        if (is_in_flight(batch))
            continue;
        if (consumer->has_orphans) {
            end_batch(scheduler, batch);
            continue;
        }
        if (!delivery_batch_get_first(batch) || (consumer != side_queues->main && consumer != side_queues->replay))
            continue;
        struct span route = delivery_batch_get_first(batch)->route;
        struct queue_consumer *hold = side_queues_find_hold(side_queues, consumer, route);
        if (!hold && batch->retry.is_holding && has_other_subscriptions) {
            hold = side_queues_start_hold(side_queues, consumer, route);
            timer_start(scheduler->timer, 0); /* for the route's batches earlier in the list */
        }
        if (hold)
            move_batch(scheduler, batch, hold);
    }
}

/* If ordered, replays and other deliveries never overlap. If unordered, a replay has priority only until it fails. */
static bool must_wait_for_order(const struct scheduler *scheduler, const struct queue_consumer *consumer)
{
    const struct side_queues *side_queues = scheduler->side_queues;
    const struct delivery_batch *batch;
    if (consumer->id.role == QUEUE_ROLE_REPLAY) {
        TAILQ_FOREACH (batch, &scheduler->batches, entries)
            if (scheduler->config.is_ordered && batch->state == BATCH_ATTEMPTING && !has_replays(batch->consumer))
                return true;
        return false;
    }
    if (side_queues_has_held_replay(side_queues, consumer))
        return true;
    if (has_replays(consumer) || !side_queues->replay || side_queues->is_replay_suspended)
        return false;
    TAILQ_FOREACH (batch, &scheduler->batches, entries)
        if (!scheduler->config.is_ordered && batch->consumer == side_queues->replay && batch->last_failure.size > 0)
            return false;
    return true;
}

static void serve_consumer(struct scheduler *scheduler, struct queue_consumer *consumer)
{
    consumer->has_orphans = consumer->has_orphans && consumer->batch_count > 0;
    if (!consumer->channel || consumer->has_orphans || consumer->window.store.is_damaged)
        return;
    consumer->window.lanes.is_ordered = scheduler->config.is_ordered;
    begin_batches(scheduler, consumer, continue_batches(scheduler, consumer));
}

/* The queues share the concurrency and the rate limit round-robin. */
static void serve_consumers(struct scheduler *scheduler)
{
    struct queue_consumer_list *consumers = &scheduler->side_queues->consumers;
    if (scheduler->batch_count != scheduler->attempt_count)
        evict_batches(scheduler);
    struct queue_consumer *consumer = TAILQ_FIRST(consumers);
    if (!TAILQ_NEXT(consumer, entries)) {
        serve_consumer(scheduler, consumer);
        return;
    }
    scheduler->last_served = nullptr;
    TAILQ_FOREACH (consumer, consumers, entries)
        if (!must_wait_for_order(scheduler, consumer))
            serve_consumer(scheduler, consumer);
    for (consumer = nullptr; consumer != scheduler->last_served;) {
        consumer = TAILQ_FIRST(consumers);
        TAILQ_REMOVE(consumers, consumer, entries);
        TAILQ_INSERT_TAIL(consumers, consumer, entries);
    }
}

static bool is_held_delivery_in_transit(const struct scheduler *scheduler)
{
    const struct queue_consumer *consumer;
    TAILQ_FOREACH (consumer, &scheduler->side_queues->consumers, entries)
        if (consumer->awaits_moved_delivery && consumer->channel && !must_wait_for_order(scheduler, consumer))
            return true;
    return false;
}

static bool has_damaged_pack(const struct scheduler *scheduler)
{
    const struct queue_consumer *consumer;
    TAILQ_FOREACH (consumer, &scheduler->side_queues->consumers, entries)
        if (consumer->window.store.is_damaged)
            return true;
    return false;
}

static void report_halt(struct scheduler *scheduler)
{
    const struct delivery_batch *batch;
    TAILQ_FOREACH (batch, &scheduler->batches, entries)
        if (is_in_flight(batch))
            return;
    scheduler->is_halt_pending = false;
    scheduler->handlers->halted(scheduler->context);
}

static void run_scheduler(void *context)
{
    struct scheduler *scheduler = context;
    if (scheduler->is_discarding)
        return;
    if (scheduler->is_halt_pending)
        report_halt(scheduler);
    if (!scheduler->is_running || !scheduler->handlers->is_owner(scheduler->context))
        return;
    if (!ledger_has_capacity(scheduler->recorder.worker->ledger))
        timer_start(scheduler->timer, LEDGER_WAIT_MS);
    else if (!fencing_may_send(scheduler->recorder.worker->fencing))
        timer_start(scheduler->timer, BROKER_WAIT_MS);
    else if (!scheduler->config.is_paused)
        serve_consumers(scheduler);
    /* Do not report DESTINATION_FLOWING while a held delivery is in transit between two queues. */
    if (scheduler->side_queues->hold_count > 0 && scheduler->batch_count == scheduler->attempt_count &&
        !scheduler->config.is_paused && is_held_delivery_in_transit(scheduler))
        return;
    bool is_flowing =
        scheduler->batch_count == scheduler->attempt_count && scheduler->reporter.state == DESTINATION_FLOWING;
    state_reporter_update(&scheduler->reporter, &scheduler->recorder, is_flowing ? nullptr : &scheduler->batches,
                          scheduler->config.is_paused, &scheduler->planner);
}

void scheduler_wake(struct scheduler *scheduler)
{
    timer_start(scheduler->timer, 0);
}

struct scheduler *scheduler_create(struct side_queues *side_queues, struct endpoint_validator *validator,
                                   const struct scheduler_handlers *handlers, void *context)
{
    struct worker_context *worker = side_queues->worker;
    struct scheduler *scheduler = memory_new(sizeof *scheduler);
    *scheduler = (struct scheduler){.handlers = handlers,
                                    .context = context,
                                    .recorder = {.worker = worker, .destination = side_queues->main->destination},
                                    .side_queues = side_queues,
                                    .planner = {.worker = worker, .validator = validator},
                                    .timer = timer_new(worker->daemon->loop, run_scheduler, scheduler)};
    TAILQ_INIT(&scheduler->batches);
    expiry_clock_init(&scheduler->ttl_clock, 0, clock_get_wall_ms(), clock_get_steady_ms());
    scheduler_update_model(scheduler);
    return scheduler;
}

static void end_all_batches(struct scheduler *scheduler)
{
    TAILQ_FOREACH_SAFE (batch, &scheduler->batches, entries)
        end_batch(scheduler, batch);
}

void scheduler_destroy(struct scheduler *scheduler)
{
    end_all_batches(scheduler);
    map_free(&scheduler->recorder.in_progress, nullptr);
    attempt_planner_free(&scheduler->planner);
    destination_config_free(&scheduler->config);
    timer_free(scheduler->timer);
    free(scheduler);
}

void scheduler_continue(struct scheduler *scheduler)
{
    if (scheduler->is_running)
        run_scheduler(scheduler);
}

void scheduler_resume(struct scheduler *scheduler)
{
    /* Only batches whose packs the broker requeued remain, and their deliveries have been redelivered. */
    end_all_batches(scheduler);
    scheduler->side_queues->main->has_orphans = false;
    scheduler->side_queues->main->window.store.is_damaged = false;
    scheduler->reporter = (struct state_reporter){};
    scheduler->is_running = true;
    scheduler_wake(scheduler);
}

void scheduler_halt(struct scheduler *scheduler)
{
    scheduler->is_running = false;
    scheduler->is_halt_pending = true;
    scheduler_wake(scheduler);
}

bool scheduler_update_model(struct scheduler *scheduler)
{
    struct destination_config previous = scheduler->config;
    scheduler->config = destination_config_load(scheduler->recorder.worker, scheduler->recorder.destination);
    attempt_planner_update_model(&scheduler->planner, &scheduler->config);
    /* Editing a subscription or resuming a subscriber ends the back-off. */
    bool is_resumed = previous.is_paused && !scheduler->config.is_paused;
    if (is_resumed)
        retry_state_clear_delays(&scheduler->recorder, false);
    struct delivery_batch *batch;
    TAILQ_FOREACH (batch, &scheduler->batches, entries) {
        if (batch->state != BATCH_RETRY_WAIT)
            continue;
        const struct subscription *subscription =
            model_find_subscription(scheduler->config.model, delivery_batch_get_first(batch)->route);
        if ((is_resumed && !batch->retry.has_retry_after) || !retry_wait_applies_to(&batch->retry.wait, subscription))
            delivery_batch_wait_retry(batch, 0);
    }
    bool can_continue = !scheduler->is_running || (destination_config_has_same_lanes(&scheduler->config, &previous) &&
                                                   !has_damaged_pack(scheduler));
    destination_config_free(&previous);
    scheduler_wake(scheduler);
    return can_continue;
}

void scheduler_retry_now(struct scheduler *scheduler)
{
    struct delivery_batch *batch;
    TAILQ_FOREACH (batch, &scheduler->batches, entries)
        if (batch->state == BATCH_RETRY_WAIT)
            delivery_batch_wait_retry(batch, 0);
    retry_state_clear_delays(&scheduler->recorder, true);
    attempt_planner_clear_delays(&scheduler->planner, &scheduler->config);
    scheduler_wake(scheduler);
}

bool scheduler_discard_job(struct scheduler *scheduler, struct delivery_job *job)
{
    job->is_discarded = true;
    struct delivery_batch *batch = TAILQ_FIRST(&scheduler->batches);
    while (batch && !delivery_batch_has_job(batch, job))
        batch = TAILQ_NEXT(batch, entries);
    /* The next delivery must not start yet: the next record of the same journal batch may discard it too. */
    scheduler->is_discarding = true;
    bool is_dropped = batch && delivery_batch_drop_discarded(batch);
    scheduler->is_discarding = false;
    scheduler_wake(scheduler);
    return is_dropped;
}

struct scheduler_status scheduler_get_status(const struct scheduler *scheduler)
{
    struct scheduler_status status = {scheduler->reporter.state, &scheduler->recorder,
                                      .in_flight = scheduler->attempt_count,
                                      .is_retired = scheduler->config.is_retired};
    const struct queue_consumer *consumer;
    TAILQ_FOREACH (consumer, &scheduler->side_queues->consumers, entries) {
        const struct held_pack *oldest = TAILQ_FIRST(&consumer->window.store.packs);
        if (oldest && (status.pack_count == 0 || oldest->accepted_ms < status.oldest_accepted_ms))
            status.oldest_accepted_ms = oldest->accepted_ms;
        status.pack_count += consumer->window.store.count;
    }
    return status;
}

static bool is_loading(const struct scheduler *scheduler)
{
    const struct side_queues *side_queues = scheduler->side_queues;
    struct queue_consumer *consumer;
    TAILQ_FOREACH (consumer, &side_queues->consumers, entries) {
        if (!consumer->channel || consumer->batch_count > 0 || must_wait_for_order(scheduler, consumer))
            continue;
        if (consumer->awaits_moved_delivery || (consumer == side_queues->replay && !side_queues->is_replay_suspended) ||
            lanes_peek(&consumer->window.lanes) || lanes_peek_suspended(&consumer->window.lanes) ||
            delivery_window_peek_pack(&consumer->window))
            return !scheduler->config.is_paused;
    }
    return false;
}

struct scheduler_parts scheduler_get_parts(struct scheduler *scheduler)
{
    return (struct scheduler_parts){&scheduler->batches,
                                    &scheduler->planner,
                                    &scheduler->config,
                                    &scheduler->recorder,
                                    .is_loading = is_loading(scheduler),
                                    .is_delivering =
                                        scheduler->is_running && scheduler->handlers->is_owner(scheduler->context)};
}

void scheduler_report_state(struct scheduler *scheduler)
{
    scheduler->reporter.has_reported = false;
    scheduler_wake(scheduler);
}
