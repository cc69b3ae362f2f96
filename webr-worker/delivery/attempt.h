/* attempt.h: One delivery attempt for a batch of jobs: runs their event stages, then sends the request, runs the
 * orchestration or publishes to the queue. */
#pragma once

#include "webr-worker/delivery/delivery_job.h"

struct attempt;

struct attempt_handlers {
    /* Called after the scripts, and after a wait for a connection. False ends the attempt as OUTCOME_WITHHELD.
     * `is_repeatable` means no script has called an endpoint, so another worker can restart without a duplicate. */
    bool (*may_send)(void *context, bool is_repeatable);
    /* Called asynchronously; the attempt must not be used afterwards. `outcome` applies to every job except those that
     * their script dropped or whose own `failure` is OUTCOME_BROKEN. `subscription` is valid during the callback. */
    void (*done)(void *context, const struct subscription *subscription, const struct outcome *outcome);
};

/* `subscription` belongs to the current model. `number` counts from 1. The batch is split before the first job whose
 * script sets a different URL, method or headers: that job and the following ones move to the front of `postponed`. */
struct attempt *attempt_start(struct worker_context *worker, const struct subscription *subscription,
                              struct delivery_job_list *jobs, struct delivery_job_list *postponed, int number,
                              const struct attempt_handlers *handlers, void *context);
/* Accepts NULL. Does not call `done`. */
void attempt_cancel(struct attempt *attempt);

/* Whether the attempt's outcome applies to `job`. */
bool attempt_includes_job(const struct delivery_job *job);
