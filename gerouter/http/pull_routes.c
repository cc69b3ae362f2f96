/* pull_routes.c: authorizes and parses pull delivery requests, and passes them to the subscription's pull_consumer. */
#include "common/core/api/json_response.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"
#include "common/lib/json/writer.h"
#include "gerouter/http/credentials.h"
#include "gerouter/http/routes.h"
#include "gerouter/pull/pull_consumers.h"

enum { MAX_TOKENS = 1000 };

struct pull_parameter {
    const char *name;
    uint64_t min, max, default_value;
};

static const struct pull_parameter max_events = {"maxEvents", 1, 100, 1};
static const struct pull_parameter max_wait = {"maxWaitTime", 0, 120, 60};
static const struct pull_parameter release_delay = {"releaseDelayInSeconds", 0, 3600, 0};

static bool read_parameter(struct ingest_request *request, const struct pull_parameter *parameter, uint64_t *number)
{
    AUTO_BUFFER scratch = {};
    struct span text = url_get_parameter(request->http->query, span_of(parameter->name), &scratch);
    *number = parameter->default_value;
    bool is_valid =
        !text.data || (span_to_unsigned(text, number) && *number >= parameter->min && *number <= parameter->max);
    return is_valid || ingest_request_refuse(request, 400, "%s must be a whole number from %ju to %ju", parameter->name,
                                             (uintmax_t)parameter->min, (uintmax_t)parameter->max);
}

static const struct subscription *find_subscription(const struct model *model, struct span topic, struct span name)
{
    for (size_t i = 0; i < model->subscription_count; i++) {
        const struct subscription *subscription = &model->subscriptions[i];
        if (subscription->target != TARGET_PULL || !span_equals_any_case(span_of(subscription->identity.name), name))
            continue;
        for (size_t j = 0; j < subscription->events.count; j++)
            if (span_equals_any_case(span_of(subscription->events.items[j]), topic))
                return subscription;
    }
    return nullptr;
}

static const struct subscription *authorize_request(struct ingest_request *request, struct span topic, struct span name)
{
    const struct subscription *subscription = find_subscription(request->model, topic, name);
    struct error error;
    const char *key =
        subscription ? credentials_find_key(request->http, subscription->subscriber->keys, clock_get_wall_ms(), &error)
                     : nullptr;
    if (key)
        key_reporter_record_use(&request->services->key_reporter,
                                (struct key_owner){REGISTRATION_SUBSCRIBER, subscription->subscriber->identity.id},
                                key);
    if (!subscription)
        ingest_request_refuse_unknown(request, 404, "this topic has no pull:// subscription of that name");
    else if (!key)
        ingest_request_refuse_unknown(request, 401, "%s (pulling takes the subscriber's key, not a publisher's)",
                                      error.text);
    else if (request->stage != INGEST_BEFORE_BODY)
        return subscription;
    return nullptr;
}

static struct span read_tokens(struct ingest_request *request)
{
    struct error error;
    struct span body = json_validate(request->http->body, &error);
    struct span tokens = json_get_member(body, SPAN("lockTokens")), token;
    size_t count = 0;
    bool are_strings = json_get_kind(tokens) == JSON_ARRAY;
    for (struct json_cursor cursor = json_iterate_items(tokens); json_next(&cursor, nullptr, &token); count++)
        are_strings &= json_get_kind(token) == JSON_STRING;
    if (!body.data)
        ingest_request_refuse(request, 400, "the body is not JSON: %s", error.text);
    else if (!are_strings || count > MAX_TOKENS)
        ingest_request_refuse(request, 400, "the body must be {\"lockTokens\": [...]}, with up to %d strings",
                              MAX_TOKENS);
    else
        return tokens;
    return SPAN_ABSENT;
}

static void add_failure(struct buffer *out, struct span token, enum lock_outcome outcome)
{
    json_write_raw(out, nullptr, "{");
    json_write_value(out, "lockToken", token);
    json_write_raw(out, "error", "{\"code\":\"TokenLost\"");
    json_write_text(out, "message",
                    outcome == LOCK_TOO_OLD ? SPAN("the event has been locked for as long as the broker allows")
                                            : SPAN("this lock is unknown, has expired or has been used"));
    json_write_close(out, "}}");
}

static void handle_lock_command(struct pull_consumer *consumer, struct http_request *request, struct span tokens,
                                struct lock_command command)
{
    AUTO_BUFFER response = {}, failed = {}, scratch = {};
    json_write_raw(&response, nullptr, "{\"succeededLockTokens\":[");
    json_write_raw(&failed, nullptr, "[");
    struct span token;
    for (struct json_cursor cursor = json_iterate_items(tokens); json_next(&cursor, nullptr, &token);) {
        enum lock_outcome outcome =
            pull_locks_apply(pull_consumer_get_locks(consumer), json_get_text(token, &scratch), command);
        if (outcome == LOCK_DONE)
            json_write_value(&response, nullptr, token);
        else
            add_failure(&failed, token, outcome);
    }
    pull_consumer_flush(consumer);
    json_write_close(&response, "]");
    json_write_raw(&response, "failedLockTokens", buffer_text(&failed));
    json_write_close(&response, "]}");
    json_response_send(request, 200, buffer_span(&response));
}

static bool read_command(struct ingest_request *request, struct span action, struct lock_command *command)
{
    static const char *const names[] = {[LOCK_ACKNOWLEDGE] = "acknowledge",
                                        [LOCK_RELEASE] = "release",
                                        [LOCK_REJECT] = "reject",
                                        [LOCK_RENEW] = "renewLock"};
    uint64_t delay_s;
    if (!read_parameter(request, &release_delay, &delay_s))
        return false;
    for (enum lock_action known = 0; known < COUNT_OF(names); known++) {
        *command = (struct lock_command){known, (int64_t)delay_s * SECOND_MS};
        if (span_equals_any_case(action, span_of(names[known])))
            return true;
    }
    return ingest_request_refuse(request, 404,
                                 "the actions are :receive, :acknowledge, :release, :reject and :renewLock");
}

void pull_routes_handle_request(struct ingest_request *request, struct span topic, struct span name, struct span action)
{
    const struct subscription *subscription = authorize_request(request, topic, name);
    struct lock_command command = {};
    if (!subscription)
        return;
    if (span_equals_any_case(action, SPAN("receive"))) {
        uint64_t count, wait_s;
        if (read_parameter(request, &max_events, &count) && read_parameter(request, &max_wait, &wait_s))
            pull_consumer_receive(pull_consumers_get(request->services->pull_consumers, subscription), request->http,
                                  count, (int64_t)wait_s * SECOND_MS);
    } else if (read_command(request, action, &command)) {
        struct span tokens = read_tokens(request);
        if (tokens.data)
            handle_lock_command(pull_consumers_get(request->services->pull_consumers, subscription), request->http,
                                tokens, command);
    }
}
