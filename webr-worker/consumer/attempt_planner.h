/* attempt_planner.h: Decides whether a due batch is attempted (with which subscription), dead-lettered, or waits. */
#pragma once

#include "webr-worker/consumer/destination_config.h"
#include "webr-worker/delivery/delivery_batch.h"
#include "webr-worker/policy/balancer.h"
#include "webr-worker/validation/endpoint_validator.h"

/* Set `worker` and `validator`, and zero the rest. */
struct attempt_planner {
    struct worker_context *worker;
    struct endpoint_validator *validator;
    struct balancer balancer;
    struct map grace_deadlines; /* steady time, for each route missing from the model */
    char *block_reason;         /* or NULL; why the last batch waits for validation or a reload */
    bool needs_reload;          /* the block reason is a subscription missing from the model */
};

void attempt_planner_free(struct attempt_planner *planner);
/* Also starts the validation handshakes, and declares the queues, that the subscriptions in `config` need. */
void attempt_planner_update_model(struct attempt_planner *planner, const struct destination_config *config);

/* Ends the retry delays of a group's members. */
void attempt_planner_clear_delays(struct attempt_planner *planner, const struct destination_config *config);

/* If `batch` is still due afterwards, returns the delay until the next call, or 0 if it awaits a non-timer event. */
int64_t attempt_planner_dispatch_batch(struct attempt_planner *planner, const struct destination_config *config,
                                       struct delivery_batch *batch);
void attempt_planner_end_attempt(struct attempt_planner *planner, const struct subscription *subscription,
                                 const struct outcome *outcome);
