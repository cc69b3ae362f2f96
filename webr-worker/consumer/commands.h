/* commands.h: Executes operators' commands, and journals the results. A dispatcher first queries the stuck deliveries,
 * and the reply grants a lease. A skip or retry needs a lease that this process granted in the last few seconds, so a
 * delayed command has no effect, regardless of wall clocks. */
#pragma once

#include "webr-worker/consumer/scheduler.h"

/* Ignores a `record` that is not a command. `scheduler` is that of the record's destination, or NULL. */
void commands_apply_record(struct worker_context *worker, struct scheduler *scheduler, const struct record *record);
