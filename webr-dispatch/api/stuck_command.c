#include "webr-dispatch/api/stuck_command.h"

#include "common/lib/log/log.h"
#include "webr-dispatch/api/stuck_json.h"

/* How long a skip waits for its dead letters. An attempt in flight for longer is reported as pending. */
enum { OUTCOME_TIMEOUT_MS = 3000 };

/* No worker owns a queue until a message arrives, so with no backlog there may be no reply. */
enum { IDLE_QUERY_TIMEOUT_MS = 1000 };

enum stuck_command_phase { PHASE_QUERY, PHASE_COMMAND, PHASE_OUTCOMES };

struct stuck_command_execution {
    struct admin_call *call;
    struct stuck_command command;
    const char *name;
    struct worker_request *request;
    enum stuck_command_phase phase;
    bool is_worker_paused, has_idle_timeout;
    struct buffer selected;                    /* a list of stuck deliveries, as are the next three */
    struct buffer pending, skipped, delivered; /* a delivery moves from `pending` to one of the others */
};

/* Responding frees `run`, which is in the call's arena, so the caller responds last, from the returned copy. */
static struct stuck_command_execution detach_run(struct stuck_command_execution *run)
{
    worker_request_destroy(run->request);
    buffer_free(&run->selected);
    return *run;
}

static void free_lists(struct stuck_command_execution *run)
{
    buffer_free(&run->pending);
    buffer_free(&run->skipped);
    buffer_free(&run->delivered);
}

static void fail_run(struct stuck_command_execution *run, int status, const struct error *error)
{
    struct stuck_command_execution copy = detach_run(run);
    free_lists(&copy);
    admin_call_fail(copy.call, status, "%s", error->text);
}

static void reject_run(struct stuck_command_execution *run, enum command_status cause)
{
    struct error error;
    if (cause == COMMAND_EXPIRED)
        error_set(&error, "the command reached the worker of %s too late; nothing was changed", run->name);
    else if (cause == COMMAND_PAUSED)
        error_set(&error, "%s is paused; resume it first", run->name);
    else if (run->command.id.data)
        error_set(&error, "%s is not stuck on %.*s, or no longer; nothing was skipped", run->name,
                  SPAN_PRINT(run->command.id));
    else
        error_set(&error, "%s is not stuck on any delivery", run->name);
    fail_run(run, cause == COMMAND_EXPIRED ? 503 : 409, &error);
}

static void send_result(struct stuck_command_execution *run)
{
    struct stuck_command_execution copy = detach_run(run);
    struct buffer out = {};
    json_write_raw(&out, nullptr, "{");
    if (copy.command.kind == RECORD_SKIP) {
        stuck_json_add_list(&out, "skipped", buffer_span(&copy.skipped));
        stuck_json_add_list(&out, "pending", buffer_span(&copy.pending));
        stuck_json_add_list(&out, "delivered", buffer_span(&copy.delivered));
    } else {
        stuck_json_add_list(&out, "retried", buffer_span(&copy.pending));
    }
    json_write_close(&out, "}");
    free_lists(&copy);
    operations_reply(copy.call, &out);
}

static bool is_selected(const struct stuck_command *command, const struct stuck_delivery *stuck)
{
    struct occurrence_id id = stuck_get_webhook_id(stuck);
    return (!command->route.data || span_equals(command->route, stuck->route)) &&
           (!command->id.data || span_equals_any_case(command->id, stuck->occurrence_id) ||
            span_equals_any_case(command->id, occurrence_id_span(&id)));
}

/* Returns whether any delivery matches the command's id and route, regardless of its time range. */
static bool select_deliveries(struct stuck_command_execution *run, struct span stuck_list)
{
    bool has_match = false;
    struct wire_reader reader = {stuck_list, false};
    for (struct stuck_delivery stuck; stuck_read(&reader, &stuck);) {
        if (!is_selected(&run->command, &stuck))
            continue;
        has_match = true;
        if (extent_contains(run->command.times, stuck.accepted_ms))
            stuck_add(&run->selected, &stuck);
    }
    return has_match;
}

static void handle_stuck_reply(struct stuck_command_execution *run, const struct record *reply)
{
    bool is_skip = run->command.kind == RECORD_SKIP;
    /* The worker may not have seen a recent resume yet, so the query is repeated. */
    run->is_worker_paused = reply->status == COMMAND_PAUSED;
    if (run->is_worker_paused)
        return;
    if (reply->status != COMMAND_OK || (is_skip && !select_deliveries(run, reply->detail))) {
        reject_run(run, COMMAND_NOT_STUCK);
    } else if (run->command.is_dry_run) {
        buffer_add(&run->skipped, buffer_span(&run->selected));
        send_result(run);
    } else if (is_skip && run->selected.size == 0) {
        struct error error;
        error_set(&error, "%s is not stuck on an event that was accepted between since and until", run->name);
        fail_run(run, 409, &error);
    } else {
        log_info("%s: %s requested the command: %s", run->name, run->call->user,
                 is_skip ? "skip stuck deliveries" : "retry now");
        run->phase = PHASE_COMMAND;
        worker_request_send_command(run->request, run->command.kind, reply, buffer_span(&run->selected));
    }
}

static void handle_command_reply(struct stuck_command_execution *run, const struct record *reply)
{
    if (reply->status != COMMAND_OK) {
        reject_run(run, (enum command_status)reply->status);
        return;
    }
    buffer_add(&run->pending, reply->detail);
    run->phase = PHASE_OUTCOMES;
    if (run->command.kind == RECORD_SKIP)
        worker_request_set_timeout(run->request, OUTCOME_TIMEOUT_MS);
    else
        send_result(run);
}

static void handle_outcome(struct stuck_command_execution *run, const struct record *outcome)
{
    struct stuck_delivery settled = {outcome->occurrence_id, outcome->route, outcome->generation,
                                     .accepted_ms = outcome->accepted_ms};
    struct buffer pending = {}, *settled_list = outcome->kind == RECORD_DEAD ? &run->skipped : &run->delivered;
    struct wire_reader reader = {buffer_span(&run->pending), false};
    for (struct stuck_delivery stuck; stuck_read(&reader, &stuck);)
        stuck_add(stuck_is_same(&stuck, &settled) ? settled_list : &pending, &stuck);
    buffer_free(&run->pending);
    run->pending = pending;
    if (run->pending.size == 0 && run->skipped.size == 0)
        reject_run(run, COMMAND_NOT_STUCK);
    else if (run->pending.size == 0)
        send_result(run);
}

static void on_record(void *context, const struct record *record)
{
    struct stuck_command_execution *run = context;
    enum record_kind kind = record->kind;
    if (run->phase == PHASE_QUERY && kind == RECORD_STUCK_REPLY)
        handle_stuck_reply(run, record);
    else if (run->phase == PHASE_COMMAND && kind == RECORD_COMMAND_REPLY)
        handle_command_reply(run, record);
    else if (run->phase == PHASE_OUTCOMES &&
             (kind == RECORD_DEAD || kind == RECORD_DELIVERED || kind == RECORD_DROPPED))
        handle_outcome(run, record);
}

/* A dispatcher that has just started may have discovered a backlog during the wait. */
static void handle_idle_timeout(struct stuck_command_execution *run)
{
    const struct operations *ops = run->call->context;
    run->has_idle_timeout = false;
    if (status_table_get_destination(ops->status_table, span_of(run->name))->backlog == 0)
        reject_run(run, COMMAND_NOT_STUCK);
    else
        worker_request_set_timeout(run->request, WORKER_QUERY_TIMEOUT_MS);
}

static void on_timed_out(void *context)
{
    struct stuck_command_execution *run = context;
    struct error error;
    if (run->phase == PHASE_OUTCOMES) {
        send_result(run);
    } else if (run->is_worker_paused) {
        reject_run(run, COMMAND_PAUSED);
    } else if (run->phase == PHASE_QUERY && run->has_idle_timeout) {
        handle_idle_timeout(run);
    } else {
        error_set(&error, "the worker of %s has not confirmed the command; %s", run->name,
                  run->phase == PHASE_QUERY ? "nothing was changed"
                                            : "whether it took effect is unknown, but it will not do so later");
        fail_run(run, 503, &error);
    }
}

static void start_query(struct stuck_command_execution *run)
{
    static const struct worker_request_handlers handlers = {on_record, on_timed_out};
    struct operations *ops = run->call->context;
    const struct destination *destination = model_find_destination(operations_get_model(ops), span_of(run->name));
    const struct destination_status *status = status_table_get_destination(ops->status_table, span_of(run->name));
    struct error error;
    if (destination && strcmp(status_table_get_state_name(ops->status_table, destination), "paused") == 0) {
        reject_run(run, COMMAND_PAUSED);
    } else if (status->is_counted && status->consumers == 0) {
        error_set(&error, "no worker serves %s; start webr-worker first", run->name);
        fail_run(run, 409, &error);
    } else {
        run->request = worker_request_create(recorder_get_parts(ops->recorder).worker_requests, span_of(run->name),
                                             &handlers, run);
        run->has_idle_timeout = status->backlog == 0;
        if (run->has_idle_timeout)
            worker_request_set_timeout(run->request, IDLE_QUERY_TIMEOUT_MS);
    }
}

void stuck_command_run(struct admin_call *call, const struct stuck_command *command)
{
    struct operations *ops = call->context;
    struct stuck_command_execution *run = arena_new(&call->arena, sizeof *run);
    *run = (struct stuck_command_execution){call, *command, .name = call->parameters[0]};
    if (command->kind == RECORD_SKIP && !command->id.data && !command->is_all) {
        struct record state =
            destination_status_get_state(status_table_get_destination(ops->status_table, span_of(run->name)));
        struct stuck_delivery oldest = stuck_json_get_oldest(&state);
        if (oldest.occurrence_id.size == 0) {
            reject_run(run, COMMAND_NOT_STUCK);
            return;
        }
        run->command.id = span_of(arena_copy(&call->arena, oldest.occurrence_id));
        run->command.route = span_of(arena_copy(&call->arena, oldest.route));
    }
    start_query(run);
}
