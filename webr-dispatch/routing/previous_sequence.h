/* previous_sequence.h: tracks each source's last sequence routed to each route. No I/O and no clock. It trusts only a
 * contiguous run it observed, so a restart, duplicate or reordering costs ledgers a range, never a delivery. */
#pragma once

#include "common/core/event/event.h"
#include "common/lib/base/map.h"

/* A zeroed table is ready to use. */
struct previous_sequence_table {
    struct map sources;
    struct source_run *current_run;
};

void previous_sequence_free_table(struct previous_sequence_table *table);

/* Call for every event, matched or not. */
void previous_sequence_observe_event(struct previous_sequence_table *table, struct event_position position,
                                     int64_t now_ms);
/* Records that the last observed event goes to `route`, and returns that delivery's previous_sequence. */
uint64_t previous_sequence_assign(struct previous_sequence_table *table, struct span route);
