#include "webr-worker/consumer/batch_builder.h"

#include "webr-worker/delivery/retry_state.h"

/* Messages for a queue are published and confirmed in batches. */
enum { QUEUE_BATCH_COUNT = 256, QUEUE_BATCH_SIZE = 512 << 10, MAX_BATCH_SIZE = 4 << 20 };
/* Scripts run this far ahead, refilled by halves, so that a single lane need not wait for each script. */
enum { RUN_AHEAD_COUNT = 32, RUN_AHEAD_SIZE = 128 << 10 };

struct batch_limits {
    size_t count, size;
    bool is_exact; /* a resent batch must have the same jobs, which determine its webhook-id */
};

static bool open_next_pack(struct delivery_window *window, const struct destination_config *config,
                           const struct outcome_recorder *recorder)
{
    const struct held_pack *pack = delivery_window_peek_pack(window);
    return pack && live_config_has_version(recorder->worker->daemon->live_config, pack->registry_version) &&
           delivery_window_open_next_pack(window, config->order_by);
}

static struct batch_limits get_batch_limits(const struct subscription *subscription, bool is_ordered,
                                            const struct outcome_recorder *recorder, const struct delivery_job *first)
{
    if (subscription->queue && !(subscription->script && script_calls_out(subscription->script)))
        return (struct batch_limits){QUEUE_BATCH_COUNT, QUEUE_BATCH_SIZE, false};
    /* Other jobs may have overtaken `first` while its filter ran, so a restart could not reproduce its batch. */
    if (subscription->batch_max_events == 0 || (!is_ordered && first->stages.are_filters_done))
        return (struct batch_limits){.count = 1};
    size_t size = subscription->batch_preferred_size ? subscription->batch_preferred_size : MAX_BATCH_SIZE;
    size_t sent_count = retry_state_load(recorder, first).batch_count;
    bool is_exact = sent_count > 0 && sent_count <= subscription->batch_max_events;
    return (struct batch_limits){is_exact ? sent_count : subscription->batch_max_events, size, is_exact};
}

/* Whether the filters of `job` are known to match. */
static bool is_known_match(const struct delivery_job *job)
{
    return !job->stages.is_unmatched && job->delivery.failure.size == 0 && job->delivery.deferred_filters.size == 0;
}

/* Takes the lane's first job, unless the look-up finds the ledger damaged: the job may then already be settled. */
static bool begin_first_job(struct outcome_recorder *recorder, struct lane *lane)
{
    struct delivery_job *job = lanes_pop(lane)->job;
    if (!outcome_recorder_begin(recorder, job))
        return false;
    if (!ledger_is_rebuilding(recorder->worker->ledger))
        return true;
    map_remove(&recorder->in_progress, occurrence_id_span(&job->id));
    delivery_job_unload(job);
    lanes_push_front(lane, job->ref);
    return false;
}

static void fill_batch(struct delivery_window *window, const struct destination_config *config,
                       struct outcome_recorder *recorder, struct delivery_job_list *jobs, struct lane *lane,
                       struct batch_limits limits)
{
    const struct delivery *first = &STAILQ_FIRST(jobs)->delivery;
    for (size_t count = 1, size = first->event.body.size;
         count < limits.count && !ledger_is_rebuilding(recorder->worker->ledger);) {
        if (lane->count == 0 && ((config->order_by && !limits.is_exact) || !open_next_pack(window, config, recorder)))
            return;
        if (lane->count == 0)
            continue;
        struct delivery_ref *ref = STAILQ_FIRST(&lane->refs);
        struct delivery_job *job = limits.is_exact || delivery_job_can_load(ref) ? delivery_job_load(ref) : nullptr;
        if (!job)
            return;
        size_t body_size = job->delivery.event.body.size;
        if (!span_equals(job->delivery.route, first->route) || !is_known_match(job) || size + body_size > limits.size) {
            delivery_job_unload(job);
            return;
        }
        if (begin_first_job(recorder, lane)) {
            STAILQ_INSERT_TAIL(jobs, job, entries);
            count++;
            size += body_size;
        }
    }
}

/* Returns the subscription of `job` if the job will be attempted and its script may run ahead; otherwise NULL. */
static const struct subscription *get_run_ahead_subscription(const struct destination_config *config,
                                                             const struct delivery_job *job)
{
    const struct subscription *subscription = model_find_subscription(config->model, job->delivery.route);
    bool may_run = subscription && subscription->script && !script_calls_out(subscription->script);
    return may_run && is_known_match(job) ? subscription : nullptr;
}

static void run_scripts_ahead(struct delivery_window *window, const struct destination_config *config,
                              struct outcome_recorder *recorder, struct lane *lane)
{
    while (lane->count < RUN_AHEAD_COUNT && open_next_pack(window, config, recorder))
        continue;
    struct delivery_ref *ref = STAILQ_FIRST(&lane->refs);
    size_t count = 0, size = 0;
    for (; ref && ref->job && count < RUN_AHEAD_COUNT / 2; ref = STAILQ_NEXT(ref, entries), count++)
        size += ref->size;
    if (count == RUN_AHEAD_COUNT / 2)
        return;
    for (; ref && count < RUN_AHEAD_COUNT; ref = STAILQ_NEXT(ref, entries), count++) {
        if ((size += ref->size) > RUN_AHEAD_SIZE)
            return;
        if (ref->job && ref->job->stages.script)
            continue;
        struct delivery_job *job = delivery_job_load(ref);
        if (!job)
            return;
        const struct subscription *subscription = get_run_ahead_subscription(config, job);
        if (subscription && !outcome_recorder_is_duplicate(recorder, job))
            delivery_job_run_stages(job, recorder->worker, subscription, nullptr, nullptr);
        delivery_job_unload(job);
    }
}

static void drop_unmatched(struct outcome_recorder *recorder, struct delivery_job *job)
{
    struct outcome outcome = {.detail = SPAN("its filter did not match; it was costly, so a worker judged it")};
    outcome_recorder_settle(recorder, job, RECORD_DROPPED, &(struct attempt_report){.outcome = &outcome});
}

static bool move_if_held(struct queue_consumer *consumer, const struct side_queues *side_queues,
                         const struct outcome_recorder *recorder, const struct delivery_job *next)
{
    const struct queue_consumer *hold = side_queues_find_hold(side_queues, consumer, next->delivery.route);
    if (!hold || outcome_recorder_is_duplicate(recorder, next))
        return false;
    struct lane *lane = lanes_take(&consumer->window.lanes);
    mover_add_ref(hold->mover, lanes_pop(lane), false);
    lanes_release(&consumer->window.lanes, lane);
    return true;
}

enum batch_builder_result batch_builder_take_next(struct queue_consumer *consumer,
                                                  const struct side_queues *side_queues,
                                                  const struct destination_config *config,
                                                  struct outcome_recorder *recorder, struct delivery_job_list *jobs,
                                                  struct lane **lane)
{
    struct delivery_window *window = &consumer->window;
    struct delivery_ref *next = lanes_peek(&window->lanes);
    if (next && !delivery_job_can_load(next))
        return BUILD_OVER_BUDGET;
    if (next && !delivery_job_load(next))
        return BUILD_EMPTY;
    if (next && side_queues->hold_count > 0 && move_if_held(consumer, side_queues, recorder, next->job))
        return BUILD_AGAIN;
    if (next && next->job->delivery.deferred_filters.size > 0 && !outcome_recorder_is_duplicate(recorder, next->job))
        return BUILD_NEEDS_FILTERS;
    *lane = lanes_take(&window->lanes);
    if (!*lane)
        return open_next_pack(window, config, recorder) ? BUILD_AGAIN : BUILD_EMPTY;
    struct delivery_job *job = STAILQ_FIRST(&(*lane)->refs)->job;
    bool is_begun = begin_first_job(recorder, *lane);
    if (!is_begun || job->stages.is_unmatched) {
        if (is_begun)
            drop_unmatched(recorder, job);
        lanes_release(&window->lanes, *lane);
        return BUILD_AGAIN;
    }
    STAILQ_INSERT_TAIL(jobs, job, entries);
    const struct subscription *subscription = model_find_subscription(config->model, job->delivery.route);
    if (!subscription || job->delivery.failure.size > 0)
        return BUILD_READY;
    struct batch_limits limits = get_batch_limits(subscription, config->is_ordered, recorder, job);
    if (limits.count > 1) {
        fill_batch(window, config, recorder, jobs, *lane, limits);
    } else if (subscription->script && !config->order_by && get_run_ahead_subscription(config, job)) {
        delivery_job_run_stages(job, recorder->worker, subscription, nullptr, nullptr);
        run_scripts_ahead(window, config, recorder, *lane);
    }
    return BUILD_READY;
}
