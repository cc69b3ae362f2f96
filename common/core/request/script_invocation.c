#include "common/core/request/script_invocation.h"

#include "common/core/request/request_stages.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/redaction.h"

struct script_invocation {
    struct script_invocation_options options;
    struct script_run *run;
    struct request request;
    struct request_stages request_stages;
    struct buffer path;          /* of the call in progress */
    struct map called_endpoints; /* a set of names */
    script_invocation_callback *done;
    void *context;
};

void script_invocation_cancel(struct script_invocation *invocation)
{
    if (!invocation)
        return;
    request_stages_cancel(&invocation->request_stages);
    if (invocation->run)
        script_run_cancel(invocation->run);
    request_free(&invocation->request);
    buffer_free(&invocation->path);
    map_free(&invocation->called_endpoints, nullptr);
    model_release(invocation->options.model);
    free(invocation);
}

static void finish_invocation(struct script_invocation *invocation, struct script_result *result,
                              const struct outcome *failure)
{
    script_invocation_callback *done = invocation->done;
    void *context = invocation->context;
    script_invocation_cancel(invocation);
    done(context, result, failure);
}

/* A script may quote a reply that echoes the endpoint's URL or credentials. `text` never grows. */
static void redact_text(void *context, struct buffer *text)
{
    struct script_invocation *invocation = context;
    for (struct map_cursor cursor = {}; map_next(&invocation->called_endpoints, &cursor);) {
        const struct endpoint *endpoint = model_find_endpoint(invocation->options.model, cursor.key);
        struct http_outgoing secrets = {.url = endpoint->address.url,
                                        .headers = endpoint->headers,
                                        .user = endpoint->user,
                                        .password = endpoint->password};
        struct buffer storage = {}, redacted = {};
        buffer_add(&redacted, redaction_apply(buffer_span(text), buffer_span(text), &secrets, &storage));
        buffer_free(&storage);
        buffer_free(text);
        *text = redacted;
    }
}

static void redact_drop_reason(struct script_invocation *invocation, struct script_result *result)
{
    AUTO_BUFFER reason = {};
    buffer_add(&reason, result->drop_reason);
    redact_text(invocation, &reason);
    memcpy((char *)result->drop_reason.data, buffer_text(&reason), reason.size);
    result->drop_reason.size = reason.size;
}

static void on_script_done(void *context, struct script_result *result)
{
    struct script_invocation *invocation = context;
    invocation->run = nullptr;
    if (!result->failure) {
        if (result->drop_reason.size > 0)
            redact_drop_reason(invocation, result);
        finish_invocation(invocation, result, nullptr);
        return;
    }
    AUTO_BUFFER failure = {};
    buffer_add_text(&failure, result->failure);
    redact_text(invocation, &failure);
    finish_invocation(invocation, nullptr,
                      &(struct outcome){result->is_retryable ? OUTCOME_UNAVAILABLE : OUTCOME_BROKEN,
                                        .detail = buffer_span(&failure)});
    free(result);
}

static void on_reply(void *context, const struct http_reply *reply)
{
    struct script_invocation *invocation = context;
    const char *endpoint_name = invocation->request.endpoint->identity.name;
    struct outcome outcome = outcome_from_reply(reply);
    script_trace_add_call(invocation->options.trace,
                          (struct script_trace_entry){span_of(endpoint_name),
                                                      span_of(invocation->request.outgoing.method),
                                                      buffer_span(&invocation->path), outcome.status});
    /* A 401 ends the run, because a script cannot see or change the endpoint's credentials. */
    if (!outcome_is_retryable(&outcome) && outcome.status != 401) {
        const char *error_text =
            reply->is_truncated ? "the reply is too large, or did not arrive whole" : reply->problem;
        script_run_reply(invocation->run,
                         &(struct script_reply){.status = reply->status,
                                                .body = reply->body,
                                                .error = span_of(error_text),
                                                .is_thrown = reply->outcome == HTTP_INVALID || reply->is_truncated});
        return;
    }
    AUTO_FREE char *detail = memory_format("the script's call to the endpoint %s failed%s%.*s", endpoint_name,
                                           outcome.detail.size ? ": " : "", SPAN_PRINT(outcome.detail));
    outcome.detail = span_of(detail);
    finish_invocation(invocation, nullptr, &outcome);
}

static void on_script_call(void *context, const struct script_call *call)
{
    struct script_invocation *invocation = context;
    const struct pipeline *pipeline = invocation->options.pipeline;
    struct request *request = &invocation->request;
    struct error error;
    if (!request_build_call(request, invocation->options.model, call, &invocation->options.idempotency_key, &error)) {
        script_run_reply(invocation->run, &(struct script_reply){.error = span_of(error.text), .is_thrown = true});
        return;
    }
    /* A dry run's replies echo no secret, and redaction would let its script test guesses at one. */
    if (pipeline->http)
        map_put(&invocation->called_endpoints, span_of(request->endpoint->identity.name), invocation);
    if (pipeline->on_call)
        pipeline->on_call(pipeline->context, request->endpoint, call);
    buffer_set(&invocation->path, call->path);
    request->outgoing.owner = invocation->options.owner;
    invocation->request_stages = (struct request_stages){pipeline, request, on_reply, .context = invocation};
    request_stages_run(&invocation->request_stages);
}

static void on_script_log(void *context, struct span line)
{
    const struct script_invocation *invocation = context;
    const struct pipeline *pipeline = invocation->options.pipeline;
    script_trace_add_line(invocation->options.trace, line);
    if (pipeline->on_log)
        pipeline->on_log(pipeline->context, line);
}

struct script_invocation *script_invocation_start(const struct script_invocation_options *options,
                                                  script_invocation_callback *done, void *context)
{
    static const struct script_handlers handlers = {
        .done = on_script_done, .call = on_script_call, .log = on_script_log, .redact = redact_text};
    struct script_invocation *invocation = memory_new(sizeof *invocation);
    *invocation = (struct script_invocation){.options = *options, .done = done, .context = context};
    model_retain(options->model);
    invocation->run = script_pool_run(options->pipeline->scripts, options->owner, options->script,
                                      &invocation->options.event, &handlers, invocation);
    return invocation;
}
