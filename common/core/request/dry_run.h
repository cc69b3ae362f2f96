/* dry_run.h: Takes one matched event through the pipeline without sending anything. Scripts do run. Their
 * calls are built and validated as in a worker, and each gets status 200 and an empty object. */
#pragma once

#include "common/core/request/event_stages.h"
#include "common/core/request/request_stages.h"

enum dry_run_outcome {
    DRY_RUN_REQUEST,      /* `request` would be sent, or put in the subscription's queue */
    DRY_RUN_RESPONSE,     /* webr:// responds with `result` */
    DRY_RUN_ORCHESTRATED, /* the orch:// script completed */
    DRY_RUN_DROPPED,
    DRY_RUN_SCRIPT_FAILED,
    DRY_RUN_INVALID_REQUEST,
};

/* All but `done` are optional. */
struct dry_run_handlers {
    /* May be called from within dry_run_start, and may free the run. */
    void (*done)(void *context);
    void (*call)(void *context, const struct endpoint *endpoint, const struct script_call *call);
    void (*log)(void *context, struct span line);
    /* The script of orch:// is about to run. */
    void (*orchestrate)(void *context);
};

struct dry_run {
    /* Set by the caller, and valid until dry_run_free. The rest starts zeroed. */
    struct script_pool *pool; /* may be NULL if the subscription has no scripts */
    const struct model *model;
    const struct subscription *subscription;
    const struct event *event;
    const struct dry_run_handlers *handlers;
    void *context;

    /* Valid from `done` on. */
    enum dry_run_outcome outcome;
    struct error error;                 /* for DRY_RUN_SCRIPT_FAILED and DRY_RUN_INVALID_REQUEST */
    bool is_retryable;                  /* the script's process failed, not the script */
    size_t call_count;                  /* if above 0, the outcome depends on stubbed replies */
    const struct script_result *result; /* of the subscription's own script, or NULL */
    struct request request;

    /* Private. */
    struct pipeline pipeline;
    struct delivery delivery;
    struct occurrence_id webhook_id;
    struct event_stages event_stages;
    struct request_stages request_stages;
    struct script_invocation *orchestration;
    struct script_result failed_result;
};

void dry_run_start(struct dry_run *run);
/* Cancels a script that is still running. Call it before the pool is destroyed. */
void dry_run_free(struct dry_run *run);

/* Appends the request's headers, with the values of configured headers redacted. */
void dry_run_add_redacted_headers(struct buffer *out, const struct dry_run *run);
