/* pipeline.h: The pipeline that prepares and sends every request to an endpoint, and the services that its stages use.
 *
 *   event_stages.c, for each event:      filter, script
 *   request_stages.c, for each request:  credentials, signature, send
 *
 * Between the two lists the caller builds the request, because it decides which events share one. Webhooks, SYNC calls
 * and dry runs pass through both lists. A script's call and a validation handshake pass through the second.
 *
 * A stage may finish asynchronously. It then delays only its own event or request, and so only that lane. To add a
 * stage, write one function and add it to the table in one of those files. */
#pragma once

#include "common/core/config/model.h"
#include "common/core/script/pool.h"
#include "common/lib/http/client.h"

struct pipeline {
    uv_loop_t *loop; /* for deferred filters, which only a worker has */
    struct script_pool *scripts;
    struct http_client *http; /* NULL in a dry run, where each request gets status 200 and an empty object */

    /* Optional observers of scripts: each valid call, and each line of console.log. */
    void (*on_call)(void *context, const struct endpoint *endpoint, const struct script_call *call);
    void (*on_log)(void *context, struct span line);
    void *context;
};
