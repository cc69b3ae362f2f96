#include "gerouter/gerrit/gaps.h"

#include <inttypes.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

static void report_gap(const struct gaps *gaps, const struct gap *gap, bool is_closed, const char *outcome)
{
    AUTO_BUFFER times = {};
    clock_format(&times, gap->start_ms);
    buffer_add_text(&times, " to ");
    clock_format(&times, gap->end_ms);
    AUTO_FREE char *detail = memory_format("%s; %s", gap->cause, outcome);
    log_write(is_closed ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, "gerrit %s: gap from %s: %s", gaps->gerrit,
              buffer_text(&times), detail);
    const struct record record = {
        .kind = RECORD_GAP,
        .at_ms = gap->start_ms,
        .until_ms = gap->end_ms,
        .destination = span_of(gaps->gerrit),
        .status = is_closed,
        .detail = span_of(detail),
    };
    journal_write(gaps->journal, &record);
}

void gaps_report_closed(struct gaps *gaps, const struct gap *gap, uint64_t recovered_count)
{
    AUTO_FREE char *outcome = memory_format("caught up, with %" PRIu64 " events from the events-log", recovered_count);
    gaps->closed_count++;
    report_gap(gaps, gap, true, outcome);
}

void gaps_report_open(struct gaps *gaps, const struct gap *gap, const char *reason)
{
    AUTO_FREE char *outcome = memory_format("events of that time may be missing: %s", reason);
    gaps->open_count++;
    gaps->open_ms += gap->end_ms > gap->start_ms ? gap->end_ms - gap->start_ms : 0;
    report_gap(gaps, gap, false, outcome);
}
