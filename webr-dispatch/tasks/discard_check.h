/* discard_check.h: asks the workers whether the replays of discarded dead letters were cancelled in time. */
#pragma once

#include "webr-dispatch/operations/operations.h"

struct discard_check;

struct discard_result {
    uint64_t too_late_count;
    const char *timed_out_destination; /* a destination whose worker did not reply, or NULL */
};

/* `done` may destroy the check. `result` is valid until the check is destroyed. */
struct discard_check *discard_check_create(struct operations *ops,
                                           void (*done)(void *context, const struct discard_result *result),
                                           void *context);
/* Accepts NULL. */
void discard_check_destroy(struct discard_check *check);

/* Adds a dead letter that is being replayed. Call in the event loop iteration that writes its RECORD_DISCARDED. */
void discard_check_add(struct discard_check *check, const struct record *dead_letter);
/* Call after all RECORD_DISCARDED records are written. Calls `done` asynchronously. */
void discard_check_start(struct discard_check *check);
