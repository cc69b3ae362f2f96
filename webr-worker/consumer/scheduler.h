/* scheduler.h: Schedules one destination's deliveries and retries, subject to its concurrency, rate limit and pause. */
#pragma once

#include "webr-worker/consumer/attempt_planner.h"
#include "webr-worker/consumer/side_queues.h"

struct scheduler;

struct scheduler_handlers {
    /* Whether this worker owns the destination now. No request starts otherwise. */
    bool (*is_owner)(void *context);
    /* The scheduler has halted and nothing is in flight. Never called synchronously from a scheduler function. */
    void (*halted)(void *context);
};

/* The scheduler starts halted. It takes deliveries from the consumers of `side_queues`, which must outlive it. */
struct scheduler *scheduler_create(struct side_queues *side_queues, struct endpoint_validator *validator,
                                   const struct scheduler_handlers *handlers, void *context);
void scheduler_destroy(struct scheduler *scheduler);

/* Call when a consumer has received a message, or has been opened or closed. */
void scheduler_continue(struct scheduler *scheduler);
/* After the broker has requeued deliveries, wait for the `halted` callback before calling this. */
void scheduler_resume(struct scheduler *scheduler);
/* Starts no further attempt. Attempts in flight finish and are recorded. */
void scheduler_halt(struct scheduler *scheduler);

/* Returns false if the held packs must be requeued, because they are damaged or the new model changes their lanes. */
bool scheduler_update_model(struct scheduler *scheduler);
/* Schedules a re-evaluation of every waiting batch. */
void scheduler_wake(struct scheduler *scheduler);
void scheduler_retry_now(struct scheduler *scheduler);
/* Returns false if a request with `job` is in flight, or `job` is already being dead-lettered. */
bool scheduler_discard_job(struct scheduler *scheduler, struct delivery_job *job);

struct scheduler_status {
    enum destination_state state;
    const struct outcome_recorder *recorder;
    size_t pack_count;
    int64_t oldest_accepted_ms; /* of those packs */
    size_t in_flight;
    bool is_retired;
};

struct scheduler_status scheduler_get_status(const struct scheduler *scheduler);

/* The objects that operators' commands act on. */
struct scheduler_parts {
    struct delivery_batch_list *batches;
    struct attempt_planner *planner;
    const struct destination_config *config;
    const struct outcome_recorder *recorder;
    bool is_delivering; /* this worker owns the queue, and is not halted */
    bool is_loading;    /* a queue's first delivery has not started, so `batches` may lack a stuck one */
};

struct scheduler_parts scheduler_get_parts(struct scheduler *scheduler);
/* Journals the destination's state again, in case the journal has lost it. */
void scheduler_report_state(struct scheduler *scheduler);
