/* ingest_request.h: one pass of a handler over a request to the ingest listener, and how to refuse it. The struct is
 * valid only in the handler, which may run three times: before a large body is read, on the complete request, and after
 * a registry check if it named something unknown. Before the body it only checks credentials; otherwise it responds. */
#pragma once

#include "common/lib/http/login_throttle.h"
#include "common/lib/http/url.h"
#include "gerouter/http/ingest_stats.h"
#include "gerouter/http/key_reporter.h"
#include "gerouter/http/registry_wait.h"

enum ingest_request_stage {
    INGEST_BEFORE_BODY,
    INGEST_FIRST_PASS,
    INGEST_REGISTRY_CURRENT, /* the model holds every registration made before the request came */
    INGEST_REGISTRY_UNKNOWN, /* the broker could not confirm that the model is current */
};

/* What all requests share. Owned by the listener. */
struct ingest_services {
    struct daemon *daemon;
    struct ingest_stats *stats;
    struct registry_wait *registry_wait;
    struct ingest *ingest;
    struct pull_consumers *pull_consumers;
    const struct sources *sources;
    struct login_throttle login_throttle;
    struct key_reporter key_reporter;
};

struct ingest_request {
    struct http_request *http;
    enum ingest_request_stage stage;
    const struct span *segments; /* the decoded path segments that the route's {name} or * matched */
    size_t segment_count;
    bool is_event_grid; /* responses use Event Grid's format instead of WEBR's */

    struct ingest_services *services;
    const struct model *model;

    /* Set as they become known, for the log, the history and the metrics. */
    const struct publisher *publisher;
    struct span claimed_name; /* of a publisher that is unknown */
    struct span event_name;
};

/* Both return false, for `return ingest_request_refuse(...)`. No secrets: the cause is logged and journalled. */
[[gnu::format(printf, 3, 4)]] bool ingest_request_refuse(struct ingest_request *request, int status, const char *format,
                                                         ...);
/* Refuses for a cause that a new registration may fix. A first pass is instead rerun once the registry is current. */
[[gnu::format(printf, 3, 4)]] bool ingest_request_refuse_unknown(struct ingest_request *request, int status,
                                                                 const char *format, ...);

/* Refuses a request after its handler has returned. */
void ingest_request_send_refusal(struct ingest_stats *stats, struct http_request *request, bool is_event_grid,
                                 struct ingest_refusal refusal);
/* Returns the suite's secret, or an absent span, in which case the request has been handled. */
struct span ingest_request_get_secret(struct ingest_request *request);
