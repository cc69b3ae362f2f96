/* outcome.h: The result of a delivery attempt, in the classes of the retry table. No I/O. */
#pragma once

#include "common/core/filter/filter.h"
#include "common/lib/http/client.h"

enum outcome_kind {
    OUTCOME_DELIVERED,   /* 2xx, 303 */
    OUTCOME_UNAVAILABLE, /* no connection, 408, 429, 502, 503, 504 */
    OUTCOME_FAULTY,      /* any other 5xx, or no response */
    OUTCOME_REJECTED,    /* any other 3xx or 4xx */
    OUTCOME_BROKEN,      /* a script, a filter or building the request failed; not the endpoint's fault */
    OUTCOME_WITHHELD,    /* nothing was sent, because another worker may own the destination by now */
};

struct outcome {
    enum outcome_kind kind;
    int status; /* or 0 */
    int64_t retry_after_ms;
    struct span detail;  /* borrowed: the start of the response, or the error message */
    bool has_script_url; /* a script chose the URL, so a 404 concerns this event and not the endpoint */
    bool is_moved;       /* moved to a pull queue and journalled; not yet acknowledged by the receiver */
};

struct outcome outcome_from_reply(const struct http_reply *reply);
/* Changes OUTCOME_DELIVERED to OUTCOME_FAULTY unless `reply` matches `filter`. `detail` then borrows from `cause`. */
void outcome_apply_success_filter(struct outcome *outcome, const struct filter *filter, const struct http_reply *reply,
                                  struct error *cause);
bool outcome_is_retryable(const struct outcome *outcome);
/* Whether the status is a 4xx that an endpoint may return during a deployment or while misconfigured. */
bool outcome_is_transient_rejection(const struct outcome *outcome);
/* Whether any other event would probably have failed in the same way. */
bool outcome_is_endpoint_fault(const struct outcome *outcome);
/* Appends a readable description to `out`, such as "HTTP 500: the start of the response". */
void outcome_describe(const struct outcome *outcome, struct buffer *out);
