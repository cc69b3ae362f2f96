#include "gerouter/http/ingest_stats.h"

#include <stdio.h>
#include <sys/param.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/metrics/metrics.h"

/* Token bucket: one report per REPORT_INTERVAL_MS, accumulating for up to REPORT_BURST_MS. */
enum { REPORT_INTERVAL_MS = 200, REPORT_BURST_MS = 10000, FIRST_STATUS = 200, STATUS_COUNT = 400 };
enum { FLUSH_DELAY_MS = 1000 };

struct publisher_stats {
    uint64_t accepted_events, responses[STATUS_COUNT];
    int64_t reported_until_ms;
    uint64_t unreported_count;
    int64_t first_unreported_ms;
    struct buffer last_unreported; /* as record_add wrote it */
    char name[];
};

struct ingest_stats {
    struct journal *journal;
    struct map by_publisher;
    struct timer *flush_timer;
};

static void write_refusal(struct ingest_stats *stats, const struct record *record)
{
    struct span name = record->member, client = span_split(&name, ' ');
    /* `name` stays out of the log, which needs no login to read: it may be a mistyped key. */
    log_warning("refused %s%.*s of publisher %.*s from %.*s with %d: %.*s", record->route.size ? "event " : "a request",
                SPAN_PRINT(record->route), SPAN_PRINT(record->destination), SPAN_PRINT(client), record->status,
                SPAN_PRINT(record->detail));
    journal_write(stats->journal, record);
}

static void flush_entry(struct ingest_stats *stats, struct publisher_stats *entry)
{
    struct record record;
    if (entry->unreported_count == 0 || !record_decode(buffer_span(&entry->last_unreported), &record))
        return;
    record.generation = entry->unreported_count;
    record.accepted_ms = entry->unreported_count > 1 ? entry->first_unreported_ms : 0;
    if (entry->unreported_count > 1)
        log_warning("%ju more requests of publisher %s were refused", (uintmax_t)entry->unreported_count - 1,
                    entry->name);
    write_refusal(stats, &record);
    entry->unreported_count = 0;
}

void ingest_stats_flush(struct ingest_stats *stats)
{
    MAP_FOREACH (struct publisher_stats, entry, &stats->by_publisher)
        flush_entry(stats, entry);
}

static void on_flush_timer(void *context)
{
    ingest_stats_flush(context);
}

static void destroy_entry(void *value)
{
    struct publisher_stats *entry = value;
    buffer_free(&entry->last_unreported);
    free(entry);
}

struct ingest_stats *ingest_stats_create(uv_loop_t *loop, struct journal *journal)
{
    struct ingest_stats *stats = memory_new(sizeof *stats);
    stats->journal = journal;
    stats->flush_timer = timer_new(loop, on_flush_timer, stats);
    return stats;
}

void ingest_stats_destroy(struct ingest_stats *stats)
{
    timer_free(stats->flush_timer);
    map_free(&stats->by_publisher, destroy_entry);
    free(stats);
}

static struct publisher_stats *get_or_create_entry(struct ingest_stats *stats, const char *publisher)
{
    struct span name = span_of(publisher ? publisher : RECORD_UNKNOWN_PUBLISHER);
    struct publisher_stats *entry = map_get(&stats->by_publisher, name);
    if (!entry) {
        entry = memory_new(sizeof *entry + name.size + 1);
        memcpy(entry->name, name.data, name.size);
        entry->reported_until_ms = INT64_MIN;
        map_put(&stats->by_publisher, name, entry);
    }
    return entry;
}

void ingest_stats_record_response(struct ingest_stats *stats, const char *publisher, int status, size_t accepted_events)
{
    struct publisher_stats *entry = get_or_create_entry(stats, publisher);
    entry->responses[(unsigned)(status - FIRST_STATUS) % STATUS_COUNT]++;
    entry->accepted_events += accepted_events;
}

static bool may_report(struct publisher_stats *entry)
{
    int64_t now_ms = clock_get_steady_ms();
    entry->reported_until_ms = MAX(entry->reported_until_ms, now_ms - REPORT_BURST_MS);
    if (entry->reported_until_ms > now_ms)
        return false;
    entry->reported_until_ms += REPORT_INTERVAL_MS;
    return true;
}

void ingest_stats_record_refusal(struct ingest_stats *stats, const struct ingest_refusal *refusal)
{
    ingest_stats_record_response(stats, refusal->publisher, refusal->status, 0);
    struct publisher_stats *entry = get_or_create_entry(stats, refusal->publisher);
    AUTO_FREE char *origin = memory_format("%s%s%.*s", refusal->client, refusal->claimed_name.size ? " " : "",
                                           SPAN_PRINT(refusal->claimed_name));
    struct record record = {RECORD_REFUSED,
                            clock_get_wall_ms(),
                            .destination = span_of(entry->name),
                            .route = refusal->event,
                            .generation = 1,
                            .status = refusal->status,
                            .member = span_of(origin),
                            .detail = span_of(refusal->cause)};
    if (may_report(entry)) {
        flush_entry(stats, entry);
        write_refusal(stats, &record);
    } else {
        if (entry->unreported_count++ == 0)
            entry->first_unreported_ms = record.at_ms;
        buffer_clear(&entry->last_unreported);
        record_add(&entry->last_unreported, &record);
        timer_ensure_started(stats->flush_timer, FLUSH_DELAY_MS);
    }
}

void ingest_stats_add_metrics(const struct ingest_stats *stats, struct buffer *out)
{
    metrics_describe(out, "webr_ingest_events_total", "Events accepted over HTTP.");
    MAP_FOREACH (const struct publisher_stats, entry, &stats->by_publisher)
        metrics_add_sample(out, "webr_ingest_events_total", METRICS_LABELS("publisher", entry->name),
                           (double)entry->accepted_events);
    metrics_describe(out, "webr_ingest_requests_total", "Publishers' requests, by the status of the answer.");
    MAP_FOREACH (const struct publisher_stats, entry, &stats->by_publisher) {
        for (int i = 0; i < STATUS_COUNT; i++) {
            if (entry->responses[i] == 0)
                continue;
            char status[16];
            snprintf(status, sizeof status, "%d", FIRST_STATUS + i);
            metrics_add_sample(out, "webr_ingest_requests_total",
                               METRICS_LABELS("publisher", entry->name, "status", status), (double)entry->responses[i]);
        }
    }
}
