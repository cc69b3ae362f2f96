#include "gerouter/source/sources.h"

#include "common/core/broker/topology.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/metrics/metrics.h"
#include "gerouter/gerrit/bridge.h"
#include "gerouter/outbox/outbox_paths.h"
#include "gerouter/outbox/quarantine.h"
#include "gerouter/source/orphan_outboxes.h"

struct event_source {
    char *name;            /* of its outbox */
    char *gerrit, *broker; /* `gerrit` is NULL for the listener and for an orphan outbox */
    struct outbox *outbox;
    struct bridge *bridge;
};

struct sources {
    struct daemon *daemon;
    struct sources_options options;
    struct map by_name;
    struct orphan_outbox *orphans;
    bool is_reading;
};

static const struct model *get_model(const struct sources *sources)
{
    return live_config_get_model(sources->daemon->live_config);
}

static void destroy_source(void *context)
{
    AUTO_FREE struct event_source *source = context;
    bridge_destroy(source->bridge);
    outbox_destroy(source->outbox);
    free(source->name);
    free(source->gerrit);
    free(source->broker);
}

static bool add_source(struct sources *sources, const char *name, const char *gerrit, const char *broker,
                       struct error *error)
{
    struct event_source *source = memory_new(sizeof *source);
    *source = (struct event_source){memory_copy_text(name), memory_copy_text(gerrit), memory_copy_text(broker), nullptr,
                                    nullptr};
    source->outbox = outbox_create(sources->daemon, &(struct outbox_options){name, broker, gerrit != nullptr}, error);
    bool needs_bridge = source->outbox && gerrit && sources->is_reading;
    if (needs_bridge)
        source->bridge = bridge_create(sources->daemon, gerrit, sources->options.app_id, source->outbox, error);
    if (!source->outbox || (needs_bridge && !source->bridge)) {
        destroy_source(source);
        return false;
    }
    map_put(&sources->by_name, span_of(name), source);
    return true;
}

static const struct gerrit *find_gerrit(const struct model *model, const char *name)
{
    for (size_t i = 0; i < model->gerrit_count; i++)
        if (strcmp(model->gerrits[i].name, name) == 0)
            return &model->gerrits[i];
    return nullptr;
}

/* Continues after a failure, and reports the last error. */
static bool add_gerrits(struct sources *sources, struct error *error)
{
    const struct model *model = get_model(sources);
    const char *selected_name = sources->options.gerrit;
    if (selected_name && !find_gerrit(model, selected_name))
        return error_set(error, "%s has no Gerrit named %s; without -n, gerouter lists the names", model->path,
                         selected_name);
    bool is_ok = true;
    for (size_t i = 0; i < model->gerrit_count && sources->options.has_gerrits; i++) {
        const struct gerrit *gerrit = &model->gerrits[i];
        AUTO_FREE char *name = outbox_paths_escape_name(gerrit->name);
        if ((!selected_name || strcmp(selected_name, gerrit->name) == 0) &&
            !map_get(&sources->by_name, span_of(name)) &&
            !add_source(sources, name, gerrit->name, gerrit->broker->name, error))
            is_ok = error_prefix(error, "Gerrit %s", gerrit->name);
    }
    return is_ok;
}

/* Whether the broker is in the file and, in a suite, a dispatcher reads from it. */
static bool is_broker_in_use(const struct model *model, const char *name)
{
    for (const struct broker *broker = model->brokers; broker < model->brokers + model->broker_count; broker++)
        if (strcmp(broker->name, name) == 0)
            return !model->is_suite || topology_is_ingress(model, broker);
    return false;
}

static bool add_orphans(struct sources *sources, struct error *error)
{
    const struct model *model = get_model(sources);
    for (struct orphan_outbox *orphan = sources->orphans; orphan; orphan = orphan->next) {
        if (strcmp(orphan->name, OUTBOX_LISTENER_NAME) == 0)
            return error_set(error,
                             "outbox %s holds events that came over HTTP, and %s has no `ingest`; drain it "
                             "with the file that accepted them",
                             orphan->name, model->path);
        const char *stored_broker = buffer_text(&orphan->broker);
        const char *broker = is_broker_in_use(model, stored_broker) ? stored_broker : model->brokers[0].name;
        log_info("outbox %s belongs to no Gerrit in the file; its events go to broker %s", orphan->name, broker);
        if (!add_source(sources, orphan->name, nullptr, broker, error))
            return false;
    }
    return true;
}

static void find_orphans(struct sources *sources)
{
    orphan_outboxes_destroy(sources->orphans);
    sources->orphans = orphan_outboxes_find(sources->daemon);
    for (const struct orphan_outbox *orphan = sources->orphans; orphan && !sources->options.only_drains;
         orphan = orphan->next)
        log_warning("outbox %s holds %ju events, and belongs to no source in %s; send them with `gerouter --drain`, or "
                    "put its source back in the file",
                    orphan->name, (uintmax_t)orphan->event_count, get_model(sources)->path);
}

struct sources *sources_create(struct daemon *daemon, const struct sources_options *options, struct error *error)
{
    struct sources *sources = memory_new(sizeof *sources);
    *sources = (struct sources){.daemon = daemon, .options = *options, .is_reading = !options->only_drains};
    find_orphans(sources);
    const char *first_broker = get_model(sources)->brokers[0].name;
    if ((!options->has_listener || add_source(sources, OUTBOX_LISTENER_NAME, nullptr, first_broker, error)) &&
        add_gerrits(sources, error) && (!options->only_drains || options->gerrit || add_orphans(sources, error)))
        return sources;
    sources_destroy(sources);
    return nullptr;
}

void sources_destroy(struct sources *sources)
{
    if (!sources)
        return;
    map_free(&sources->by_name, destroy_source);
    orphan_outboxes_destroy(sources->orphans);
    free(sources);
}

/* Returns whether to keep `source`. If its Gerrit changed broker or was added again, the source is recreated on the
 * same outbox. If its Gerrit was removed, it is kept while it has events and a broker to send them to. */
static bool update_source(struct event_source *source, const struct model *model)
{
    outbox_apply_model(source->outbox);
    if (!source->gerrit)
        return true;
    const struct gerrit *gerrit = find_gerrit(model, source->gerrit);
    if (gerrit) {
        bool is_kept = source->bridge && strcmp(gerrit->broker->name, source->broker) == 0;
        if (is_kept)
            bridge_apply_model(source->bridge);
        return is_kept;
    }
    if (source->bridge)
        log_info("Gerrit %s was removed from the file, and is no longer read", source->gerrit);
    bridge_destroy(source->bridge);
    source->bridge = nullptr;
    return !outbox_get_status(source->outbox).is_empty && is_broker_in_use(model, source->broker);
}

void sources_apply_model(struct sources *sources)
{
    if (!sources->is_reading)
        return;
    size_t count_before = sources->by_name.count;
    MAP_FOREACH (struct event_source, source, &sources->by_name)
        if (!update_source(source, get_model(sources)))
            destroy_source(map_remove(&sources->by_name, span_of(source->name)));
    bool has_removed_source = sources->by_name.count < count_before;
    struct error error;
    if (!add_gerrits(sources, &error)) {
        log_error("%s; it is not read until a reload succeeds", error.text);
        heartbeat_fail_reload(sources->daemon->heartbeat, error.text);
    }
    if (has_removed_source || (sources->orphans && sources->by_name.count > count_before))
        find_orphans(sources);
}

void sources_close_streams(struct sources *sources)
{
    sources->is_reading = false;
    MAP_FOREACH (struct event_source, source, &sources->by_name) {
        bridge_destroy(source->bridge);
        source->bridge = nullptr;
    }
}

void sources_stop_outbox_reads(struct sources *sources)
{
    MAP_FOREACH (const struct event_source, source, &sources->by_name)
        outbox_stop_reading(source->outbox);
}

void sources_flush_journal(struct sources *sources)
{
    MAP_FOREACH (const struct event_source, source, &sources->by_name)
        outbox_flush_journal(source->outbox);
}

struct outbox *sources_get_listener_outbox(const struct sources *sources)
{
    const struct event_source *source = map_get(&sources->by_name, SPAN(OUTBOX_LISTENER_NAME));
    return source ? source->outbox : nullptr;
}

struct outbox_status sources_get_status(const struct sources *sources)
{
    struct outbox_status total = {.is_empty = true, .is_idle = true};
    MAP_FOREACH (const struct event_source, source, &sources->by_name) {
        struct outbox_status status = outbox_get_status(source->outbox);
        total.stored_count += status.stored_count;
        total.stored_size += status.stored_size;
        total.sent_count += status.sent_count;
        total.is_empty &= status.is_empty;
        total.is_idle &= status.is_idle;
    }
    return total;
}

static void report_outbox(const struct event_source *source, struct service_report *report)
{
    struct outbox_status status = outbox_get_status(source->outbox);
    const char *directory = outbox_get_directory(source->outbox);
    size_t quarantined_count = quarantine_count_events(directory);
    if (status.is_at_limit)
        report_add_problem(report, "outbox_full", "outbox %s has reached outbox.max_size", source->name);
    if (status.is_disk_failing)
        report_add_problem(report, "outbox_failing", "outbox %s cannot be written in %s", source->name, directory);
    if (quarantined_count > 0)
        report_add_problem(report, "outbox_set_aside",
                           "outbox %s has set aside %zu event%s; resend or delete the files in %s/set-aside",
                           source->name, quarantined_count, quarantined_count == 1 ? "" : "s", directory);
}

void sources_fill_report(const struct sources *sources, struct service_report *report)
{
    MAP_FOREACH (const struct event_source, source, &sources->by_name) {
        report_outbox(source, report);
        if (source->bridge)
            bridge_fill_report(source->bridge, report);
        else if (source->gerrit && !sources->is_reading)
            report_add_gerrit(report, &(struct gerrit_state){span_of(source->gerrit), false, clock_get_wall_ms(),
                                                             SPAN("gerouter was stopped")});
    }
}

static void add_outbox_metrics(const struct sources *sources, struct buffer *out)
{
    static const char *const families[][2] = {
        {"webr_outbox_events", "Events in the outbox."},
        {"webr_outbox_bytes", "Their size, which webr_outbox_max_bytes limits."},
        {"webr_outbox_sent_total", "Events that the broker has confirmed."},
        {"webr_outbox_flowing", "1 while the broker takes events."},
        {"webr_outbox_full", "1 while the outbox is at its limit."},
        {"webr_outbox_disk_failing", "1 while the outbox cannot be written."},
        {"webr_outbox_set_aside_events", "Events in the set-aside directory, which the broker can never take."},
    };
    struct buffer texts[COUNT_OF(families)] = {};
    MAP_FOREACH (const struct event_source, source, &sources->by_name) {
        struct outbox_status status = outbox_get_status(source->outbox);
        const uint64_t values[COUNT_OF(families)] = {status.stored_count,
                                                     status.stored_size,
                                                     status.sent_count,
                                                     status.is_flowing,
                                                     status.is_at_limit,
                                                     status.is_disk_failing,
                                                     quarantine_count_events(outbox_get_directory(source->outbox))};
        for (size_t i = 0; i < COUNT_OF(families); i++)
            metrics_add_sample(&texts[i], families[i][0], METRICS_LABELS("outbox", source->name), (double)values[i]);
    }
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        metrics_describe(out, families[i][0], families[i][1]);
        buffer_add(out, buffer_span(&texts[i]));
        buffer_free(&texts[i]);
    }
}

void sources_add_metrics(const struct sources *sources, struct buffer *out)
{
    add_outbox_metrics(sources, out);
    metrics_add(out, "webr_outbox_max_bytes", "The limit of each outbox.",
                (double)get_model(sources)->settings.outbox_max_size);
    metrics_describe(out, "webr_outbox_left_behind_events", "Events in an outbox that belongs to no source.");
    for (const struct orphan_outbox *orphan = sources->orphans; orphan; orphan = orphan->next)
        metrics_add_sample(out, "webr_outbox_left_behind_events", METRICS_LABELS("outbox", orphan->name),
                           (double)orphan->event_count);

    AUTO_FREE struct bridge **bridges = memory_new((sources->by_name.count + 1) * sizeof(struct bridge *));
    size_t count = 0;
    const struct event_source *source;
    for (struct map_cursor cursor = {}; (source = map_next(&sources->by_name, &cursor));)
        if (source->bridge)
            bridges[count++] = source->bridge;
    bridge_add_metrics(bridges, count, out);
}
