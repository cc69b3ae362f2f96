/* duplicate_detector.h: predicts which of a replay's deliveries a ledger deduplicates by idempotency key. No I/O. */
#pragma once

#include "common/core/event/event.h"
#include "common/lib/base/map.h"

/* A zeroed detector is ready for use. It holds at most two days of keys. */
struct duplicate_detector {
    struct map current, previous; /* acceptance time by webhook-id */
    int64_t current_since_ms;
};

/* Leaves `detector` empty and reusable. */
void duplicate_detector_free(struct duplicate_detector *detector);
/* Deliveries must be added in acceptance order. Returns false for a duplicate. */
bool duplicate_detector_add(struct duplicate_detector *detector, const struct event *event, struct span route);
