/* sync_message.h: A SYNC event's request and response: transient, never stored or retried. gerouter publishes the
 * request to TOPOLOGY_SYNC with an expiration, reply_to and correlation_id. Any worker resolves its one subscription,
 * and publishes the response to reply_to with that correlation_id. */
#pragma once

#include "common/core/event/event.h"

struct sync_request {
    int64_t timeout_ms; /* remaining when published: a duration, since hosts' clocks may differ */
    uint64_t registry_version;
    struct event event;
};

/* Statuses of the responses that the suite itself generates. */
enum { SYNC_NO_MATCH = 422, SYNC_SCRIPT_FAILED = 500, SYNC_ENDPOINT_DOWN = 502, SYNC_TIMED_OUT = 504 };

struct sync_response {
    int status;
    bool is_failure; /* `body` is then the cause, for the error envelope; otherwise it is returned as is */
    struct span content_type, body;
};

void sync_request_encode(struct buffer *out, const struct sync_request *request);
bool sync_request_decode(struct span bytes, struct sync_request *request);
void sync_response_encode(struct buffer *out, const struct sync_response *response);
bool sync_response_decode(struct span bytes, struct sync_response *response);
