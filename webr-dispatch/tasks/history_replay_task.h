/* history_replay_task.h: replays to one destination the history's events that its current subscriptions match. Makes
 * two passes: one to count and one to send. Skips events that arrive later. */
#pragma once

#include "webr-dispatch/history/event_outcome.h"
#include "webr-dispatch/operations/operations.h"

struct history_replay_request {
    struct span destination;
    struct span route; /* absent for all of the destination's routes */
    int64_t number;    /* of the single event to replay, or 0 */
    struct extent times;
    struct filter *filter;     /* or NULL */
    enum delivery_state state; /* of the latest delivery on the same route; DELIVERY_STATE_COUNT matches any */
    bool is_dry_run;
};

/* Copies `request`, and takes ownership of its filter. */
struct task *history_replay_task_start(struct operations *ops, const struct history_replay_request *request);
