#include "gerouter/outbox/numbering.h"

#include "common/core/broker/topology.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "gerouter/outbox/outbox_batch.h"

enum { REPORT_INTERVAL_MS = 1000 };

/* The last `count` confirmed events. */
struct numbering_summary {
    uint64_t count;
    int64_t earliest_ms, latest_ms;
};

struct numbering {
    struct journal *journal;
    const char *broker_name;
    struct timer *report_timer;
    uint64_t epoch;
    struct numbering_summary confirmed, unreported;
};

static void add_event(struct numbering_summary *summary, int64_t accepted_ms)
{
    if (summary->count == 0 || accepted_ms < summary->earliest_ms)
        summary->earliest_ms = accepted_ms;
    if (summary->count == 0 || accepted_ms > summary->latest_ms)
        summary->latest_ms = accepted_ms;
    summary->count++;
}

static void write_record(struct numbering *numbering, struct numbering_summary summary)
{
    if (summary.count == 0)
        return;
    journal_write(numbering->journal,
                  &(struct record){.kind = RECORD_QUEUED,
                                   .destination = SPAN(TOPOLOGY_DISPATCH),
                                   .route = span_of(numbering->broker_name),
                                   .number = {numbering->epoch, numbering->confirmed.count - summary.count + 1},
                                   .generation = summary.count,
                                   .status = summary.count != numbering->unreported.count,
                                   .accepted_ms = summary.earliest_ms,
                                   .until_ms = summary.latest_ms});
    numbering->unreported = (struct numbering_summary){};
    timer_stop(numbering->report_timer);
}

static void on_report_timer(void *context)
{
    numbering_flush(context);
}

struct numbering *numbering_create(uv_loop_t *loop, struct journal *journal, const char *broker_name)
{
    struct numbering *numbering = memory_new(sizeof *numbering);
    *numbering = (struct numbering){.journal = journal,
                                    .broker_name = broker_name,
                                    .report_timer = timer_new(loop, on_report_timer, numbering),
                                    .epoch = crypto_get_random_number() | 1};
    return numbering;
}

void numbering_destroy(struct numbering *numbering)
{
    numbering_flush(numbering);
    timer_free(numbering->report_timer);
    free(numbering);
}

struct delivery_number numbering_get_next(const struct numbering *numbering)
{
    return (struct delivery_number){numbering->epoch, numbering->confirmed.count + 1};
}

void numbering_confirm(struct numbering *numbering, struct span records)
{
    for (struct submission submission; outbox_batch_next(&records, &submission);) {
        add_event(&numbering->confirmed, submission.event.accepted_ms);
        add_event(&numbering->unreported, submission.event.accepted_ms);
    }
    timer_ensure_started(numbering->report_timer, REPORT_INTERVAL_MS);
}

void numbering_flush(struct numbering *numbering)
{
    write_record(numbering, numbering->unreported);
}

void numbering_report_epoch(struct numbering *numbering)
{
    write_record(numbering, numbering->confirmed);
}
