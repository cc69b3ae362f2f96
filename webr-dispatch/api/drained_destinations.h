/* drained_destinations.h: a snapshot of the destinations with no pending delivery. If a delivery to such a destination
 * has no outcome in the history, the delivery is settled and its outcome was lost. */
#pragma once

#include "common/lib/base/map.h"
#include "webr-dispatch/history/event_outcome.h"

struct operations;

/* A zeroed value is empty. */
struct drained_destinations {
    struct map names;
};

/* Call together with history_run_query, so that the snapshot covers exactly the events that the query sees. */
void drained_destinations_collect(struct drained_destinations *drained, struct operations *ops);
void drained_destinations_free(struct drained_destinations *drained);

/* Marks the event's unsettled deliveries to these destinations DELIVERY_STATE_UNKNOWN. Safe on the history's thread. */
void drained_destinations_apply(const struct drained_destinations *drained, struct event_outcome *outcome);
