/* event_stages.h: Takes one event through the first stages of the pipeline: filter and script. The results are kept, so
 * the stages can run before an attempt, and a retry repeats only what failed. */
#pragma once

#include "common/core/event/pack.h"
#include "common/core/request/script_invocation.h"

/* The model is retained. Everything else must stay valid while a stage is pending. */
struct event_stages_input {
    const struct pipeline *pipeline;
    const struct model *model;
    const struct subscription *subscription; /* NULL runs only the filter */
    const char *owner;                       /* whose share of script processes and connections is used */
    struct delivery *delivery;
    const struct occurrence_id *webhook_id;
    /* Called once the stages have finished, unless event_stages_run returned true. May free the stages. */
    void (*done)(void *context);
    void *context;
};

/* Initialize with zeros. */
struct event_stages {
    struct event_stages_input input;

    /* The filter stage evaluates the delivery's deferred filters. */
    struct deferred_filter *deferred_filter;
    char *filter_failure; /* storage for the delivery's `failure` */
    bool are_filters_done, is_unmatched;

    const struct script *script; /* the script that has been started, or NULL */
    struct script_invocation *invocation;
    struct script_result *result;
    struct script_trace trace;

    /* Ends the run. Unless it is OUTCOME_BROKEN, the next run starts over. */
    struct outcome *failure;
};

/* Runs the stages that have no valid result, and joins one that is pending. Returns true if all have finished, or one
 * has dropped the event or failed. */
[[nodiscard]] bool event_stages_run(struct event_stages *stages, const struct event_stages_input *input);
/* Cancels a pending stage, without calling `done`. */
void event_stages_free(struct event_stages *stages);

/* Whether a run for `subscription`, which may be NULL, discards `result` and `failure`. */
bool event_stages_are_stale(const struct event_stages *stages, const struct subscription *subscription);
/* Stores a copy of `failure`, whose `detail` is then NUL-terminated. */
void event_stages_set_failure(struct event_stages *stages, const struct outcome *failure);
/* Replaces the deferred filters of `delivery` with their result, if they have been evaluated. */
void event_stages_apply_filter_result(const struct event_stages *stages, struct delivery *delivery);

/* For an orch:// target, replaces the request: runs its script on the output of the finished stages. */
struct script_invocation *event_stages_start_orchestration(struct event_stages *stages,
                                                           script_invocation_callback *done, void *context);
