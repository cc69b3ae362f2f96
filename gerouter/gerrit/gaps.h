/* gaps.h: reports periods in which a Gerrit's events were not read, to the log, the journal and the metrics. */
#pragma once

#include "common/core/journal/journal.h"

struct gap {
    int64_t start_ms, end_ms;
    const char *cause; /* a string literal that completes "gap from ... to ...:" */
};

/* Set `journal` and `gerrit`, and zero the rest. */
struct gaps {
    struct journal *journal;
    const char *gerrit;
    uint64_t closed_count, open_count;
    int64_t open_ms;
};

void gaps_report_closed(struct gaps *gaps, const struct gap *gap, uint64_t recovered_count);
/* `reason` says why the gap was not caught up, and what the operator should do. */
void gaps_report_open(struct gaps *gaps, const struct gap *gap, const char *reason);
