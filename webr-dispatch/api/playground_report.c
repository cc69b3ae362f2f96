/* playground_report.c: the playground's reply: each stage's result, and the overall outcome. No I/O. */
#include "common/core/config/uri.h"
#include "common/core/signature/webhook.h"
#include "common/lib/base/headers.h"
#include "common/lib/json/writer.h"
#include "webr-dispatch/api/event_json.h"
#include "webr-dispatch/api/playground_run.h"

static void add_filter_result(struct buffer *out, const struct playground_run *run)
{
    static const char *const names[] = {
        [FILTER_FALSE] = "false", [FILTER_TRUE] = "true", [FILTER_NULL] = "null", [FILTER_FAILED] = "failed"};
    const struct filter *filter = run->subscription.filter;
    struct error error = run->filter_error;
    json_write_raw(out, "filter", filter || *error.text ? "{" : "null");
    if (!filter && !*error.text)
        return;
    AUTO_BUFFER explanation = {};
    struct filter_input *input = filter_input_create();
    filter_input_set(input, run->outcome->event.headers, run->outcome->event.body);
    enum filter_result result = filter ? filter_test(filter, input, &error) : FILTER_FAILED;
    if (result == FILTER_FAILED)
        buffer_add_text(&explanation, error.text);
    else if (result != FILTER_TRUE)
        filter_explain(filter, input, &explanation);
    json_write_text(out, "result", span_of(filter ? names[result] : "invalid"));
    json_write_text(out, "explanation", buffer_span(&explanation));
    json_write_close(out, "}");
    filter_input_destroy(input);
}

static void add_script_result(struct buffer *out, const struct playground_run *run)
{
    struct script_result compile_failure = {.failure = run->script_error.text};
    const struct script_result *result = *run->script_error.text ? &compile_failure : run->dry_run.result;
    json_write_raw(out, "script", result ? "{" : "null");
    if (!result)
        return;
    json_write_text_or_null(out, "failure", span_of(result->failure));
    json_write_bool(out, "dropped", result->is_dropped);
    json_write_text_or_null(out, "drop_reason", result->drop_reason);
    event_json_add_body(out, result->message.data || result->failure ? result->message : run->outcome->event.body);
    json_write_headers(out, "headers", result->headers);
    json_write_text_or_null(out, "url", result->url);
    json_write_text_or_null(out, "method", result->method);
    json_write_text_or_null(out, "param", result->param);
    json_write_number_or_null(out, "status", result->status);
    json_write_close(out, "}");
}

/* Signatures are redacted too; otherwise any viewer could obtain a signature for an arbitrary body. */
static void add_request_headers(struct buffer *out, const struct dry_run *dry_run)
{
    AUTO_BUFFER redacted = {}, headers = {};
    dry_run_add_redacted_headers(&redacted, dry_run);
    struct span remaining = buffer_span(&redacted);
    for (struct header header; headers_next(&remaining, &header);) {
        bool is_signature = span_equals_any_case(header.name, SPAN("webhook-signature")) ||
                            span_equals_any_case(header.name, SPAN(WEBHOOK_GITHUB_HEADER));
        headers_add(&headers, header.name, is_signature ? SPAN(HIDDEN_VALUE) : header.value);
    }
    json_write_headers(out, "headers", buffer_span(&headers));
}

/* A configured URL's path may contain a token, so only users who may edit the subscription see it. */
static void add_request_url(struct buffer *out, const struct playground_run *run)
{
    const struct subscription *subscription = &run->subscription;
    struct span url = buffer_span(&run->dry_run.request.display_url);
    bool is_temporary = subscription->subscriber == &run->temporary_subscriber;
    bool is_scripted = run->dry_run.result && run->dry_run.result->url.size > 0;
    bool may_edit = !run->call->is_viewer && !subscription->identity.is_from_file;
    if (subscription->target != TARGET_HTTP || is_temporary || is_scripted || may_edit) {
        json_write_text(out, "url", url);
        return;
    }
    AUTO_BUFFER redacted = {};
    uri_add_redacted(&redacted, url);
    json_write_text(out, "url", buffer_span(&redacted));
}

static void add_request(struct buffer *out, const struct playground_run *run)
{
    const struct dry_run *dry_run = &run->dry_run;
    bool is_built = dry_run->subscription && dry_run->outcome == DRY_RUN_REQUEST;
    json_write_raw(out, "request", is_built ? "{" : "null");
    if (!is_built)
        return;
    json_write_text_or_null(out, "method",
                            run->subscription.target == TARGET_HTTP ? span_of(dry_run->request.outgoing.method)
                                                                    : SPAN_ABSENT);
    add_request_url(out, run);
    add_request_headers(out, dry_run);
    event_json_add_body(out, dry_run->request.outgoing.body);
    json_write_close(out, "}");
}

struct playground_outcome {
    const char *state, *detail;
};

static struct playground_outcome get_delivery_outcome(const struct playground_run *run)
{
    const struct dry_run *dry_run = &run->dry_run;
    bool is_sync = run->subscription.kind == EVENT_SYNC;
    switch (dry_run->outcome) {
    case DRY_RUN_REQUEST:
        return (struct playground_outcome){"sent", nullptr};
    case DRY_RUN_RESPONSE:
        return (struct playground_outcome){"answered", nullptr};
    case DRY_RUN_ORCHESTRATED:
        return (struct playground_outcome){"orchestrated", nullptr};
    case DRY_RUN_DROPPED:
        return (struct playground_outcome){"dropped", nullptr};
    case DRY_RUN_SCRIPT_FAILED:
        /* The failure may be due to a stubbed reply, or to a definition missing without the init script. */
        if (dry_run->is_retryable || dry_run->call_count > 0 || run->lacks_init_script)
            return (struct playground_outcome){"unknown", dry_run->error.text};
        break;
    case DRY_RUN_INVALID_REQUEST:
        break;
    }
    return (struct playground_outcome){is_sync ? "failed" : "dead", dry_run->error.text};
}

/* The first stage that stops the event determines the outcome. */
static struct playground_outcome get_outcome(struct playground_run *run)
{
    if (*run->filter_error.text || *run->script_error.text)
        return (struct playground_outcome){"invalid",
                                           *run->filter_error.text ? run->filter_error.text : run->script_error.text};
    if (run->routing_result == FILTER_FALSE)
        return (struct playground_outcome){"unmatched", buffer_text(&run->routing_explanation)};
    if (run->routing_result == FILTER_FAILED)
        return (struct playground_outcome){run->subscription.kind == EVENT_SYNC ? "failed" : "dead",
                                           buffer_text(&run->routing_explanation)};
    return run->skip_reason ? (struct playground_outcome){"unknown", run->skip_reason} : get_delivery_outcome(run);
}

void playground_run_add_report(struct buffer *out, struct playground_run *run)
{
    struct playground_outcome outcome = get_outcome(run);
    json_write_raw(out, nullptr, "{");
    json_write_text(out, "outcome", span_of(outcome.state));
    json_write_text_or_null(out, "detail", span_of(outcome.detail));
    json_write_bool(out, "lacks_init_script", run->lacks_init_script);
    add_filter_result(out, run);
    add_script_result(out, run);
    json_write_raw(out, "calls", buffer_text(&run->calls));
    json_write_close(out, "]");
    json_write_raw(out, "log", buffer_text(&run->log_lines));
    json_write_close(out, "]");
    add_request(out, run);
    json_write_close(out, "}");
}
