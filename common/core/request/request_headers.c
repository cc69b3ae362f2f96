/* Headers are added in order of precedence, and a name that is already present is skipped: built-in, the script's, the
 * subscription's, the publisher's, the defaults. The signature comes last, but its name is reserved. */
#include "common/core/request/request_internal.h"

#include <assert.h>

#include "common/core/signature/webhook.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/fields.h"
#include "common/lib/http/url.h"
#include "common/lib/json/json.h"

enum { MAX_DIGITS = 20 };

struct number_text {
    char text[MAX_DIGITS];
};

static struct span format_number(struct number_text *digits, uint64_t number)
{
    char *end = digits->text + MAX_DIGITS, *start = end;
    do {
        *--start = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    return span_between(start, end);
}

static struct occurrence_id get_delivery_id(const struct request_item *item)
{
    return delivery_get_webhook_id(item->delivery->event.id, item->delivery->route, item->delivery->replay_generation);
}

static struct occurrence_id compute_webhook_id(const struct request_builder *builder)
{
    struct occurrence_id id = get_delivery_id(&builder->items[0]);
    for (size_t i = 1; i < builder->count; i++) {
        struct occurrence_id next = get_delivery_id(&builder->items[i]);
        id = occurrence_id_from_key((struct span[]){occurrence_id_span(&id), occurrence_id_span(&next)}, 2);
    }
    return id;
}

/* Percent-encodes an invalid value: any AMQP client may choose these values, and none should block a delivery. */
static void add_encoded_header(struct request *request, struct span name, struct span value)
{
    if (!http_is_field_value(value)) {
        buffer_clear(&request->scratch);
        url_encode(&request->scratch, value);
        value = buffer_span(&request->scratch);
    }
    headers_add(&request->headers, name, value);
}

/* Returns the name of the header that request_sign adds, or an absent span. */
static struct span get_signature_header(const struct request *request)
{
    const struct subscriber *subscriber = request->is_webhook ? request->subscription->subscriber : nullptr;
    if (!subscriber || subscriber->secrets.count == 0)
        return SPAN_ABSENT;
    return subscriber->signing == SIGN_GITHUB ? SPAN(WEBHOOK_GITHUB_HEADER) : SPAN("webhook-signature");
}

static void add_builtin_headers(const struct request_builder *builder)
{
    struct request *request = builder->request;
    const struct event *event = &builder->items[0].delivery->event;
    struct occurrence_id id = compute_webhook_id(builder);
    struct number_text seconds, attempt;
    headers_add(&request->headers, SPAN("webhook-id"), occurrence_id_span(&id));
    headers_add(&request->headers, SPAN("Idempotency-Key"), occurrence_id_span(&id));
    headers_add(&request->headers, SPAN("webhook-timestamp"),
                format_number(&seconds, (uint64_t)(builder->now_ms / SECOND_MS)));
    add_encoded_header(request, SPAN("X-Webr-Event"), event->name);
    add_encoded_header(request, SPAN("X-Webr-Event-Id"), event->digest);
    add_encoded_header(request, SPAN("X-Webr-Publisher"), event->publisher);
    headers_add(&request->headers, SPAN("X-Webr-Attempt"), format_number(&attempt, (uint64_t)builder->attempt));
}

static bool can_add_header(const struct request *request, struct span name)
{
    struct span signature_header = get_signature_header(request);
    return !headers_get(buffer_span(&request->headers), name).data && !http_is_framing_header(name) &&
           !(signature_header.data && span_equals_any_case(name, signature_header));
}

/* Host could select another site at the same address, and only the worker may sign a request. */
static bool can_add_untrusted_header(const struct request *request, struct span name)
{
    return can_add_header(request, name) && !span_equals_any_case(name, SPAN("Host")) &&
           !span_equals_any_case(name, SPAN("webhook-signature"));
}

static bool add_script_headers(struct request *request, struct span headers, struct error *error)
{
    for (struct header header; headers_next(&headers, &header);) {
        if (!http_is_token(header.name))
            return error_set(error, "$outheader has a name that is empty or has a character that HTTP forbids");
        if (!http_is_field_value(header.value))
            return error_set(error, "$outheader's %.*s has a line break or another control character",
                             SPAN_PRINT(header.name));
        if (can_add_untrusted_header(request, header.name))
            headers_add(&request->headers, header.name, header.value);
    }
    return true;
}

static void add_configured_headers(struct request *request, struct span headers)
{
    for (struct header header; headers_next(&headers, &header);)
        if (can_add_header(request, header.name))
            headers_add(&request->headers, header.name, header.value);
}

static bool is_forwarded(const struct subscription *subscription, struct span name)
{
    const struct span always[] = {SPAN("traceparent"),           SPAN("tracestate"),     SPAN("X-GitHub-Event"),
                                  SPAN("X-GitHub-Delivery"),     SPAN("X-Gitlab-Event"), SPAN("X-Gitlab-Event-UUID"),
                                  SPAN("X-Gitlab-Webhook-UUID"), SPAN("CallbackURL")};
    for (size_t i = 0; i < COUNT_OF(always); i++)
        if (name.size == always[i].size && span_equals_any_case(name, always[i]))
            return true;
    for (size_t i = 0; i < subscription->forward_headers.count; i++)
        if (span_equals_any_case(name, span_of(subscription->forward_headers.items[i])))
            return !span_equals_any_case(name, SPAN("Content-Type"));
    return false;
}

static void add_forwarded_headers(const struct request_builder *builder)
{
    struct span headers = builder->items[0].delivery->event.headers;
    for (struct header header; headers_next(&headers, &header);)
        if (is_forwarded(builder->subscription, header.name) && can_add_untrusted_header(builder->request, header.name))
            add_encoded_header(builder->request, header.name, header.value);
}

static void add_default_header(struct request *request, struct span name, struct span value)
{
    if (value.data && can_add_header(request, name))
        add_encoded_header(request, name, value);
}

static void add_event_grid_headers(const struct request_builder *builder)
{
    struct number_text count;
    AUTO_BUFFER scratch = {};
    struct span version = json_get_text(json_get_member(builder->grid_envelope, SPAN("dataVersion")), &scratch);
    add_default_header(builder->request, SPAN("aeg-event-type"), SPAN("Notification"));
    add_default_header(builder->request, SPAN("aeg-subscription-name"), span_of(builder->subscription->identity.name));
    add_default_header(builder->request, SPAN("aeg-delivery-count"),
                       format_number(&count, (uint64_t)builder->attempt - 1));
    add_default_header(builder->request, SPAN("aeg-data-version"), version.data ? version : SPAN(""));
    add_default_header(builder->request, SPAN("aeg-metadata-version"), SPAN("1"));
}

bool request_set_headers(const struct request_builder *builder, struct error *error)
{
    struct request *request = builder->request;
    const struct script_result *result = builder->items[0].result;
    buffer_clear(&request->headers);
    add_builtin_headers(builder);
    if (result && !add_script_headers(request, result->headers, error))
        return false;
    add_configured_headers(request, builder->subscription->headers);
    if (builder->count == 1)
        add_forwarded_headers(builder);
    if (builder->is_from_topic)
        add_event_grid_headers(builder);
    if (builder->content_type.size > 0)
        add_default_header(request, SPAN("Content-Type"), builder->content_type);
    request->outgoing.headers = buffer_span(&request->headers);
    return true;
}

void request_sign(struct request *request)
{
    struct span name = get_signature_header(request), headers = buffer_span(&request->headers);
    if (!name.data)
        return;
    const struct subscriber *subscriber = request->subscription->subscriber;
    struct webhook webhook = {headers_get(headers, SPAN("webhook-id")), headers_get(headers, SPAN("webhook-timestamp")),
                              request->outgoing.body};
    buffer_clear(&request->scratch);
    if (subscriber->signing == SIGN_GITHUB)
        webhook_add_github_signature(&request->scratch, webhook.body, subscriber->secrets.items[0]);
    else
        webhook_add_signatures(&request->scratch, &webhook, subscriber->secrets);
    headers_add(&request->headers, name, buffer_span(&request->scratch));
    request->outgoing.headers = buffer_span(&request->headers);
}

void request_update_timestamp(struct request *request, int64_t now_ms)
{
    assert(request->is_webhook);
    AUTO_BUFFER old_headers = request->headers;
    struct span rest = buffer_span(&old_headers);
    struct number_text seconds;
    request->headers = (struct buffer){};
    for (struct header header; headers_next(&rest, &header);) {
        if (span_equals(header.name, SPAN("webhook-timestamp")))
            header.value = format_number(&seconds, (uint64_t)(now_ms / SECOND_MS));
        if (!span_equals(header.name, get_signature_header(request)))
            headers_add(&request->headers, header.name, header.value);
    }
    request->outgoing.headers = buffer_span(&request->headers);
    request_sign(request);
}
