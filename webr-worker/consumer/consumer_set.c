#include "webr-worker/consumer/consumer_set.h"

#include <sys/param.h>

#include "common/core/broker/topology.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/metrics/metrics.h"
#include "webr-worker/consumer/commands.h"
#include "webr-worker/consumer/destination_consumer.h"
#include "webr-worker/delivery/retry_state.h"

constexpr int64_t CLEANUP_INTERVAL_MS = 10 * MINUTE_MS;
/* A dispatcher with an older model may still route to a removed destination, whose stored subscriptions then apply. */
constexpr int64_t RETIRED_RETENTION_MS = DAY_MS;
enum { RETIRED_IDLE_MS = 3000 };

enum { PRUNE_PAUSE_MS = 20 };

struct consumer_set {
    struct consumer_services services;
    struct shard shard;
    struct map by_id;     /* keyed by ledger_get_destination_id */
    struct map closed_ms; /* by name: when a removed destination's consumer was closed */
    struct timer *cleanup_timer, *retire_timer;
    bool is_pruning;
    size_t undrained_count;
    void (*drained)(void *context);
    void *drain_context;
};

static struct destination_consumer *find_consumer(const struct consumer_set *set, struct span destination)
{
    int64_t id = ledger_get_destination_id(destination);
    return map_get(&set->by_id, MAP_KEY(id));
}

static void add_if_missing(struct consumer_set *set, struct span destination)
{
    int64_t id = ledger_get_destination_id(destination);
    if ((uint64_t)id % set->shard.count != set->shard.index || set->drained || find_consumer(set, destination))
        return;
    map_put(&set->by_id, MAP_KEY(id), destination_consumer_create(&set->services, destination));
    free(map_remove(&set->closed_ms, destination));
    timer_ensure_started(set->retire_timer, SECOND_MS);
}

static void on_command(void *context, const struct record *record)
{
    struct consumer_set *set = context;
    /* A destination with open delivery numbers exists, even if this worker's configuration lacks it. */
    bool has_open_numbers = record->kind == RECORD_QUEUED || record->kind == RECORD_AUDIT ||
                            record->kind == RECORD_MISSING || record->kind == RECORD_REPLAYING;
    if (has_open_numbers && journal_reader_has_caught_up(set->services.journal_reader) &&
        !span_equals(record->destination, SPAN(TOPOLOGY_DISPATCH)))
        add_if_missing(set, record->destination);
    struct destination_consumer *consumer = find_consumer(set, record->destination);
    bool reports_hold = (record->kind == RECORD_STATE && record->status == DESTINATION_HOLDING) ||
                        (record->kind == RECORD_SIDE_QUEUE && record->route.size > 0);
    if (reports_hold)
        retry_state_apply_hold(set->services.worker, record);
    if (consumer && (has_open_numbers || record->kind == RECORD_SIDE_QUEUE))
        destination_consumer_track_side_queue(consumer, record);
    if (record->kind == RECORD_VALIDATED) {
        endpoint_validator_confirm(set->services.validator, record->route, record->detail);
    } else if (record->kind == RECORD_STREAK) {
        worker_state_set_number(set->services.worker->state_db, STATE_STREAK, record->route, record->generation);
    } else if (consumer && (record->kind == RECORD_AUDIT || record->kind == RECORD_MISSING)) {
        destination_consumer_reply_to_audit(consumer, record);
    } else if (record->kind <= RECORD_FAILED) {
        retry_state_apply_record(set->services.worker, record,
                                 journal_reader_has_caught_up(set->services.journal_reader));
    } else {
        commands_apply_record(set->services.worker, consumer ? destination_consumer_get_scheduler(consumer) : nullptr,
                              record);
    }
}

static void wake_schedulers(void *context)
{
    struct consumer_set *set = context;
    MAP_FOREACH (struct destination_consumer, consumer, &set->by_id)
        scheduler_wake(destination_consumer_get_scheduler(consumer));
}

static void release_queues(void *context)
{
    struct consumer_set *set = context;
    size_t released_count = 0;
    MAP_FOREACH (struct destination_consumer, consumer, &set->by_id)
        released_count += destination_consumer_release(consumer);
    if (released_count > 0)
        log_warning("the broker confirms no messages, so another worker may take over; releasing %zu queues",
                    released_count);
}

static int64_t get_ledger_horizon(void *context, int64_t destination)
{
    const struct consumer_set *set = context;
    const struct destination_consumer *consumer = map_get(&set->by_id, MAP_KEY(destination));
    struct scheduler_status status =
        consumer ? scheduler_get_status(destination_consumer_get_scheduler(consumer)) : (struct scheduler_status){};
    int64_t now_ms = ledger_get_expiry_time(set->services.worker->ledger, clock_get_wall_ms());
    if (status.pack_count > 0)
        return MIN(status.oldest_accepted_ms, now_ms);
    /* While the consumer is disconnected, the age of its backlog is unknown. */
    return consumer && !destination_consumer_is_ready(consumer) ? 0 : now_ms;
}

static void close_retired_consumers(void *context)
{
    struct consumer_set *set = context;
    MAP_FOREACH (struct destination_consumer, consumer, &set->by_id) {
        if (!scheduler_get_status(destination_consumer_get_scheduler(consumer)).is_retired || set->drained)
            continue;
        timer_ensure_started(set->retire_timer, SECOND_MS);
        if (destination_consumer_get_idle_ms(consumer) < RETIRED_IDLE_MS)
            continue;
        int64_t *closed_ms = memory_new(sizeof *closed_ms);
        *closed_ms = clock_get_steady_ms();
        map_put(&set->closed_ms, span_of(destination_consumer_get_name(consumer)), closed_ms);
        destination_consumer_destroy(map_remove(&set->by_id, MAP_KEY_OF(consumer)));
    }
}

static void expire_retired_destinations(struct consumer_set *set)
{
    MAP_FOREACH (const int64_t, closed_ms, &set->closed_ms) {
        if (clock_get_steady_ms() - *closed_ms < RETIRED_RETENTION_MS)
            continue;
        worker_state_set(set->services.worker->state_db, STATE_SUBSCRIPTIONS, MAP_KEY_OF(closed_ms), SPAN_ABSENT);
        free(map_remove(&set->closed_ms, MAP_KEY_OF(closed_ms)));
    }
}

static void run_cleanup(void *context)
{
    struct consumer_set *set = context;
    if (!set->is_pruning)
        expire_retired_destinations(set);
    set->is_pruning = ledger_prune(set->services.worker->ledger, get_ledger_horizon, set);
    timer_start(set->cleanup_timer, set->is_pruning ? PRUNE_PAUSE_MS : CLEANUP_INTERVAL_MS);
}

struct consumer_set *consumer_set_create(struct worker_context *worker, struct shard shard)
{
    struct consumer_set *set = memory_new(sizeof *set);
    *set = (struct consumer_set){
        .services = {worker, endpoint_validator_create(worker, wake_schedulers, set),
                     journal_reader_create(worker->daemon, worker->ledger, worker->state_db, on_command, set)},
        .shard = shard,
        .cleanup_timer = timer_new(worker->daemon->loop, run_cleanup, set),
        .retire_timer = timer_new(worker->daemon->loop, close_retired_consumers, set)};
    fencing_watch_isolation(worker->fencing, release_queues, set);
    timer_start(set->cleanup_timer, CLEANUP_INTERVAL_MS);
    consumer_set_update_model(set);
    /* These destinations are not in the model, so creating their consumers changes no entry: the cursor stays valid. */
    for (struct map_cursor cursor = {}; worker_state_next(worker->state_db, STATE_SUBSCRIPTIONS, &cursor);)
        add_if_missing(set, cursor.key);
    return set;
}

static void destroy_consumer(void *consumer)
{
    destination_consumer_destroy(consumer);
}

void consumer_set_destroy(struct consumer_set *set)
{
    if (!set)
        return;
    map_free(&set->by_id, destroy_consumer);
    journal_reader_destroy(set->services.journal_reader);
    endpoint_validator_destroy(set->services.validator);
    map_free(&set->closed_ms, free);
    timer_free(set->cleanup_timer);
    timer_free(set->retire_timer);
    free(set);
}

void consumer_set_update_model(struct consumer_set *set)
{
    MAP_FOREACH (struct destination_consumer, consumer, &set->by_id)
        destination_consumer_update_model(consumer);
    const struct model *model = worker_context_get_model(set->services.worker);
    for (size_t i = 0; i < model->destination_count; i++)
        add_if_missing(set, span_of(model->destinations[i].name));
    timer_ensure_started(set->retire_timer, SECOND_MS);
}

static void on_consumer_drained(void *context)
{
    struct consumer_set *set = context;
    if (--set->undrained_count == 0)
        set->drained(set->drain_context);
}

void consumer_set_drain(struct consumer_set *set, void (*drained)(void *context), void *context)
{
    timer_stop(set->cleanup_timer);
    set->drained = drained;
    set->drain_context = context;
    set->undrained_count = set->by_id.count + 1;
    MAP_FOREACH (struct destination_consumer, consumer, &set->by_id)
        destination_consumer_drain(consumer, on_consumer_drained, set);
    on_consumer_drained(set);
}

size_t consumer_set_count_queues(const struct consumer_set *set)
{
    return set->by_id.count;
}

size_t consumer_set_count_ready_queues(const struct consumer_set *set)
{
    size_t ready_count = 0;
    MAP_FOREACH (const struct destination_consumer, consumer, &set->by_id)
        ready_count += destination_consumer_is_ready(consumer);
    return ready_count;
}

/* In the order of `values` in get_metric_value. */
static const struct destination_metric {
    const char *name, *help;
} families[] = {
    {"webr_worker_delivered_total", "Deliveries that the endpoint took."},
    {"webr_worker_dropped_total", "Deliveries that their script dropped, or that a deferred filter refused."},
    {"webr_worker_dead_letters_total", "Deliveries that became dead letters."},
    {"webr_worker_duplicates_total", "Repeats that the ledger suppressed."},
    {"webr_worker_failed_attempts_total", "Attempts that failed."},
    {"webr_worker_requests_in_flight", "Attempts under way."},
    {"webr_worker_held_packs", "Packs received and not yet settled."},
    {"webr_worker_oldest_held_seconds", "Time since the oldest event that is held was accepted."},
    {"webr_worker_stuck", "1 while a delivery is being retried, or waits for the endpoint's validation."},
    {"webr_worker_holding", "1 while the endpoint seems at fault, and its backlog is held."},
    {"webr_worker_paused", "1 while an operator has paused it."},
};

static double get_metric_value(const struct scheduler_status *status, size_t family, int64_t now_ms)
{
    const struct outcome_recorder *recorder = status->recorder;
    const double values[COUNT_OF(families)] = {
        (double)recorder->delivered,
        (double)recorder->dropped,
        (double)recorder->dead,
        (double)recorder->duplicates,
        (double)recorder->failed_attempts,
        (double)status->in_flight,
        (double)status->pack_count,
        status->pack_count > 0 ? (double)(now_ms - status->oldest_accepted_ms) / SECOND_MS : 0,
        status->state != DESTINATION_FLOWING && status->state != DESTINATION_PAUSED,
        status->state == DESTINATION_HOLDING,
        status->state == DESTINATION_PAUSED,
    };
    return values[family];
}

void consumer_set_add_metrics(const struct consumer_set *set, struct buffer *out)
{
    int64_t now_ms = clock_get_wall_ms();
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        metrics_describe(out, families[i].name, families[i].help);
        MAP_FOREACH (const struct destination_consumer, consumer, &set->by_id) {
            struct scheduler_status status = scheduler_get_status(destination_consumer_get_scheduler(consumer));
            metrics_add_sample(out, families[i].name,
                               METRICS_LABELS("subscriber", destination_consumer_get_name(consumer)),
                               get_metric_value(&status, i, now_ms));
        }
    }
}
