#include "webr-dispatch/status/status_table.h"

#include <sys/param.h>

#include "common/core/broker/topology.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"

void status_table_free(struct status_table *table)
{
    map_free(&table->destinations, destination_status_destroy);
    map_free(&table->gerrits, free);
    daemon_table_free(&table->daemons);
}

struct destination_status *status_table_get_destination(struct status_table *table, struct span destination)
{
    struct destination_status *status = map_get(&table->destinations, destination);
    if (!status)
        map_put(&table->destinations, destination, status = destination_status_create(clock_get_steady_ms()));
    return status;
}

struct gerrit_status *status_table_get_gerrit(struct status_table *table, struct span name)
{
    return map_get_or_create(&table->gerrits, name, sizeof(struct gerrit_status));
}

static void apply_backlog_change(struct status_table *table, uint64_t before, uint64_t after, int64_t now_ms)
{
    table->backlog += after - before;
    if (after != before)
        time_series_set_backlog(&table->time_series, table->backlog, now_ms);
}

void status_table_count_event(struct status_table *table, const struct model *model, const struct event *event,
                              int64_t now_ms)
{
    time_series_increment(&table->time_series, TIME_SERIES_EVENTS, now_ms);
    for (size_t i = 0; i < model->gerrit_count; i++)
        if (span_equals(event->publisher, span_of(model->gerrits[i].name)))
            status_table_get_gerrit(table, event->publisher)->last_event_ms = event->accepted_ms;
}

void status_table_update_backlog(struct status_table *table, struct destination_status *status)
{
    uint64_t before = status->backlog;
    destination_status_update_backlog(status, clock_get_steady_ms());
    apply_backlog_change(table, before, status->backlog, clock_get_wall_ms());
}

static void apply_incident(struct status_table *table, const struct record *record)
{
    table->lost_event_count += record->kind == RECORD_LOST ? record->generation : 0;
    table->damaged_file_count += record->kind == RECORD_DAMAGED;
    if (record->kind == RECORD_ACKNOWLEDGED) {
        table->lost_event_count -= MIN(table->lost_event_count, record->generation);
        table->damaged_file_count -= MIN(table->damaged_file_count, (uint64_t)record->attempt);
    }
}

static bool is_destination_record(const struct record *record)
{
    return record->kind <= RECORD_DUPLICATE || record->kind == RECORD_STATE || record->kind == RECORD_RELEASED ||
           record->kind == RECORD_MOVED ||
           (record->kind >= RECORD_QUEUED && record->kind <= RECORD_AUDIT &&
            !span_equals(record->destination, SPAN(TOPOLOGY_DISPATCH)));
}

static void count_gap(struct gerrit_status *gerrit, const struct record *record)
{
    gerrit->gap_count++;
    gerrit->last_gap_ms = record->until_ms;
}

void status_table_apply_record(struct status_table *table, const struct record *record, int64_t now_ms,
                               int64_t steady_ms)
{
    if (record->kind == RECORD_GAP && record->status == 0)
        count_gap(status_table_get_gerrit(table, record->destination), record);
    if (record->kind == RECORD_DAEMON_FORGOTTEN)
        daemon_table_remove(&table->daemons, record->destination);
    apply_incident(table, record);
    if (!is_destination_record(record))
        return;
    struct destination_status *status = status_table_get_destination(table, record->destination);
    uint64_t before = status->backlog;
    destination_status_apply_record(status, record, steady_ms);
    apply_backlog_change(table, before, status->backlog, now_ms);

    int64_t at_ms = MIN(record->at_ms, now_ms);
    if (record->kind == RECORD_DELIVERED)
        time_series_increment(&table->time_series, TIME_SERIES_DELIVERED, at_ms);
    else if (record->kind == RECORD_FAILED || record->kind == RECORD_DEAD)
        time_series_increment(&table->time_series, record->kind == RECORD_DEAD ? TIME_SERIES_DEAD : TIME_SERIES_FAILED,
                              at_ms);
}

void status_table_handle_model_change(struct status_table *table)
{
    MAP_FOREACH (struct destination_status, status, &table->destinations)
        if (destination_status_get_state(status).status != DESTINATION_FLOWING)
            status->progress_ms = clock_get_steady_ms();
}

const char *status_table_get_state_name(struct status_table *table, const struct destination *destination)
{
    const struct destination_status *status = status_table_get_destination(table, span_of(destination->name));
    if (destination->subscriber && destination->subscriber->is_paused)
        return "paused";
    if (destination->subscriber && !destination->subscriber->is_active)
        return "inactive";
    if (status->is_counted && status->consumers == 0)
        return "no_worker";
    switch (destination_status_get_state(status).status) {
    case DESTINATION_RETRYING:
        return "retrying";
    case DESTINATION_HOLDING:
        return "holding";
    case DESTINATION_VALIDATING:
        return "validating";
    case DESTINATION_NEEDS_RELOAD:
        return "needs_reload";
    case DESTINATION_PAUSED: /* for a subscriber: it was resumed, and its worker has not yet reported that */
        if (!destination->subscriber)
            return "paused";
        break;
    default:
        break;
    }
    return destination_status_is_stalled(status, destination, clock_get_steady_ms()) ? "stalled" : "flowing";
}

static void save_destinations(struct buffer *out, struct status_table *table, const struct model *model)
{
    AUTO_BUFFER statuses = {};
    size_t count = 0;
    int64_t steady_ms = clock_get_steady_ms();
    MAP_FOREACH (struct destination_status, status, &table->destinations) {
        if (status->backlog == 0 && !model_find_destination(model, MAP_KEY_OF(status)))
            continue;
        wire_add_bytes(&statuses, MAP_KEY_OF(status));
        destination_status_save(&statuses, status, steady_ms);
        count++;
    }
    wire_add_number(out, count);
    buffer_add(out, buffer_span(&statuses));
}

void status_table_save(struct buffer *out, struct status_table *table, const struct model *model)
{
    wire_add_number(out, model->gerrit_count);
    for (size_t i = 0; i < model->gerrit_count; i++) {
        const struct gerrit_status *gerrit = status_table_get_gerrit(table, span_of(model->gerrits[i].name));
        wire_add_bytes(out, span_of(model->gerrits[i].name));
        wire_add_number(out, gerrit->gap_count);
        wire_add_number(out, (uint64_t)gerrit->last_gap_ms);
        wire_add_number(out, (uint64_t)gerrit->last_event_ms);
    }
    save_destinations(out, table, model);
    wire_add_number(out, table->lost_event_count);
    wire_add_number(out, table->damaged_file_count);
    daemon_table_save(out, &table->daemons, clock_get_steady_ms());
    time_series_save(out, &table->time_series, clock_get_wall_ms());
}

/* Format version 1 has is_streaming, two times and a detail. */
static void skip_stream_state(struct wire_reader *reader)
{
    for (int i = 0; i < 3; i++)
        wire_read_number(reader);
    wire_read_bytes(reader);
}

void status_table_restore(struct wire_reader *reader, struct status_table *table, uint64_t format_version)
{
    for (uint64_t count = wire_read_number(reader); count > 0 && !reader->has_failed; count--) {
        struct gerrit_status *gerrit = status_table_get_gerrit(table, wire_read_bytes(reader));
        if (format_version == 1)
            skip_stream_state(reader);
        gerrit->gap_count = wire_read_number(reader);
        gerrit->last_gap_ms = wire_read_time(reader);
        gerrit->last_event_ms = wire_read_time(reader);
    }
    for (uint64_t count = wire_read_number(reader); count > 0 && !reader->has_failed; count--) {
        struct destination_status *status = status_table_get_destination(table, wire_read_bytes(reader));
        (format_version == 1 ? destination_status_migrate : destination_status_restore)(reader, status,
                                                                                        clock_get_steady_ms());
        apply_backlog_change(table, 0, status->backlog, clock_get_wall_ms());
    }
    if (format_version > 1) {
        table->lost_event_count = wire_read_number(reader);
        table->damaged_file_count = wire_read_number(reader);
        daemon_table_restore(reader, &table->daemons, clock_get_steady_ms());
        time_series_restore(reader, &table->time_series);
    }
}
