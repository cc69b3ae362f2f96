#include "webr-worker/sync/sync_call.h"

#include "common/core/request/event_stages.h"
#include "common/core/request/request_stages.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/validate.h"

enum { MAX_RESPONSE_SIZE = 8 << 20 };

struct sync_call {
    struct sync_call **handle;
    const struct subscription *subscription;
    struct delivery delivery;
    int64_t deadline_ms; /* steady time */
    struct occurrence_id webhook_id;
    struct event_stages event_stages; /* retains the model */
    struct request request;
    struct request_stages request_stages;
    void (*done)(void *context, const struct sync_response *answer);
    void *context;
};

void sync_call_cancel(struct sync_call *call)
{
    if (!call)
        return;
    request_stages_cancel(&call->request_stages);
    request_free(&call->request);
    event_stages_free(&call->event_stages);
    free(call);
}

static void finish_call(struct sync_call *call, const struct sync_response *answer)
{
    *call->handle = nullptr;
    call->done(call->context, answer);
    sync_call_cancel(call);
}

static void fail_call(struct sync_call *call, int status, struct span cause)
{
    AUTO_FREE char *text = memory_format("%s: %.*s", call->subscription->label, SPAN_PRINT(cause));
    finish_call(call, &(struct sync_response){.status = status, .is_failure = true, .body = span_of(text)});
}

static void on_reply(void *context, const struct http_reply *reply)
{
    struct sync_call *call = context;
    bool is_late = clock_get_steady_ms() >= call->deadline_ms;
    if (reply->outcome != HTTP_ANSWERED)
        fail_call(call, reply->outcome == HTTP_UNANSWERED && is_late ? SYNC_TIMED_OUT : SYNC_ENDPOINT_DOWN,
                  span_of(reply->problem));
    else if (reply->is_truncated || reply->status < 200 || reply->status > 599)
        fail_call(call, SYNC_ENDPOINT_DOWN, SPAN("the endpoint's answer is too large, or did not arrive whole"));
    else
        finish_call(call, &(struct sync_response){reply->status, false,
                                                  headers_get(reply->headers, SPAN("Content-Type")), reply->body});
}

static void send_request(struct sync_call *call)
{
    const struct event_stages *stages = &call->event_stages;
    struct error error;
    int64_t now_ms = clock_get_steady_ms();
    if (now_ms >= call->deadline_ms) {
        fail_call(call, SYNC_TIMED_OUT, SPAN("timed out before the request was sent to the endpoint"));
    } else if (!request_build(&call->request, stages->input.model, call->subscription,
                              &(struct request_item){&call->delivery, stages->result}, 1, 1, clock_get_wall_ms(),
                              &error)) {
        fail_call(call, SYNC_SCRIPT_FAILED, span_of(error.text));
    } else {
        struct http_outgoing *outgoing = &call->request.outgoing;
        outgoing->reply_limit = MAX_RESPONSE_SIZE;
        /* Slightly early, because the HTTP client uses a different clock. */
        if (now_ms + outgoing->timeout_ms < call->deadline_ms)
            call->deadline_ms = now_ms + outgoing->timeout_ms * 9 / 10;
        call->request_stages =
            (struct request_stages){stages->input.pipeline, &call->request, on_reply, .context = call};
        request_stages_run(&call->request_stages);
    }
}

static void respond_from_script(struct sync_call *call, const struct script_result *result)
{
    const struct event *event = &call->delivery.event;
    struct sync_response answer = {result->status ? result->status : 200, false, event->content_type, event->body};
    if (result->is_dropped) {
        answer.body = SPAN("");
    } else if (result->message.data) {
        answer.body = result->message;
        bool is_json = result->message_is_json || json_validate(result->message, nullptr).data;
        answer.content_type = is_json ? SPAN("application/json") : SPAN("text/plain; charset=utf-8");
    }
    struct span chosen_type = headers_get(result->headers, SPAN("Content-Type"));
    answer.content_type = chosen_type.data ? chosen_type : answer.content_type;
    if (answer.body.size > MAX_RESPONSE_SIZE)
        fail_call(call, SYNC_SCRIPT_FAILED, SPAN("$outmessage is larger than 8 MiB"));
    else
        finish_call(call, &answer);
}

static void on_event_stages_done(void *context)
{
    struct sync_call *call = context;
    const struct script_result *result = call->event_stages.result;
    const struct outcome *failure = call->event_stages.failure;
    if (failure && failure->kind == OUTCOME_BROKEN) {
        /* A script's error message already includes the script's name. */
        finish_call(call,
                    &(struct sync_response){.status = SYNC_SCRIPT_FAILED, .is_failure = true, .body = failure->detail});
    } else if (failure) {
        AUTO_BUFFER cause = {};
        outcome_describe(failure, &cause);
        fail_call(call, SYNC_ENDPOINT_DOWN, buffer_span(&cause));
    } else if (result && (call->subscription->target == TARGET_RESPONSE_SCRIPT || result->is_dropped)) {
        respond_from_script(call, result);
    } else {
        send_request(call);
    }
}

void sync_call_start(struct sync_call **handle, struct worker_context *worker, const struct subscription *subscription,
                     const struct sync_request *request, int64_t steady_deadline_ms,
                     void (*done)(void *context, const struct sync_response *answer), void *context)
{
    struct sync_call *call = *handle = memory_new(sizeof *call);
    *call = (struct sync_call){.handle = handle,
                               .subscription = subscription,
                               .delivery = {.event = request->event, .route = span_of(subscription->label)},
                               .deadline_ms = steady_deadline_ms,
                               .done = done,
                               .context = context};
    call->webhook_id = delivery_get_webhook_id(request->event.id, call->delivery.route, 0);
    /* The label is a separate owner in the script pool, so the script never waits behind its subscriber's backlog. */
    struct event_stages_input input = {&worker->pipeline,    worker_context_get_model(worker),
                                       subscription,         subscription->label,
                                       &call->delivery,      &call->webhook_id,
                                       on_event_stages_done, call};
    if (event_stages_run(&call->event_stages, &input))
        on_event_stages_done(call);
}
