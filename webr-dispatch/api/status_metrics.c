/* status_metrics.c: metrics from the status table, the dead letters and the history. */
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/metrics/metrics.h"
#include "webr-dispatch/api/daemon_api.h"

static const struct destination_status *get_status(struct operations *ops, const struct destination *destination)
{
    return status_table_get_destination(ops->status_table, span_of(destination->name));
}

static double get_backlog(struct operations *ops, const struct destination *destination)
{
    return (double)get_status(ops, destination)->backlog;
}

static double get_backlog_age(struct operations *ops, const struct destination *destination)
{
    int64_t oldest_ms = destination_status_get_oldest_ms(get_status(ops, destination));
    return oldest_ms ? (double)(clock_get_wall_ms() - oldest_ms) / SECOND_MS : 0;
}

static double is_stuck(struct operations *ops, const struct destination *destination)
{
    return destination_status_get_state(get_status(ops, destination)).occurrence_id.size > 0;
}

static double count_missing(struct operations *ops, const struct destination *destination)
{
    return (double)destination_status_count_missing(get_status(ops, destination));
}

static double is_stalled(struct operations *ops, const struct destination *destination)
{
    const char *detail, *state = operations_get_state_name(ops, span_of(destination->name), &detail);
    return detail || strcmp(state, "stalled") == 0;
}

static const struct {
    const char *name, *help;
    double (*read)(struct operations *ops, const struct destination *destination);
    const char *state; /* without `read`, the gauge is 1 in this state */
} gauges[] = {
    {"webr_backlog_deliveries", "Deliveries that are not yet settled.", .read = get_backlog},
    {"webr_backlog_age_seconds", "How long the oldest of them has waited.", .read = get_backlog_age},
    {"webr_backlog_missing_deliveries", "Those of them that the broker no longer has.", .read = count_missing},
    {"webr_subscriber_stalled", "1 while its state is stalled, blocked or unknown.", .read = is_stalled},
    {"webr_subscriber_stuck", "1 while a delivery is being retried.", .read = is_stuck},
    {"webr_subscriber_holding", "1 while the backlog is held because the endpoint is at fault.", .state = "holding"},
    {"webr_subscriber_paused", "1 while an operator has paused it.", .state = "paused"},
    {"webr_subscriber_no_worker", "1 while no worker reads its queue.", .state = "no_worker"},
};

static void add_gerrits(struct operations *ops, struct buffer *out)
{
    const struct model *model = operations_get_model(ops);
    metrics_describe(out, "webr_dispatch_gerrit_streaming", "1 if a running gerouter reports an open stream.");
    for (const struct gerrit *gerrit = model->gerrits; gerrit < model->gerrits + model->gerrit_count; gerrit++)
        metrics_add_sample(
            out, "webr_dispatch_gerrit_streaming", METRICS_LABELS("gerrit", gerrit->name),
            daemon_table_find_gerrit(&ops->status_table->daemons, span_of(gerrit->name), clock_get_steady_ms())
                .state.is_streaming);
    metrics_describe(out, "webr_dispatch_gerrit_gaps_total", "Gaps in its stream that were not caught up.");
    for (const struct gerrit *gerrit = model->gerrits; gerrit < model->gerrits + model->gerrit_count; gerrit++)
        metrics_add_sample(out, "webr_dispatch_gerrit_gaps_total", METRICS_LABELS("gerrit", gerrit->name),
                           (double)status_table_get_gerrit(ops->status_table, span_of(gerrit->name))->gap_count);
}

/* An unknown count produces no sample. */
static void add_dead_letters(struct operations *ops, struct buffer *out)
{
    const struct model *model = operations_get_model(ops);
    metrics_describe(out, "webr_subscriber_dead_letters", "Its dead letters that are neither delivered nor discarded.");
    for (size_t i = 0; i < model->destination_count; i++) {
        const char *name = model->destinations[i].name;
        int64_t count = dead_index_count_by_destination(ops->dead_index, span_of(name));
        if (count != DEAD_INDEX_UNKNOWN)
            metrics_add_sample(out, "webr_subscriber_dead_letters", METRICS_LABELS("subscriber", name), (double)count);
    }
    metrics_describe(out, "webr_dead_letters", "Dead letters that are neither delivered nor discarded.");
    int64_t total = dead_index_count_all(ops->dead_index);
    if (total != DEAD_INDEX_UNKNOWN)
        metrics_add_sample(out, "webr_dead_letters", nullptr, (double)total);
}

void operations_add_metrics(struct operations *ops, struct buffer *out)
{
    const struct model *model = operations_get_model(ops);
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        metrics_describe(out, gauges[i].name, gauges[i].help);
        for (size_t j = 0; j < model->destination_count; j++) {
            const struct destination *destination = &model->destinations[j];
            const char *state = status_table_get_state_name(ops->status_table, destination);
            metrics_add_sample(out, gauges[i].name, METRICS_LABELS("subscriber", destination->name),
                               gauges[i].read ? gauges[i].read(ops, destination) : strcmp(state, gauges[i].state) == 0);
        }
    }
    if (model->gerrit_count > 0)
        add_gerrits(ops, out);
    struct history_status history = history_get_status(ops->history);
    add_dead_letters(ops, out);
    daemon_api_add_metrics(out, ops);
    metrics_add(out, "webr_lost_events", "Events with no copy left, until that is acknowledged.",
                (double)ops->status_table->lost_event_count);
    metrics_add(out, "webr_damaged_files", "Stored files found damaged, until that is acknowledged.",
                (double)ops->status_table->damaged_file_count);
    metrics_add(out, "webr_history_events", "Events in the history.", (double)history.size.events);
    metrics_add(out, "webr_history_bytes", "The size of the history.", (double)history.size.bytes);
    metrics_add(out, "webr_history_dropped_total", "Events and outcomes that could not be written to the history.",
                (double)history.dropped_items);
}
