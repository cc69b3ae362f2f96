#include "common/core/request/request.h"

#include "common/core/request/request_internal.h"

enum { KEPT_REPLY_SIZE = 1024, FILTERED_REPLY_SIZE = 1 << 20 };

bool request_can_batch(const struct script_result *first, const struct script_result *other)
{
    static const struct script_result unchanged;
    const struct script_result *a = first ? first : &unchanged;
    const struct script_result *b = other ? other : &unchanged;
    return span_equals(a->url, b->url) && span_equals(a->method, b->method) && span_equals(a->param, b->param) &&
           span_equals(a->headers, b->headers);
}

/* A SYNC subscription is its own connection owner, so that it never waits behind its subscriber's backlog. */
static const char *get_connection_owner(const struct subscription *subscription)
{
    return subscription->kind == EVENT_SYNC ? subscription->label : subscription->subscriber->identity.name;
}

bool request_build(struct request *request, const struct model *model, const struct subscription *subscription,
                   const struct request_item *items, size_t count, int attempt, int64_t now_ms, struct error *error)
{
    struct request_builder builder = {.request = request,
                                      .model = model,
                                      .subscription = subscription,
                                      .items = items,
                                      .count = count,
                                      .attempt = attempt,
                                      .now_ms = now_ms};
    request->outgoing =
        (struct http_outgoing){.timeout_ms = subscription->timeout_ms,
                               .reply_limit = subscription->success_filter ? FILTERED_REPLY_SIZE : KEPT_REPLY_SIZE,
                               .owner = get_connection_owner(subscription)};
    request->subscription = subscription;
    request->is_webhook = true;
    if (!request_set_target(&builder, error))
        return false;
    request_set_body(&builder);
    return request_set_headers(&builder, error);
}

void request_free(struct request *request)
{
    buffer_free(&request->url);
    buffer_free(&request->display_url);
    buffer_free(&request->headers);
    buffer_free(&request->body);
    buffer_free(&request->scratch);
}
