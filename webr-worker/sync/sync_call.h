/* sync_call.h: Executes one SYNC request for the subscription that it matched, until its response or its deadline. */
#pragma once

#include "common/core/delivery/sync_message.h"
#include "webr-worker/delivery/worker_context.h"

struct sync_call;

/* `subscription` belongs to the current model, and the bytes of `request` must outlive the call. `done` is called once,
 * possibly synchronously; `*handle` is set until then. */
void sync_call_start(struct sync_call **handle, struct worker_context *worker, const struct subscription *subscription,
                     const struct sync_request *request, int64_t steady_deadline_ms,
                     void (*done)(void *context, const struct sync_response *answer), void *context);
/* Accepts NULL. Does not call `done`. */
void sync_call_cancel(struct sync_call *call);
