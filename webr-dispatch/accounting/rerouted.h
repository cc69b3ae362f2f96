/* rerouted.h: tracks the deliveries of events that this process routed again, as after a kill. While a repeat is
 * queued, losing the first copy is harmless. The worker cannot tell: it sees only its held packs of one queue. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-dispatch/status/status_table.h"

struct rerouted;

struct rerouted *rerouted_create(uv_loop_t *loop);
void rerouted_destroy(struct rerouted *rerouted);

/* For an event that was routed before, ahead of rerouted_record_queued for its deliveries. */
void rerouted_add_event(struct rerouted *rerouted, struct span event_id);
/* For all deliveries. `destination_status` outlives `rerouted`. */
void rerouted_record_queued(struct rerouted *rerouted, struct destination_status *status,
                            const struct delivery *deliveries, size_t count);
/* For a RECORD_MOVED: `moved` has its number in the side queue, and had `old_number`. */
void rerouted_record_moved(struct rerouted *rerouted, struct delivery_number old_number, const struct delivery *moved);

/* Whether a repeat of `delivery` has another number, which is open and not missing. */
bool rerouted_has_waiting_repeat(const struct rerouted *rerouted, const struct delivery *delivery);
