/* outcome_recorder.h: Records a destination's outcomes in the ledger, journal and counters, and deduplicates. */
#pragma once

#include "webr-worker/delivery/delivery_job.h"
#include "webr-worker/policy/retry.h"

struct outcome_recorder {
    struct worker_context *worker;
    struct span destination;
    struct map in_progress; /* jobs, by webhook-id */
    uint64_t delivered, dropped, dead, duplicates, failed_attempts;
};

/* The result of a job's last attempt. */
struct attempt_report {
    const struct outcome *outcome;
    int attempt;
    int64_t duration_ms;
    struct span member;
};

/* Whether `job` is already settled, or in progress under another delivery_ref. */
bool outcome_recorder_is_duplicate(const struct outcome_recorder *recorder, const struct delivery_job *job);
/* Marks `job` as in progress. If it is a duplicate, releases it and returns false. */
bool outcome_recorder_begin(struct outcome_recorder *recorder, struct delivery_job *job);

/* Both release `job`. Use RECORD_DEAD only after the broker's confirm; the dead-letter queue journals that record. */
void outcome_recorder_settle(struct outcome_recorder *recorder, struct delivery_job *job, enum record_kind kind,
                             const struct attempt_report *report);
void outcome_recorder_abandon(struct outcome_recorder *recorder, struct delivery_job *job);
/* Empties `jobs`. Atomic across a kill, because a partial batch would be resent with a different webhook-id. */
void outcome_recorder_settle_delivered(struct outcome_recorder *recorder, struct delivery_job_list *jobs,
                                       const struct attempt_report *report);
/* `next_ms` is when the next attempt is due, or 0. */
void outcome_recorder_add_failure(struct outcome_recorder *recorder, const struct delivery_job *job,
                                  const struct attempt_report *report, int64_t next_ms);
