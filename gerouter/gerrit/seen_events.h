/* seen_events.h: counts recent events by key, to number identical events and to deduplicate stream lines against
 * events-log rows. No I/O. A zeroed struct is empty and ready. */
#pragma once

#include "common/lib/base/map.h"
#include "gerouter/gerrit/gerrit_event.h"

enum { SEEN_EVENTS_CAPACITY = 50000 };

struct seen_events {
    struct map counts;
    int64_t horizon_s; /* events created up to this second have been evicted */
    uint64_t page;
    size_t excess; /* entries that the last trim could not evict; postpones the next trim */
    /* The encoded changes, which the owner stores and clears, and the latest event time among them. */
    struct buffer changes;
    int64_t latest_change_s;
};

void seen_events_free(struct seen_events *seen);
/* Applies changes that were stored. */
void seen_events_restore(struct seen_events *seen, struct span changes);

/* Both number the event and return true, unless it was already accepted from the other source. At or before horizon_s,
 * a line is accepted unnumbered and a row is rejected. */
bool seen_events_add_line(struct seen_events *seen, struct gerrit_event *line);
bool seen_events_add_row(struct seen_events *seen, struct gerrit_event *row);
/* The rows that follow may repeat earlier ones, but not each other. */
void seen_events_start_page(struct seen_events *seen);

/* When over capacity, evicts the older half, except events created at or after `needed_s`. */
void seen_events_trim(struct seen_events *seen, int64_t needed_s);
