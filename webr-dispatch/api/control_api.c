/* control_api.c: the retry, skip and replay commands for a subscriber, and task progress. */
#include "common/lib/base/memory.h"
#include "webr-dispatch/api/event_lookup.h"
#include "webr-dispatch/api/stuck_command.h"
#include "webr-dispatch/tasks/history_replay_task.h"

static void handle_retry(struct admin_call *call)
{
    if (operations_require_destination(call) && operations_require_broker(call))
        stuck_command_run(call, &(struct stuck_command){.kind = RECORD_RETRY_NOW});
}

static void handle_skip(struct admin_call *call)
{
    struct api_args args;
    if (!operations_require_destination(call) ||
        !api_args_from_body(&args, call, "event_id, subscription, all, since, until, dry_run"))
        return;
    struct stuck_command command = {.kind = RECORD_SKIP,
                                    .id = api_args_get_text(&args, "event_id"),
                                    .route = api_args_get_text(&args, "subscription"),
                                    .times = api_args_get_times(&args, "since", "until"),
                                    .is_all = api_args_get_bool(&args, "all"),
                                    .is_dry_run = api_args_get_bool(&args, "dry_run")};
    if (command.is_all && command.id.data)
        api_args_reject(&args, "give event_id or all: true, not both");
    else if (!command.id.data && json_dom_get_member(args.body, "event_id"))
        api_args_reject(&args, "event_id is empty");
    else if (command.route.data && !command.is_all && !command.id.data)
        api_args_reject(&args, "subscription needs event_id or all: true");
    if (api_args_validate(&args) && operations_require_broker(call))
        stuck_command_run(call, &command);
}

static enum delivery_state read_state(struct api_args *args)
{
    struct span name = api_args_get_text(args, "state");
    AUTO_BUFFER names = {};
    enum delivery_state state = 0;
    for (; state < DELIVERY_STATE_COUNT && !span_equals_any_case(name, span_of(delivery_state_get_name(state)));
         state++)
        buffer_format(&names, "%s%s", state ? ", " : "", delivery_state_get_name(state));
    if (name.data && state == DELIVERY_STATE_COUNT)
        api_args_reject(args, "state must be one of %s", buffer_text(&names));
    return state;
}

/* A QUEUE member's jobs are routed through its group. Returns false after responding to the call. */
static bool resolve_route(struct admin_call *call, struct history_replay_request *request)
{
    if (!request->route.data || span_equals(request->route, request->destination))
        return true;
    const struct subscription *subscription =
        model_find_subscription(operations_get_model(call->context), request->route);
    const struct destination *group = subscription ? subscription->group : nullptr;
    if (!subscription || !(span_equals(request->destination, span_of(subscription->subscriber->identity.name)) ||
                           (group && span_equals(request->destination, span_of(group->name))))) {
        admin_call_fail(call, 404, "%s has no subscription \"%.*s\"; name it as SUBSCRIBER/NAME", call->parameters[0],
                        SPAN_PRINT(request->route));
        return false;
    }
    if (group)
        request->destination = request->route = span_of(group->name);
    return true;
}

/* `number` identifies the single event to replay, or is 0. */
static void start_replay(struct admin_call *call, int64_t number)
{
    struct api_args args = {call, .body = call->body};
    struct history_replay_request request = {.destination = span_of(call->parameters[0]),
                                             .route = api_args_get_text(&args, "subscription"),
                                             .number = number,
                                             .times = api_args_get_times(&args, "since", "until"),
                                             .state = read_state(&args),
                                             .is_dry_run = api_args_get_bool(&args, "dry_run")};
    struct span filter = api_args_get_text(&args, "filter");
    if (number == 0 && !filter.data && request.state == DELIVERY_STATE_COUNT && !api_args_get_text(&args, "since").data)
        api_args_reject(&args, "give since, the time from which to replay; or an event_id, a filter or a state");
    if (!api_args_validate(&args) || !resolve_route(call, &request) ||
        (!request.is_dry_run && !operations_require_broker(call)))
        return;
    struct error error;
    if (filter.data && !(request.filter = filter_compile(filter, &error)))
        admin_call_fail(call, 400, "filter: %s", error.text);
    else
        operations_reply_with_task(call, history_replay_task_start(call->context, &request));
}

static void replay_single_event(struct admin_call *call, struct event_trace *trace)
{
    start_replay(call, trace->outcome->number);
}

static void handle_replay(struct admin_call *call)
{
    struct api_args args;
    if (!operations_require_destination(call) ||
        !api_args_from_body(&args, call, "since, until, event_id, subscription, filter, state, dry_run"))
        return;
    struct span event_id = api_args_get_text(&args, "event_id");
    if (!api_args_validate(&args) || !operations_require_history(call))
        return;
    if (event_id.data)
        event_lookup_start(call, event_id, replay_single_event);
    else
        start_replay(call, 0);
}

static void show_task(struct admin_call *call)
{
    const struct operations *ops = call->context;
    const struct task *task = task_queue_find(ops->tasks, call->parameters[0]);
    if (task)
        operations_reply_with_task(call, task);
    else
        admin_call_fail(call, 404, "there is no such task; a restart of webr-dispatch ends and forgets them");
}

const struct api_route control_api_routes[] = {
    {"POST", "/api/v1/subscribers/{name}/retry", ACCESS_ADMIN, DIALECT_NATIVE, handle_retry,
     .summary = "End a subscriber's wait before its next attempt", .prepare = operations_refresh_status},
    {"POST", "/api/v1/subscribers/{name}/skip", ACCESS_ADMIN, DIALECT_NATIVE, handle_skip,
     .summary = "Make one or all of a subscriber's stuck deliveries dead letters",
     .body_schema = "{\"type\":\"object\",\"properties\":{\"event_id\":{\"type\":\"string\"},"
                    "\"subscription\":{\"type\":\"string\"},\"all\":{\"type\":\"boolean\"}," TIME_RANGE_SCHEMA "}}",
     .prepare = operations_refresh_status},
    {"POST", "/api/v1/subscribers/{name}/replay", ACCESS_ADMIN, DIALECT_NATIVE, handle_replay,
     .summary = "Start a task that queues the history's events for a subscriber again",
     .body_schema = "{\"type\":\"object\",\"properties\":{\"event_id\":{\"type\":\"string\"},"
                    "\"subscription\":{\"type\":\"string\"},\"filter\":{\"type\":\"string\"},"
                    "\"state\":{\"type\":\"string\"}," TIME_RANGE_SCHEMA "}}"},
    {"GET", "/api/v1/tasks/{id}", ACCESS_VIEWER, DIALECT_NATIVE, show_task, .summary = "A task's progress"},
    {},
};
