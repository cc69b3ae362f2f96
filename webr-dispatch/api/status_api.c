/* status_api.c: the status overview and the throughput time series. */
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "webr-dispatch/api/daemon_api.h"
#include "webr-dispatch/api/stuck_json.h"

static void add_stream_state(struct buffer *out, const struct gerrit_source *source)
{
    json_write_raw(out, "streaming", !source->is_known ? "null" : source->state.is_streaming ? "true" : "false");
    json_write_time(out, "since", source->is_known ? source->state.since_ms : 0);
    if (source->is_known || !source->daemon) {
        json_write_text_or_null(out, "detail", source->state.detail);
        return;
    }
    const struct daemon_report *report = &source->daemon->report;
    AUTO_FREE char *detail =
        memory_format("no recent heartbeat from %.*s on %.*s", SPAN_PRINT(report->name), SPAN_PRINT(report->host));
    json_write_text(out, "detail", span_of(detail));
}

static void add_gerrit(struct buffer *out, struct status_table *status_table, const char *name)
{
    const struct gerrit_status *gerrit = status_table_get_gerrit(status_table, span_of(name));
    struct gerrit_source source =
        daemon_table_find_gerrit(&status_table->daemons, span_of(name), clock_get_steady_ms());
    json_write_raw(out, nullptr, "{");
    json_write_text(out, "name", span_of(name));
    add_stream_state(out, &source);
    json_write_number(out, "gaps", (int64_t)gerrit->gap_count);
    json_write_time(out, "last_gap", gerrit->last_gap_ms);
    json_write_time(out, "last_event", gerrit->last_event_ms);
    json_write_close(out, "}");
}

static void add_dead_letter_count(struct buffer *out, const char *name, int64_t count)
{
    if (count == DEAD_INDEX_UNKNOWN)
        json_write_raw(out, name, "null");
    else
        json_write_number(out, name, count);
}

static const char *get_kind_name(const struct model *model, struct span name)
{
    const struct destination *destination = model_find_destination(model, name);
    if (span_starts_with(name, SPAN(CALLBACKS_PREFIX)))
        return "callbacks";
    return (destination ? !destination->subscriber : memchr(name.data, '@', name.size) != nullptr) ? "group"
                                                                                                   : "subscriber";
}

static void add_destination(struct buffer *out, struct operations *ops, struct span name)
{
    const struct destination_status *status = status_table_get_destination(ops->status_table, name);
    const char *detail, *state = operations_get_state_name(ops, name, &detail);
    json_write_raw(out, nullptr, "{");
    json_write_text(out, "name", name);
    json_write_text(out, "kind", span_of(get_kind_name(operations_get_model(ops), name)));
    json_write_text(out, "state", span_of(state));
    json_write_text_or_null(out, "detail", span_of(detail));
    json_write_number(out, "backlog", (int64_t)status->backlog);
    json_write_number(out, "missing", (int64_t)destination_status_count_missing(status));
    json_write_time(out, "oldest_waiting", destination_status_get_oldest_ms(status));
    json_write_number(out, "delivered", (int64_t)status->delivered_count);
    add_dead_letter_count(out, "dead", dead_index_count_by_destination(ops->dead_index, name));
    json_write_time(out, "last_delivery", status->last_delivery_ms);
    stuck_json_add_state(out, destination_status_get_state(status));
    json_write_close(out, "}");
}

static void add_history(struct buffer *out, const struct history *history)
{
    struct history_status status = history_get_status(history);
    json_write_raw(out, "history", "{");
    json_write_bool(out, "enabled", !history_get_disabled_reason(history));
    json_write_number(out, "events", (int64_t)status.size.events);
    json_write_number(out, "bytes", (int64_t)status.size.bytes);
    json_write_time(out, "oldest", status.size.oldest_ms);
    json_write_number(out, "dropped", (int64_t)status.dropped_items);
    json_write_close(out, "}");
}

static void show_status(struct admin_call *call)
{
    struct operations *ops = call->context;
    const struct model *model = operations_get_model(ops);
    struct buffer out = {};
    json_write_raw(&out, nullptr, "{");
    json_write_text(&out, "version", SPAN(WEBR_VERSION));
    json_write_time(&out, "now", clock_get_wall_ms());
    json_write_raw(&out, "broker",
                   broker_connection_is_alive(ops->daemon->reader) ? "{\"up\":true}" : "{\"up\":false}");
    json_write_bool(&out, "dispatching", dispatcher_is_healthy(ops->dispatcher));
    add_history(&out, ops->history);
    add_dead_letter_count(&out, "dead_letters", dead_index_count_all(ops->dead_index));
    json_write_number(&out, "lost_events", (int64_t)ops->status_table->lost_event_count);
    json_write_number(&out, "damaged_files", (int64_t)ops->status_table->damaged_file_count);
    daemon_api_add_status(&out, call);
    json_write_raw(&out, "gerrits", "[");
    for (size_t i = 0; i < model->gerrit_count; i++)
        add_gerrit(&out, ops->status_table, model->gerrits[i].name);
    json_write_close(&out, "]");
    json_write_raw(&out, "subscribers", "[");
    for (size_t i = 0; i < model->destination_count; i++)
        add_destination(&out, ops, span_of(model->destinations[i].name));
    MAP_FOREACH (const struct destination_status, status, &ops->status_table->destinations)
        if (status->backlog > 0 && !model_find_destination(model, MAP_KEY_OF(status)))
            add_destination(&out, ops, MAP_KEY_OF(status));
    json_write_close(&out, "]}");
    operations_reply(call, &out);
}

static void show_throughput(struct admin_call *call)
{
    static const char *const names[TIME_SERIES_COUNTER_COUNT] = {"events", "delivered", "failed", "dead"};
    const struct operations *ops = call->context;
    struct api_args args = {.call = call};
    int64_t window_s = api_args_get_number(&args, "window", 300, (struct extent){1, DAY_MS / SECOND_MS});
    if (!api_args_validate(&args))
        return;
    struct time_series_chart chart;
    time_series_build_chart(&ops->status_table->time_series, window_s, clock_get_wall_ms(), &chart);
    struct buffer out = {};
    json_write_raw(&out, nullptr, "{");
    json_write_number(&out, "step_s", chart.step_s);
    json_write_raw(&out, "points", "[");
    for (const struct time_series_point *point = chart.points; point < chart.points + chart.count; point++) {
        json_write_raw(&out, nullptr, "{");
        json_write_time(&out, "time", point->start_ms);
        for (int counter = 0; counter < TIME_SERIES_COUNTER_COUNT; counter++)
            json_write_number(&out, names[counter], (int64_t)point->counts[counter]);
        json_write_number(&out, "backlog", (int64_t)point->backlog);
        json_write_close(&out, "}");
    }
    json_write_close(&out, "]}");
    operations_reply(call, &out);
}

static void acknowledge_incidents(struct admin_call *call)
{
    struct operations *ops = call->context;
    if (!operations_require_broker(call))
        return;
    log_info("%s acknowledges %ju lost events and %ju damaged files", call->user,
             (uintmax_t)ops->status_table->lost_event_count, (uintmax_t)ops->status_table->damaged_file_count);
    /* The record carries the counts, so that an incident still in transit is not acknowledged unseen. */
    journal_write(ops->daemon->journal,
                  &(struct record){RECORD_ACKNOWLEDGED, .generation = ops->status_table->lost_event_count,
                                   .attempt = (int)ops->status_table->damaged_file_count});
    ops->status_table->lost_event_count = ops->status_table->damaged_file_count = 0;
    journal_commit(ops->daemon->journal, daemon_api_reply_on_commit, call);
}

const struct api_route status_api_routes[] = {
    {"POST", "/api/v1/incidents/acknowledge", ACCESS_ADMIN, DIALECT_NATIVE, acknowledge_incidents,
     .summary = "Clear the status's counts of lost events and damaged files"},
    {"GET", "/api/v1/status", ACCESS_VIEWER, DIALECT_NATIVE, show_status,
     .summary = "Each subscriber's backlog and state, and each Gerrit's health", .prepare = operations_refresh_status},
    {"GET", "/api/v1/throughput", ACCESS_VIEWER, DIALECT_NATIVE, show_throughput,
     .summary = "Events, outcomes and backlog over the last `window` seconds", .query = "window"},
    {},
};
