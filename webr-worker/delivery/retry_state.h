/* retry_state.h: the stored retry state of a job. */
#pragma once

#include "webr-worker/delivery/outcome_recorder.h"
#include "webr-worker/delivery/retry_wait.h"
#include "webr-worker/policy/retry.h"

#define SKIP_REASON "skipped by an operator"

/* Persists across restarts until the job is settled. A batch stores its state under its first job. */
struct retry_state {
    struct retry_history history;
    struct retry_wait wait;
    bool has_retry_after, is_holding, is_endpoint_down;
    size_t batch_count; /* jobs in the request that was sent, which a retry must reproduce; or 0 */
    int last_status;
    struct span last_failure;       /* borrowed */
    struct span dead_letter_reason; /* borrowed; set while the dead letter awaits the broker's confirm */
};

struct retry_state retry_state_load(const struct outcome_recorder *recorder, const struct delivery_job *job);
void retry_state_save(struct outcome_recorder *recorder, const struct delivery_job *job,
                      const struct retry_state *state);
/* Clears the stored retry delays of the recorder's destination, so that they do not apply after a redelivery. */
void retry_state_clear_delays(struct outcome_recorder *recorder, bool includes_retry_after);
/* Adopts the attempt count and retry delay of another worker's RECORD_FAILED, and deletes them when that worker settles
 * the delivery. `is_live` means that `record` has just been written. */
void retry_state_apply_record(struct worker_context *worker, const struct record *record, bool is_live);
/* Continues the hold of `record`'s route, which another worker has reported. */
void retry_state_apply_hold(struct worker_context *worker, const struct record *record);
