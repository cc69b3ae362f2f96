#include "webr-dispatch/api/operations_api.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/writer.h"

enum { REFRESH_TIMEOUT_MS = 1000 };

bool operations_require_history(struct admin_call *call)
{
    const struct operations *ops = call->context;
    const char *unavailable_reason = history_get_disabled_reason(ops->history);
    if (unavailable_reason)
        admin_call_fail(call, 409, "there is no history: %s", unavailable_reason);
    return !unavailable_reason;
}

bool operations_require_broker(struct admin_call *call)
{
    const struct operations *ops = call->context;
    bool is_up = broker_connection_can_publish(ops->daemon->writer);
    if (!is_up)
        admin_call_fail(call, 503, "the broker is unreachable or blocks publishing");
    return is_up;
}

const struct destination *operations_require_destination(struct admin_call *call)
{
    const struct destination *destination =
        model_find_destination(operations_get_model(call->context), span_of(call->parameters[0]));
    if (!destination)
        admin_call_fail(call, 404, "there is no subscriber \"%s\"", call->parameters[0]);
    return destination;
}

void operations_reply(struct admin_call *call, struct buffer *json)
{
    operations_reply_to_query(call, true, json);
}

void operations_reply_to_query(struct admin_call *call, bool is_complete, struct buffer *json)
{
    AUTO_BUFFER copy = *json; /* `json` may be in the call's arena, which the reply frees */
    const char *failure = is_complete ? nullptr : history_get_failure(((struct operations *)call->context)->history);
    if (is_complete)
        admin_call_reply(call, 200, buffer_span(&copy));
    else if (failure)
        admin_call_fail(call, 503, "cannot read the history: %s", failure);
    else
        admin_call_fail(call, 503, "webr-dispatch is stopping");
}

void operations_reply_with_task(struct admin_call *call, const struct task *task)
{
    struct buffer out = {};
    task_write_json(&out, task);
    operations_reply(call, &out);
}

void operations_write_page_end(struct buffer *out, int64_t next)
{
    AUTO_FREE char *cursor = next > 0 ? memory_format("%jd", (intmax_t)next) : nullptr;
    json_write_close(out, "]");
    json_write_text_or_null(out, "next", span_of(cursor));
    json_write_close(out, "}");
}

static void resume_call(void *context, bool)
{
    struct admin_call *call = context;
    call->route->handle(call);
}

void operations_await_refresh(struct operations *ops, enum refresh_scope scope, struct admin_call *call)
{
    recorder_refresh(ops->recorder, scope);
    waiters_add(ops->waiters, scope, recorder_is_refreshing(ops->recorder, scope) ? REFRESH_TIMEOUT_MS : 0, resume_call,
                call);
}

void operations_refresh_status(struct admin_call *call)
{
    operations_await_refresh(call->context, REFRESH_STATUS, call);
}

void operations_refresh_dead_letters(struct admin_call *call)
{
    operations_await_refresh(call->context, REFRESH_DEAD_LETTERS, call);
}
