/* request.h: Builds the HTTP request that a subscriber gets for its deliveries: schema, the script's changes and
 * headers. No I/O, so `webrctl try` shows exactly what a worker sends. */
#pragma once

#include "common/core/config/model.h"
#include "common/core/event/pack.h"
#include "common/core/script/pool.h"
#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"
#include "common/lib/http/client.h"

struct request_item {
    const struct delivery *delivery;
    const struct script_result *result; /* NULL without a script; neither failed nor dropped */
};

/* Initialize with zeros. Can be built repeatedly, reusing its buffers. */
struct request {
    struct http_outgoing outgoing; /* may borrow from the model and the items. For a queue: headers and body. */
    struct buffer url, headers, body;
    struct buffer display_url; /* of a webhook: the URL without secrets, for logs and display */
    struct buffer scratch;
    /* The recipient: exactly one is set. */
    const struct subscription *subscription;
    const struct endpoint *endpoint;
    bool is_webhook; /* built by request_build, so it has a webhook-id and a webhook-timestamp */
};

/* Whether two items may be in one batch: their scripts ask for the same URL, method and headers. Accepts NULL. */
bool request_can_batch(const struct script_result *first, const struct script_result *other);
/* Multiple items form a batch and must satisfy request_can_batch. `attempt` counts from 1. Errors are permanent. */
[[nodiscard]] bool request_build(struct request *request, const struct model *model,
                                 const struct subscription *subscription, const struct request_item *items,
                                 size_t count, int attempt, int64_t now_ms, struct error *error);
/* For a script's call (webGet, webPost and so on). Rejects an unknown endpoint, and a path outside its base URL. */
[[nodiscard]] bool request_build_call(struct request *request, const struct model *model,
                                      const struct script_call *call, const struct occurrence_id *key,
                                      struct error *error);
void request_free(struct request *request);

/* Appends the signature header if `request` is a webhook and its subscriber has secrets. Call once per build. */
void request_sign(struct request *request);
/* Replaces the timestamp and the signature of a webhook. */
void request_update_timestamp(struct request *request, int64_t now_ms);
