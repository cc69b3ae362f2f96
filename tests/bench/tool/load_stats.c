#include "tests/bench/tool/load_stats.h"

#include <err.h>
#include <stdio.h>
#include <uv.h>

#include "common/lib/base/memory.h"
#include "tests/bench/tool/payloads.h"

struct sent_event {
    uint64_t time_ns;
    size_t lane;
};

struct load_stats {
    const struct load_options *options;
    struct sent_event *sent_events;
    bool *was_seen;         /* by event and copy */
    size_t *newest;         /* by lane and subscriber */
    uint64_t *latencies_ns; /* of each first delivery */
    size_t latency_count, accepted, delivered, repeated, reordered;
    uint64_t first_sent_ns, last_accepted_ns, first_delivered_ns, last_delivered_ns;
};

struct load_stats *load_stats_new(const struct load_options *options)
{
    struct load_stats *stats = memory_new(sizeof *stats);
    stats->options = options;
    stats->sent_events = memory_new(options->events * sizeof *stats->sent_events);
    stats->was_seen = memory_new(options->events * (options->copies + 1) * sizeof *stats->was_seen);
    stats->newest = memory_new(options->publishers * options->subscribers * sizeof *stats->newest);
    stats->latencies_ns = memory_new(options->events * (options->copies + 1) * sizeof *stats->latencies_ns);
    return stats;
}

void load_stats_free(struct load_stats *stats)
{
    free(stats->sent_events);
    free(stats->was_seen);
    free(stats->newest);
    free(stats->latencies_ns);
    free(stats);
}

void load_stats_record_sent(struct load_stats *stats, size_t number, size_t lane)
{
    stats->sent_events[number] = (struct sent_event){uv_hrtime(), lane};
    if (!stats->first_sent_ns)
        stats->first_sent_ns = uv_hrtime();
}

void load_stats_record_accepted(struct load_stats *stats, size_t number)
{
    stats->last_accepted_ns = uv_hrtime();
    if (!stats->options->copies)
        stats->latencies_ns[stats->latency_count++] = stats->last_accepted_ns - stats->sent_events[number].time_ns;
    if (++stats->accepted == stats->options->events) {
        puts("accepted");
        fflush(stdout);
    }
}

static size_t count_expected_deliveries(const struct load_stats *stats)
{
    return stats->options->events * stats->options->copies;
}

static void count_delivery(struct load_stats *stats, size_t number, size_t subscriber)
{
    const struct load_options *options = stats->options;
    if (number >= options->events || subscriber >= options->subscribers)
        errx(1, "subscriber %zu got event %zu, but one of the two does not exist", subscriber, number);
    if (options->spread > 1 && subscriber != number % options->spread % options->subscribers)
        errx(1, "subscriber %zu got event %zu, which is of another project", subscriber, number);
    bool *was_seen = &stats->was_seen[options->copies > 1 ? number * options->copies + subscriber : number];
    if (*was_seen || stats->delivered == count_expected_deliveries(stats)) {
        stats->repeated++;
        return;
    }
    *was_seen = true;

    size_t *newest = &stats->newest[stats->sent_events[number].lane * options->subscribers + subscriber];
    if (number < *newest)
        stats->reordered++;
    else
        *newest = number;

    stats->last_delivered_ns = uv_hrtime();
    if (!stats->delivered++)
        stats->first_delivered_ns = stats->last_delivered_ns;
    stats->latencies_ns[stats->latency_count++] = stats->last_delivered_ns - stats->sent_events[number].time_ns;
}

void load_stats_record_delivered(struct load_stats *stats, const char *text, size_t subscriber)
{
    for (const char *at = text; (at = strstr(at, PAYLOAD_MARK));) {
        at += strlen(PAYLOAD_MARK);
        count_delivery(stats, strtoul(at, nullptr, 10), subscriber);
    }
}

size_t load_stats_get_progress(const struct load_stats *stats)
{
    return stats->accepted + stats->delivered;
}

bool load_stats_is_complete(const struct load_stats *stats)
{
    return stats->accepted == stats->options->events && stats->delivered == count_expected_deliveries(stats);
}

static int compare_latencies(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static double compute_rate(size_t count, uint64_t start_ns, uint64_t end_ns)
{
    return end_ns > start_ns ? (double)count * 1e9 / (double)(end_ns - start_ns) : 0;
}

static double get_percentile_ms(const struct load_stats *stats, size_t percent)
{
    uint64_t latency_ns = stats->latencies_ns[stats->latency_count ? (stats->latency_count - 1) * percent / 100 : 0];
    return (double)latency_ns / 1e6;
}

void load_stats_print(struct load_stats *stats)
{
    qsort(stats->latencies_ns, stats->latency_count, sizeof *stats->latencies_ns, compare_latencies);
    printf("{\"accepted_per_s\":%.0f,\"delivered_per_s\":%.0f,\"drained_per_s\":%.0f,\"p50_ms\":%.3f,\"p99_ms\":%.3f,"
           "\"last_ms\":%.3f,\"unanswered\":%zu,\"lost\":%zu,\"repeated\":%zu,\"reordered\":%zu}\n",
           compute_rate(stats->accepted, stats->first_sent_ns, stats->last_accepted_ns),
           compute_rate(stats->delivered, stats->first_sent_ns, stats->last_delivered_ns),
           compute_rate(stats->delivered, stats->first_delivered_ns, stats->last_delivered_ns),
           get_percentile_ms(stats, 50), get_percentile_ms(stats, 99), get_percentile_ms(stats, 100),
           stats->options->events - stats->accepted, count_expected_deliveries(stats) - stats->delivered,
           stats->repeated, stats->reordered);
}
