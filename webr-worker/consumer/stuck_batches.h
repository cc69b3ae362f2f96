/* stuck_batches.h: Identifies a destination's stuck batches, and describes them for operators. */
#pragma once

#include "common/core/journal/stuck.h"
#include "webr-worker/consumer/attempt_planner.h"

/* Whether `batch` has failed, or is due and blocked by the planner's `block_reason`. */
bool delivery_batch_is_stuck(const struct delivery_batch *batch, const struct attempt_planner *planner);
/* Requires a stuck batch. The result borrows from both arguments. */
struct stuck_delivery delivery_batch_describe_stuck(const struct delivery_batch *batch,
                                                    const struct attempt_planner *planner);
/* Appends the oldest `max_count` stuck batches to `list`. Returns the total number of stuck batches. */
size_t stuck_batches_list(const struct delivery_batch_list *batches, const struct attempt_planner *planner,
                          size_t max_count, struct buffer *list);

/* A zeroed struct has reported nothing yet. */
struct state_reporter {
    bool has_reported;
    enum destination_state state;
    uint64_t stuck_checksum;
};

/* Journals the destination's state if it has changed. `batches` is NULL if no batch can be stuck. */
void state_reporter_update(struct state_reporter *reporter, const struct outcome_recorder *recorder,
                           const struct delivery_batch_list *batches, bool is_paused,
                           const struct attempt_planner *planner);
