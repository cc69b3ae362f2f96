/* worker_requests.h: requests to the worker that owns a destination's queue, and its replies, through the journal. */
#pragma once

#include "common/core/journal/journal.h"
#include "common/core/journal/stuck.h"

enum { WORKER_QUERY_TIMEOUT_MS = 5000 };

struct worker_requests;
struct worker_request;

struct worker_request_handlers {
    /* Receives the replies to this request, and every non-reply record of its destination. */
    void (*record)(void *context, const struct record *record);
    void (*timed_out)(void *context);
};

struct worker_requests *worker_requests_create(uv_loop_t *loop, struct journal *journal);
/* Calls `timed_out` for each pending request. */
void worker_requests_destroy(struct worker_requests *requests);
void worker_requests_handle_record(struct worker_requests *requests, const struct record *record);

/* Repeats RECORD_STUCK_QUERY, since a worker taking over the queue does not reply. The timeout is
 * WORKER_QUERY_TIMEOUT_MS. A handler may destroy its own request; `timed_out` must, unless it sets a new timeout. */
struct worker_request *worker_request_create(struct worker_requests *requests, struct span destination,
                                             const struct worker_request_handlers *handlers, void *context);
/* Accepts NULL. */
void worker_request_destroy(struct worker_request *request);
/* Stops the queries, and sends a command under the lease of `reply`. The new timeout outlasts that lease. */
void worker_request_send_command(struct worker_request *request, enum record_kind kind, const struct record *reply,
                                 struct span stuck_list);
void worker_request_set_timeout(struct worker_request *request, int64_t timeout_ms);
