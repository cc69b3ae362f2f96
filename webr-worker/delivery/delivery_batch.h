/* delivery_batch.h: One or more jobs, from first attempt until settled: delivered, dropped or dead-lettered. A batch
 * keeps its lane while it retries, so no later delivery overtakes it. The scheduler times each attempt's start. */
#pragma once

#include "common/lib/base/expiry_clock.h"
#include "webr-worker/delivery/attempt.h"
#include "webr-worker/delivery/outcome_recorder.h"
#include "webr-worker/delivery/retry_state.h"

enum delivery_batch_state {
    BATCH_DUE, /* ready for an attempt */
    BATCH_ATTEMPTING,
    BATCH_RETRY_WAIT,     /* between attempts */
    BATCH_DEAD_LETTERING, /* awaiting the broker's confirm of its dead letters */
    BATCH_SETTLED,
};

struct delivery_batch;

struct delivery_batch_handlers {
    bool (*may_send)(void *context, bool is_repeatable);
    /* Called when an attempt ends, before the batch is updated. */
    void (*attempted)(void *context, const struct subscription *subscription, const struct outcome *outcome);
    /* Called after an asynchronous change of `state`. The callee may destroy the batch. */
    void (*changed)(void *context, struct delivery_batch *batch);
};

struct delivery_batch {
    struct outcome_recorder *recorder;
    const struct delivery_batch_handlers *handlers;
    void *context;
    struct queue_consumer *consumer; /* with `lane`, the origin of the jobs; for the scheduler */
    struct lane *lane;
    struct expiry_clock *ttl_clock;      /* set by the scheduler */
    TAILQ_ENTRY(delivery_batch) entries; /* for the scheduler */

    enum delivery_batch_state state;
    struct delivery_job_list jobs, dead_letters;
    struct delivery_job_list postponed; /* the remainder of a split batch; sent once `jobs` are settled */
    struct retry_state retry;
    size_t member_count; /* 0 outside a QUEUE group; in a group, retry delays apply to members, not to the batch */
    struct attempt *attempt;
    int64_t attempt_started_ms; /* steady time */
    struct timer *retry_timer;
    /* Describes the last failure; empty if there was none. */
    struct buffer last_failure;
    int64_t last_attempt_ms, next_attempt_ms; /* wall time, for reports only */
    bool is_skipped;
};

TAILQ_HEAD(delivery_batch_list, delivery_batch);

/* Takes ownership of `jobs`, which `recorder` has marked as in progress and which all have the same route. */
struct delivery_batch *delivery_batch_create(struct outcome_recorder *recorder, struct delivery_job_list *jobs,
                                             const struct delivery_batch_handlers *handlers, void *context);
/* Abandons the unsettled jobs. */
void delivery_batch_destroy(struct delivery_batch *batch);

/* Requires BATCH_DUE or BATCH_RETRY_WAIT. Moves the jobs to `jobs`, no longer in progress; keeps stored retry state. */
void delivery_batch_take_jobs(struct delivery_batch *batch, struct delivery_job_list *jobs);

/* Whether the next attempt fits in the budget for bodies in flight. */
bool delivery_batch_can_load(const struct delivery_batch *batch);
/* Frees the bodies of a batch that has to wait. */
void delivery_batch_unload(struct delivery_batch *batch);

/* These three require BATCH_DUE or BATCH_RETRY_WAIT, and call no handler synchronously. If a pack is found to be
 * damaged, nothing is attempted or dead-lettered. */
void delivery_batch_start_attempt(struct delivery_batch *batch, const struct subscription *subscription);
void delivery_batch_wait_retry(struct delivery_batch *batch, int64_t delay_ms);
void delivery_batch_dead_letter(struct delivery_batch *batch, struct span reason);

/* Dead-letters the batch now, or when its current attempt fails. */
void delivery_batch_skip(struct delivery_batch *batch);
/* Whether `job` is among the batch's undelivered jobs. */
bool delivery_batch_has_job(const struct delivery_batch *batch, const struct delivery_job *job);
/* Settles the `is_discarded` jobs and calls `changed`. During an attempt, defers that to its end and returns false. */
bool delivery_batch_drop_discarded(struct delivery_batch *batch);
/* Returns the first delivery, or NULL once only dead letters remain. */
const struct delivery *delivery_batch_get_first(const struct delivery_batch *batch);
