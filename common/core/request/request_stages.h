/* request_stages.h: Takes a built request through the last stages of the pipeline: credentials, signature and send. */
#pragma once

#include "common/core/request/pipeline.h"
#include "common/core/request/request.h"

struct request_stages {
    /* Set by the caller. The rest starts zeroed. */
    const struct pipeline *pipeline;
    struct request *request; /* must stay valid until the run is done or cancelled */
    /* Gets the endpoint's reply, or the failure of a stage: HTTP_UNREACHABLE if a retry may succeed, otherwise
     * HTTP_INVALID. May be called from within request_stages_run, and may free this struct. */
    void (*done)(void *context, const struct http_reply *reply);
    void *context;
    /* Optional. Called just before sending. If it returns false, nothing is sent and the outcome is HTTP_INVALID. */
    bool (*may_send)(void *context);

    /* Private. */
    size_t next_index; /* of the stage; 0 unless running */
    struct http_call *call;
};

void request_stages_run(struct request_stages *stages);
/* Accepts a struct that is not running. Does not call `done`. */
void request_stages_cancel(struct request_stages *stages);

static inline bool request_stages_are_running(const struct request_stages *stages)
{
    return stages->next_index > 0;
}
