#include "webr-dispatch/api/daemon_api.h"

#include "common/core/filter/text.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/metrics/metrics.h"

static const char *const state_names[] = {[DAEMON_RUNNING] = "running",
                                          [DAEMON_STOPPED] = "stopped",
                                          [DAEMON_SILENT] = "silent",
                                          [DAEMON_UNKNOWN] = "unknown"};

static int compare_entries(const void *a, const void *b)
{
    const struct daemon_entry *first = *(const struct daemon_entry *const *)a;
    const struct daemon_entry *second = *(const struct daemon_entry *const *)b;
    int order = text_compare(first->report.name, second->report.name);
    order = order ? order : text_compare(first->report.host, second->report.host);
    return order ? order : strcmp(first->id, second->id);
}

/* Updates this dispatcher's own entry, then returns a sorted, NULL-terminated array, which the caller frees. */
static const struct daemon_entry **list_entries(struct operations *ops)
{
    struct daemon_table *table = &ops->status_table->daemons;
    AUTO_BUFFER report = {};
    heartbeat_encode_report(ops->daemon->heartbeat, &report);
    daemon_table_set_own_report(table, buffer_span(&report), clock_get_steady_ms());
    const struct daemon_entry **entries = memory_new((table->entries.count + 1) * sizeof(struct daemon_entry *));
    struct map_cursor cursor = {};
    for (size_t i = 0; i < table->entries.count; i++)
        entries[i] = map_next(&table->entries, &cursor);
    qsort(entries, table->entries.count, sizeof(struct daemon_entry *), compare_entries);
    return entries;
}

/* Only admins see the error, since it may quote a configuration line that contains a secret. */
static void add_last_reload(struct buffer *out, const struct daemon_report *report, bool is_admin)
{
    bool is_ok = report->reload_error.size == 0;
    json_write_raw(out, "last_reload", report->reloaded_ms ? "{" : "null");
    if (!report->reloaded_ms)
        return;
    json_write_time(out, "time", report->reloaded_ms);
    json_write_bool(out, "ok", is_ok);
    json_write_text_or_null(out, "error",
                            is_ok || is_admin ? report->reload_error : SPAN("only an administrator sees why"));
    json_write_close(out, "}");
}

static void add_daemon(struct buffer *out, const struct daemon_entry *entry, bool is_admin, int64_t steady_ms)
{
    const struct daemon_report *report = &entry->report;
    json_write_raw(out, nullptr, "{");
    json_write_text(out, "id", span_of(entry->id));
    json_write_text(out, "name", report->name);
    json_write_text(out, "host", report->host);
    json_write_number(out, "pid", (int64_t)report->pid);
    json_write_text(out, "version", report->version);
    json_write_text(out, "state", span_of(state_names[daemon_entry_get_state(entry, steady_ms)]));
    json_write_time(out, "started", report->started_ms);
    json_write_number(out, "heartbeat_age_s", (steady_ms - entry->received_ms) / SECOND_MS);
    json_write_text_or_null(out, "config_digest", report->config_digest);
    add_last_reload(out, report, is_admin);
    json_write_raw(out, "problems", "[");
    struct daemon_problem problem;
    for (struct wire_reader problems = {report->problems, false}; report_read_problem(&problems, &problem);) {
        json_write_raw(out, nullptr, "{");
        json_write_text(out, "kind", problem.kind);
        json_write_text(out, "detail", problem.detail);
        json_write_close(out, "}");
    }
    json_write_close(out, "]}");
}

void daemon_api_add_status(struct buffer *out, const struct admin_call *call)
{
    struct operations *ops = call->context;
    AUTO_FREE const struct daemon_entry **entries = list_entries(ops);
    int64_t steady_ms = clock_get_steady_ms();
    json_write_bool(out, "config_mismatch", daemon_table_has_mismatch(&ops->status_table->daemons, steady_ms));
    json_write_raw(out, "daemons", "[");
    for (const struct daemon_entry **entry = entries; *entry; entry++)
        add_daemon(out, *entry, !call->is_viewer, steady_ms);
    json_write_close(out, "]");
}

static double is_silent(const struct daemon_entry *, enum daemon_state state)
{
    return state != DAEMON_RUNNING;
}

static double has_failed_reload(const struct daemon_entry *entry, enum daemon_state state)
{
    return state == DAEMON_RUNNING && entry->report.reload_error.size > 0;
}

static double count_problems(const struct daemon_entry *entry, enum daemon_state state)
{
    size_t count = 0;
    struct daemon_problem problem;
    for (struct wire_reader problems = {entry->report.problems, false}; report_read_problem(&problems, &problem);)
        count += state == DAEMON_RUNNING;
    return (double)count;
}

static const struct {
    const char *name, *help;
    double (*read)(const struct daemon_entry *entry, enum daemon_state state);
} gauges[] = {
    {"webr_daemon_silent", "1 while no heartbeat shows that it is running, unless it was stopped.", is_silent},
    {"webr_daemon_reload_failed", "1 if its last reload failed.", has_failed_reload},
    {"webr_daemon_problems", "Problems that it reports with its outboxes or its ledger.", count_problems},
};

void daemon_api_add_metrics(struct buffer *out, struct operations *ops)
{
    AUTO_FREE const struct daemon_entry **entries = list_entries(ops);
    int64_t steady_ms = clock_get_steady_ms();
    for (size_t i = 0; i < COUNT_OF(gauges); i++) {
        metrics_describe(out, gauges[i].name, gauges[i].help);
        for (const struct daemon_entry **entry = entries; *entry; entry++) {
            enum daemon_state state = daemon_entry_get_state(*entry, steady_ms);
            AUTO_FREE char *name = span_copy((*entry)->report.name), *host = span_copy((*entry)->report.host);
            if (state != DAEMON_STOPPED)
                metrics_add_sample(out, gauges[i].name,
                                   METRICS_LABELS("daemon", name, "host", host, "id", (*entry)->id),
                                   gauges[i].read(*entry, state));
        }
    }
    metrics_add(out, "webr_config_mismatch", "1 while running daemons have different configurations.",
                daemon_table_has_mismatch(&ops->status_table->daemons, steady_ms));
}

void daemon_api_reply_on_commit(void *context, bool is_confirmed)
{
    struct admin_call *call = context;
    if (is_confirmed)
        admin_call_reply(call, 200, SPAN("{}"));
    else
        admin_call_fail(call, 503, "the broker has not confirmed the change, which may yet take effect");
}

static void forget_daemon(struct admin_call *call)
{
    struct operations *ops = call->context;
    struct span id = span_of(call->parameters[0]);
    const struct daemon_entry *entry = map_get(&ops->status_table->daemons.entries, id);
    if (!entry) {
        admin_call_fail(call, 404, "there is no daemon with the id \"%.*s\"", SPAN_PRINT(id));
        return;
    }
    enum daemon_state state = daemon_entry_get_state(entry, clock_get_steady_ms());
    if (state != DAEMON_SILENT && state != DAEMON_STOPPED) {
        admin_call_fail(call, 409, "the state of daemon %s is %s; only a silent or stopped one can be forgotten",
                        entry->id, state_names[state]);
        return;
    }
    if (!operations_require_broker(call))
        return;
    log_info("%s forgets the daemon %.*s on %.*s", call->user, SPAN_PRINT(entry->report.name),
             SPAN_PRINT(entry->report.host));
    journal_write(ops->daemon->journal, &(struct record){RECORD_DAEMON_FORGOTTEN, .destination = id});
    daemon_table_remove(&ops->status_table->daemons, id);
    journal_commit(ops->daemon->journal, daemon_api_reply_on_commit, call);
}

const struct api_route daemon_api_routes[] = {
    {"DELETE", "/api/v1/daemons/{id}", ACCESS_ADMIN, DIALECT_NATIVE, forget_daemon,
     .summary = "Remove a silent or stopped daemon from the status"},
    {},
};
