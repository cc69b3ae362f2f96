/* script_invocation.h: One run of a script, including its HTTP calls to named endpoints. */
#pragma once

#include "common/core/delivery/outcome.h"
#include "common/core/journal/script_trace.h"
#include "common/core/request/pipeline.h"

struct script_invocation;

struct script_invocation_options {
    const struct pipeline *pipeline;
    const struct model *model; /* owns `script`, and is retained */
    const struct script *script;
    const char *owner;
    struct event event;                   /* its bytes must outlive the run */
    struct occurrence_id idempotency_key; /* each call's Idempotency-Key is this plus the call's number */
    struct script_trace *trace;           /* receives the calls and log lines */
};

/* On success the callee owns `result`. Otherwise `result` is NULL and `failure` gives the cause. A call that gets a
 * retryable failure or 401 ends the script with that outcome. The invocation is already freed. */
typedef void script_invocation_callback(void *context, struct script_result *result, const struct outcome *failure);

struct script_invocation *script_invocation_start(const struct script_invocation_options *options,
                                                  script_invocation_callback *done, void *context);
/* Accepts NULL. Does not call `done`. */
void script_invocation_cancel(struct script_invocation *invocation);
