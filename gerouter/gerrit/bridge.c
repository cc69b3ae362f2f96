#include "gerouter/gerrit/bridge.h"

#include <sys/param.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/redact.h"
#include "common/lib/json/json.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/metrics/metrics.h"
#include "gerouter/gerrit/catch_up.h"
#include "gerouter/gerrit/event_stream.h"

enum { BAD_LINE_EXCERPT_SIZE = 80, MAX_BAD_LINES_LOGGED = 100 };

constexpr int64_t MAINTENANCE_INTERVAL_MS = 2 * MINUTE_MS;

struct bridge {
    struct daemon *daemon;
    struct outbox *outbox;
    char *name, *app_id;
    const struct model *model;
    const struct gerrit *gerrit;

    struct event_stream *stream;
    struct event_merger *merger;
    struct catch_up *catch_up;
    struct gaps gaps;
    struct timer *maintenance_timer;

    bool is_streaming;
    int64_t since_ms; /* when is_streaming last changed */
    const char *gap_cause;
    struct error last_error; /* why the stream is closed */
    uint64_t connection_count, bad_line_count, recent_bad_line_count;
};

static void adopt_model(struct bridge *bridge)
{
    bridge->model = model_retain(live_config_get_model(bridge->daemon->live_config));
    bridge->gerrit = bridge->model->gerrits;
    while (strcmp(bridge->gerrit->name, bridge->name) != 0)
        bridge->gerrit++;
}

static const char *get_app_id(const struct bridge *bridge)
{
    return bridge->app_id ? bridge->app_id : bridge->gerrit->app_id;
}

static void write_state_record(const struct bridge *bridge)
{
    const struct record record = {
        .kind = RECORD_GERRIT,
        .destination = span_of(bridge->name),
        .status = bridge->is_streaming,
        .detail = span_of(bridge->is_streaming ? "" : bridge->last_error.text),
    };
    journal_write(bridge->daemon->journal, &record);
    heartbeat_schedule(bridge->daemon->heartbeat);
}

void bridge_fill_report(const struct bridge *bridge, struct service_report *report)
{
    report_add_gerrit(report, &(struct gerrit_state){span_of(bridge->name), bridge->is_streaming, bridge->since_ms,
                                                     span_of(bridge->is_streaming ? "" : bridge->last_error.text)});
}

static bool has_capacity(const struct bridge *bridge)
{
    return !outbox_is_full(bridge->outbox) && !event_merger_is_full(bridge->merger) &&
           event_merger_get_waiting_size(bridge->merger) <= bridge->model->settings.outbox_max_size;
}

static void apply_backpressure(void *context)
{
    struct bridge *bridge = context;
    event_stream_set_paused(bridge->stream, !has_capacity(bridge));
}

static void on_outbox_capacity(void *context)
{
    struct bridge *bridge = context;
    catch_up_resume(bridge->catch_up);
}

static void on_stream_stalled(void *context)
{
    struct bridge *bridge = context;
    event_stream_reconnect(bridge->stream, "the stream hangs: the events-log has events that it did not bring");
}

/* A live connection proves that no event is missing only while reading is not paused. */
static void record_stream_alive(struct bridge *bridge, int64_t last_alive_ms)
{
    if (has_capacity(bridge))
        event_merger_get_position(bridge->merger)->last_alive_ms = last_alive_ms;
    catch_up_save(bridge->catch_up);
}

/* A line may have been buffered for a long time, so it proves completeness only up to `created_s`. */
static void record_event_time(struct bridge *bridge, int64_t created_s)
{
    struct gerrit_position *position = event_merger_get_position(bridge->merger);
    int64_t now_ms = clock_get_wall_ms();
    position->last_alive_ms = MIN(now_ms, created_s ? MAX(position->last_alive_ms, created_s * SECOND_MS) : now_ms);
}

static void on_opened(void *context, struct span version)
{
    struct bridge *bridge = context;
    struct gerrit_position *position = event_merger_get_position(bridge->merger);
    struct error address;
    error_set(&address, "%s:%d", bridge->gerrit->host, bridge->gerrit->port);
    redact_message(bridge->gerrit->redacted_words, &address);
    log_info("gerrit %s: streaming events from %s, version %.*s", bridge->name, address.text,
             SPAN_PRINT(version.size > 0 ? version : SPAN("unknown")));
    bridge->is_streaming = true;
    bridge->since_ms = clock_get_wall_ms();
    bridge->connection_count++;
    write_state_record(bridge);
    event_merger_set_version(bridge->merger, version);
    catch_up_set_streaming(bridge->catch_up, true);
    if (position->first_s == 0)
        position->first_s = position->resume_s = clock_get_wall_ms() / SECOND_MS;
    else
        catch_up_add_gap(bridge->catch_up,
                         &(struct gap){position->last_alive_ms, clock_get_wall_ms(), bridge->gap_cause});
    position->last_alive_ms = clock_get_wall_ms();
    bridge->gap_cause = "the stream was down";
}

static void skip_line(struct bridge *bridge, const struct line *line, const char *cause)
{
    bridge->bad_line_count++;
    if (++bridge->recent_bad_line_count > MAX_BAD_LINES_LOGGED)
        return;
    log_warning("gerrit %s: skipped a bad line of %zu bytes, since %s; it starts: %.*s%s", bridge->name, line->size,
                cause, SPAN_PRINT(span_head(line->text, BAD_LINE_EXCERPT_SIZE)),
                bridge->recent_bad_line_count < MAX_BAD_LINES_LOGGED ? "" : " (further ones are only counted for now)");
}

static void on_line(void *context, const struct line *line)
{
    struct bridge *bridge = context;
    struct gerrit_event event;
    struct error error;
    if (line->is_too_long) {
        error_set(&error, "it is longer than the limit of %d MiB", EVENT_STREAM_MAX_LINE >> 20);
        skip_line(bridge, line, error.text);
    } else if (!gerrit_event_parse(&event, line->text, &error)) {
        if (span_trim(line->text).size > 0)
            skip_line(bridge, line, error.text);
    } else if (json_is_text(event.type, SPAN("dropped-output"))) {
        const struct gap gap = {event_merger_get_position(bridge->merger)->last_alive_ms, clock_get_wall_ms(),
                                "Gerrit dropped events that were not read fast enough (dropped-output)"};
        catch_up_add_gap(bridge->catch_up, &gap);
    } else {
        record_event_time(bridge, event.key.created_s);
        catch_up_record_line(bridge->catch_up, event.key.created_s);
        event_merger_add_line(bridge->merger, &event);
    }
}

static void on_batch_ended(void *context)
{
    struct bridge *bridge = context;
    catch_up_save(bridge->catch_up);
    apply_backpressure(bridge);
}

static void on_closed(void *context, const char *cause, int64_t last_alive_ms)
{
    struct bridge *bridge = context;
    bool has_changed = bridge->is_streaming || strcmp(cause, bridge->last_error.text) != 0;
    if (bridge->is_streaming) {
        record_stream_alive(bridge, last_alive_ms);
        bridge->since_ms = clock_get_wall_ms();
    }
    bridge->is_streaming = false;
    catch_up_set_streaming(bridge->catch_up, false);
    error_set(&bridge->last_error, "%s", cause);
    if (has_changed)
        write_state_record(bridge);
}

static void on_maintenance_timer(void *context)
{
    struct bridge *bridge = context;
    timer_start(bridge->maintenance_timer, MAINTENANCE_INTERVAL_MS);
    bridge->recent_bad_line_count = 0;
    event_merger_prune(bridge->merger);
    catch_up_resume(bridge->catch_up); /* in case the catch-up database could not be read */
    if (bridge->is_streaming)
        record_stream_alive(bridge, event_stream_get_last_alive_ms(bridge->stream));
}

static void start_bridge(struct bridge *bridge)
{
    static const struct event_stream_listener listener = {on_opened, on_line, on_batch_ended, on_closed};
    uv_loop_t *loop = bridge->daemon->loop;
    const struct catch_up_dependencies dependencies = {
        loop, bridge->outbox, bridge->merger, &bridge->gaps, apply_backpressure, on_stream_stalled, bridge,
    };
    bridge->gaps = (struct gaps){.journal = bridge->daemon->journal, .gerrit = bridge->name};
    bridge->catch_up = catch_up_create(&dependencies, bridge->model, bridge->gerrit);
    bridge->stream = event_stream_create(loop, bridge->gerrit, bridge->daemon->directory, &listener, bridge);
    bridge->maintenance_timer = timer_new(loop, on_maintenance_timer, bridge);
    timer_start(bridge->maintenance_timer, MAINTENANCE_INTERVAL_MS);
    outbox_set_capacity_callback(bridge->outbox, on_outbox_capacity, bridge);
}

struct bridge *bridge_create(struct daemon *daemon, const char *gerrit, const char *app_id, struct outbox *outbox,
                             struct error *error)
{
    struct bridge *bridge = memory_new(sizeof *bridge);
    *bridge = (struct bridge){
        .daemon = daemon,
        .outbox = outbox,
        .name = memory_copy_text(gerrit),
        .app_id = memory_copy_text(app_id),
        .since_ms = clock_get_wall_ms(),
        .gap_cause = "gerouter was not running",
        .last_error = {.text = "connecting"},
    };
    adopt_model(bridge);
    bridge->merger = event_merger_create(outbox, bridge->gerrit, get_app_id(bridge), error);
    if (!bridge->merger) {
        bridge_destroy(bridge);
        return nullptr;
    }
    start_bridge(bridge);
    return bridge;
}

void bridge_destroy(struct bridge *bridge)
{
    if (!bridge)
        return;
    event_stream_destroy(bridge->stream);
    if (bridge->is_streaming)
        on_closed(bridge, "gerouter was stopped", clock_get_wall_ms());
    outbox_set_capacity_callback(bridge->outbox, nullptr, nullptr);
    timer_free(bridge->maintenance_timer);
    catch_up_destroy(bridge->catch_up);
    event_merger_destroy(bridge->merger);
    model_release(bridge->model);
    free(bridge->name);
    free(bridge->app_id);
    free(bridge);
}

void bridge_apply_model(struct bridge *bridge)
{
    const struct model *previous = bridge->model;
    adopt_model(bridge);
    event_merger_set_gerrit(bridge->merger, bridge->gerrit, get_app_id(bridge));
    catch_up_set_gerrit(bridge->catch_up, bridge->model, bridge->gerrit);
    event_stream_set_gerrit(bridge->stream, bridge->gerrit);
    model_release(previous);
}

struct bridge_metric {
    const char *name, *help;
    double value;
};

/* The result's name is NULL when `index` is past the last metric. */
static struct bridge_metric get_metric(const struct bridge *bridge, size_t index)
{
    const struct event_merger_counts *counts = event_merger_get_counts(bridge->merger);
    const struct bridge_metric metrics[] = {
        {"webr_gerrit_up", "Whether the event stream is open.", bridge->is_streaming},
        {"webr_gerrit_connections_total", "Streams opened.", (double)bridge->connection_count},
        {"webr_gerrit_events_total", "Events put into the outbox.", (double)counts->events},
        {"webr_gerrit_recovered_events_total", "Of those, events from the events-log.", (double)counts->recovered},
        {"webr_gerrit_left_out_events_total", "Events of a type that is not passed on.", (double)counts->left_out},
        {"webr_gerrit_bad_lines_total", "Lines that were skipped.", (double)bridge->bad_line_count},
        {"webr_gerrit_gaps_total", "Gaps in which events may have been missed.", (double)bridge->gaps.open_count},
        {"webr_gerrit_gap_seconds_total", "The length of those gaps.", (double)bridge->gaps.open_ms / SECOND_MS},
        {"webr_gerrit_catch_ups_total", "Gaps closed from the events-log.", (double)bridge->gaps.closed_count},
        {"webr_gerrit_events_log_failing", "Whether the last read of the events-log failed.",
         catch_up_is_failing(bridge->catch_up)},
        {"webr_gerrit_waiting_bytes", "Live events that wait for a catch-up.",
         (double)event_merger_get_waiting_size(bridge->merger)},
        {},
    };
    return metrics[index];
}

void bridge_add_metrics(struct bridge *const *bridges, size_t count, struct buffer *out)
{
    for (size_t index = 0; count > 0 && get_metric(bridges[0], index).name; index++) {
        for (size_t i = 0; i < count; i++) {
            struct bridge_metric metric = get_metric(bridges[i], index);
            if (i == 0)
                metrics_describe(out, metric.name, metric.help);
            metrics_add_sample(out, metric.name, METRICS_LABELS("gerrit", bridges[i]->name), metric.value);
        }
    }
}
