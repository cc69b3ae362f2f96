/* mover.h: Moves deliveries into one side queue, in order. A delivery's original pack stays unacknowledged until the
 * broker confirms the copy, so a kill can cause a duplicate, which the ledger suppresses, but never a loss. */
#pragma once

#include "webr-worker/delivery/delivery_job.h"

struct mover;

/* `destination` and `queue` must outlive the mover. `idle` is called when the broker has confirmed every move. */
struct mover *mover_create(struct worker_context *worker, struct span destination, const char *queue,
                           void (*idle)(void *context), void *context);
/* Accepts NULL. The packs of deliveries that are not yet moved are never acknowledged. */
void mover_destroy(struct mover *mover);

/* Takes ownership of `ref`, and frees its job. `joins_previous` keeps the jobs of a batch in one pack. */
void mover_add_ref(struct mover *mover, struct delivery_ref *ref, bool joins_previous);
/* Requires an idle mover. */
void mover_send_marker(struct mover *mover);

bool mover_is_idle(const struct mover *mover);
/* Returns the number of the last delivery or marker sent; its epoch is 0 if there was none. */
struct delivery_number mover_get_last_number(const struct mover *mover);
