#include "webr-dispatch/operations/operations.h"

#include "common/core/broker/topology.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

static void on_refreshed(void *context)
{
    struct operations *ops = context;
    for (enum refresh_scope scope = 0; scope < REFRESH_SCOPE_COUNT; scope++)
        if (!recorder_is_refreshing(ops->recorder, scope))
            waiters_wake(ops->waiters, scope);
}

static void on_outcomes_recorded(void *context)
{
    struct operations *ops = context;
    ops->batch_count++;
    waiters_wake(ops->waiters, OUTCOMES_WAIT_KEY);
}

struct operations *operations_create(struct daemon *daemon, struct error *error)
{
    struct operations *ops = memory_new(sizeof *ops);
    struct recorder *recorder =
        recorder_create(daemon, &(struct recorder_handlers){on_refreshed, on_outcomes_recorded, ops}, error);
    if (!recorder) {
        free(ops);
        return nullptr;
    }
    struct recorder_parts parts = recorder_get_parts(recorder);
    *ops = (struct operations){.daemon = daemon,
                               .recorder = recorder,
                               .history = parts.history,
                               .accounting = parts.accounting,
                               .status_table = parts.status_table,
                               .dead_index = parts.dead_index,
                               .tasks = task_queue_create(daemon->loop),
                               .waiters = waiters_create(daemon->loop)};
    return ops;
}

void operations_destroy(struct operations *ops)
{
    if (!ops)
        return;
    recorder_destroy(ops->recorder);
    confirmed_publisher_destroy(ops->dispatch_publisher);
    task_queue_destroy(ops->tasks);
    waiters_destroy(ops->waiters);
    timer_free(ops->replay_timeout_timer);
    router_destroy(ops->router);
    free(ops);
}

void operations_attach_dispatcher(struct operations *ops, struct dispatcher *dispatcher)
{
    ops->dispatcher = dispatcher;
    recorder_attach(ops->recorder, dispatcher);
}

void operations_apply_model(struct operations *ops)
{
    router_destroy(ops->router);
    ops->router = nullptr;
    status_table_handle_model_change(ops->status_table);
    history_configure(ops->history, &operations_get_model(ops)->settings.history);
}

void operations_drain(struct operations *ops)
{
    ops->is_draining = true;
    waiters_wake(ops->waiters, OUTCOMES_WAIT_KEY);
}

const struct model *operations_get_model(const struct operations *ops)
{
    return live_config_get_model(ops->daemon->live_config);
}

struct router *operations_get_router(struct operations *ops)
{
    if (!ops->router)
        ops->router = router_create(operations_get_model(ops));
    return ops->router;
}

const char *operations_get_state_name(struct operations *ops, struct span name, const char **detail)
{
    const struct destination *destination = model_find_destination(operations_get_model(ops), name);
    const char *state = destination ? status_table_get_state_name(ops->status_table, destination) : "removed";
    *detail = dispatcher_get_queue_failure(ops->dispatcher, name);
    if (*detail)
        return "blocked";
    bool depends_on_journal = strcmp(state, "flowing") == 0 || strcmp(state, "stalled") == 0;
    if (!depends_on_journal || status_table_get_destination(ops->status_table, name)->backlog == 0 ||
        !accounting_is_journal_stalled(ops->accounting))
        return state;
    *detail = "the stream " TOPOLOGY_JOURNAL " cannot be written or read, so outcomes do not arrive";
    return "unknown";
}

static void finish_replays(void *context)
{
    struct operations *ops = context;
    dispatcher_finish_replays(ops->dispatcher);
}

void operations_queue_replay(struct operations *ops, const char *destination, const struct delivery *deliveries,
                             size_t count, void (*queued)(void *context), void *context)
{
    task_queue_set_finish_callback(ops->tasks, finish_replays, ops);
    dispatcher_queue_replay(ops->dispatcher, destination, deliveries, count, queued, context);
}

void operations_resume_replay(struct operations *ops, struct span destination)
{
    if (!model_find_destination(operations_get_model(ops), destination))
        return;
    task_queue_set_finish_callback(ops->tasks, finish_replays, ops);
    dispatcher_resume_replay(ops->dispatcher, destination);
}
