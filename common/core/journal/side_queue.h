/* side_queue.h: Accounts for deliveries that a worker moves from a destination's queue to a side queue. No I/O.
 *
 * The worker publishes each delivery with a new number, in an epoch unique to the queue and the run. Once the broker
 * confirms it, the worker journals a RECORD_MOVED, which closes the original number and opens the new one in the same
 * destination's backlog. An unjournalled number is never open, so gaps are harmless. Outcomes name the destination and
 * the new number.
 *
 * A side queue is QUEUE_ORDERED, and is audited like a destination's queue: it gets markers, and RECORD_AUDIT and
 * RECORD_MISSING name it in `member`, which RECORD_AUDITED must repeat. For pull queues, see pull_queue.h. */
#pragma once

#include "common/core/journal/manifest.h"
#include "common/core/journal/record.h"
#include "common/lib/base/map.h"

/* A zeroed struct is ready. */
struct side_numbers {
    struct map last_by_queue;
    uint64_t last_epoch;
};

void side_numbers_free(struct side_numbers *numbers);
/* Numbers are consecutive for each queue. Epochs increase with `wall_ms`, but only their uniqueness is guaranteed. */
struct delivery_number side_numbers_allocate(struct side_numbers *numbers, const char *queue, int64_t wall_ms);

/* `delivery` has its original number. The record borrows from the arguments, and `detail` is overwritten. */
struct record side_queue_make_record(struct span destination, const char *queue, const struct delivery *delivery,
                                     struct delivery_number side_number, struct buffer *detail);
/* Reads the delivery of a RECORD_MOVED, with its new number, into a zeroed cursor. */
bool side_queue_read_record(const struct record *record, struct manifest_cursor *cursor);
