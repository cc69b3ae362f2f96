#include "webr-worker/validation/validation_request.h"

#include "common/core/delivery/validation_token.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"
#include "common/lib/json/writer.h"

enum { MAX_RESPONSE_SIZE = 64 << 10 };

static void add_grid_event(struct validation_request *request, struct span topic, struct span url, int64_t now_ms)
{
    struct buffer *body = &request->http.body;
    AUTO_FREE char *path = memory_format("/topics/%.*s", SPAN_PRINT(topic));
    json_write_raw(body, nullptr, "[{");
    json_write_text(body, "id", span_of(request->code));
    json_write_text(body, "topic", span_of(path));
    json_write_text(body, "subject", SPAN(""));
    json_write_raw(body, "data", "{");
    json_write_text(body, "validationCode", span_of(request->code));
    json_write_text(body, "validationUrl", url);
    json_write_close(body, "}");
    json_write_text(body, "eventType", SPAN("Microsoft.EventGrid.SubscriptionValidationEvent"));
    json_write_time(body, "eventTime", now_ms);
    json_write_text(body, "metadataVersion", SPAN("1"));
    json_write_text(body, "dataVersion", SPAN("2"));
    json_write_close(body, "}]");
}

void validation_request_build(struct validation_request *request, const struct model *model,
                              const struct subscription *subscription, struct span secret, int64_t now_ms)
{
    request_free(&request->http);
    struct span topic = span_of(subscription->events.items[0]), base = span_of(model->settings.ingest.public_url);
    const struct event_type *type = model_find_event_type(model, topic);
    enum schema schema = subscription->delivery_schema || !type ? subscription->delivery_schema : type->input_schema;
    request->is_cloud_events = schema == SCHEMA_CLOUD_EVENTS;

    struct buffer url = {}, *headers = &request->http.headers;
    buffer_format(&url, "%.*s/validate/", SPAN_PRINT(base));
    validation_token_encode(&url, secret,
                            &(struct validation_token){span_of(subscription->label), span_of(request->code)}, now_ms);
    buffer_add(headers, subscription->headers);
    if (request->is_cloud_events) {
        span_split(&base, '/');
        span_split(&base, '/');
        request->origin = span_split(&base, '/');
        headers_add(headers, SPAN("WebHook-Request-Origin"), request->origin);
        headers_add(headers, SPAN("WebHook-Request-Callback"), buffer_span(&url));
    } else {
        headers_add(headers, SPAN("Content-Type"), SPAN("application/json; charset=utf-8"));
        headers_add(headers, SPAN("aeg-event-type"), SPAN("SubscriptionValidation"));
        headers_add(headers, SPAN("aeg-subscription-name"), span_of(subscription->identity.name));
        add_grid_event(request, topic, buffer_span(&url), now_ms);
    }
    buffer_free(&url);
    request->http.subscription = subscription;
    request->http.outgoing = (struct http_outgoing){.method = request->is_cloud_events ? "OPTIONS" : "POST",
                                                    .url = subscription->address.url,
                                                    .headers = buffer_span(headers),
                                                    .body = buffer_span(&request->http.body),
                                                    .timeout_ms = subscription->timeout_ms,
                                                    .reply_limit = MAX_RESPONSE_SIZE,
                                                    .owner = subscription->subscriber->identity.name};
}

static bool has_validation_code(const struct validation_request *request, struct span body)
{
    struct json_cursor members = json_iterate_items(json_validate(body, nullptr));
    AUTO_BUFFER scratch = {};
    for (struct span value; json_next_any_case(&members, SPAN("validationResponse"), &value, &scratch).data;)
        if (span_equals_any_case(json_get_text(value, &scratch), span_of(request->code)))
            return true;
    return false;
}

bool validation_request_check_reply(const struct validation_request *request, const struct http_reply *reply,
                                    struct error *error)
{
    if (reply->outcome != HTTP_ANSWERED)
        return error_set(error, "%s", reply->problem);
    if (reply->status != 200 && !(request->is_cloud_events && reply->status / 100 == 2))
        return error_set(error, "the response is HTTP %d, expected 200", reply->status);
    if (!request->is_cloud_events)
        return has_validation_code(request, reply->body) ||
               error_set(error,
                         "the response has no validationResponse with the code, and validationUrl was not fetched");
    struct span allowed = span_trim(headers_get(reply->headers, SPAN("WebHook-Allowed-Origin")));
    return span_equals(allowed, SPAN("*")) || span_equals_any_case(allowed, request->origin) ||
           error_set(error, "the response has no WebHook-Allowed-Origin of * or %.*s", SPAN_PRINT(request->origin));
}
