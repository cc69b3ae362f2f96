#include "common/core/delivery/outcome.h"

static enum outcome_kind classify_status(int status)
{
    if ((status >= 200 && status < 300) || status == 303)
        return OUTCOME_DELIVERED;
    if (status == 408 || status == 429 || (status >= 502 && status <= 504))
        return OUTCOME_UNAVAILABLE;
    return status >= 300 && status < 500 ? OUTCOME_REJECTED : OUTCOME_FAULTY;
}

struct outcome outcome_from_reply(const struct http_reply *reply)
{
    if (reply->outcome == HTTP_ANSWERED)
        return (struct outcome){classify_status(reply->status), reply->status, reply->retry_after_ms,
                                .detail = reply->excerpt};
    enum outcome_kind kind = reply->outcome == HTTP_UNREACHABLE  ? OUTCOME_UNAVAILABLE
                             : reply->outcome == HTTP_UNANSWERED ? OUTCOME_FAULTY
                                                                 : OUTCOME_BROKEN;
    return (struct outcome){.kind = kind, .detail = span_of(reply->problem)};
}

bool outcome_is_retryable(const struct outcome *outcome)
{
    return outcome->kind == OUTCOME_UNAVAILABLE || outcome->kind == OUTCOME_FAULTY;
}

bool outcome_is_transient_rejection(const struct outcome *outcome)
{
    int status = outcome->status;
    if (status == 404)
        return !outcome->has_script_url;
    return status == 401 || status == 403 || status == 405 || status == 407 || status == 409 || status == 410;
}

bool outcome_is_endpoint_fault(const struct outcome *outcome)
{
    if (outcome->status >= 400 && outcome->status < 500)
        return outcome_is_transient_rejection(outcome);
    return outcome_is_retryable(outcome) || outcome->kind == OUTCOME_REJECTED;
}

void outcome_describe(const struct outcome *outcome, struct buffer *out)
{
    if (outcome->status)
        buffer_format(out, "HTTP %d%s", outcome->status, outcome->detail.size ? ": " : "");
    buffer_add(out, outcome->detail);
}

static bool test_reply(const struct filter *filter, const struct http_reply *reply, struct span excerpt,
                       struct error *cause)
{
    if (reply->is_truncated)
        return error_set(cause,
                         "success_filter cannot be tested, since the reply is too large or did not arrive whole");
    struct filter_input *input = filter_input_create();
    filter_input_set(input, reply->headers, reply->body);
    enum filter_result result = filter_test(filter, input, cause);
    filter_input_destroy(input);
    if (result == FILTER_FAILED)
        return error_prefix(cause, "success_filter failed");
    return result == FILTER_TRUE || error_set(cause, "success_filter does not hold: %.*s", SPAN_PRINT(excerpt));
}

void outcome_apply_success_filter(struct outcome *outcome, const struct filter *filter, const struct http_reply *reply,
                                  struct error *cause)
{
    if (outcome->kind != OUTCOME_DELIVERED || test_reply(filter, reply, outcome->detail, cause))
        return;
    outcome->kind = OUTCOME_FAULTY;
    outcome->detail = span_of(cause->text);
}
