#include "webr-dispatch/tasks/history_replay_task.h"

#include "common/lib/base/memory.h"
#include "common/lib/base/vector.h"
#include "common/lib/log/log.h"
#include "webr-dispatch/dead/replay_id.h"
#include "webr-dispatch/history/event_trace.h"
#include "webr-dispatch/tasks/duplicate_detector.h"

enum history_replay_counter {
    REPLAY_COUNTER_EVENTS,
    REPLAY_COUNTER_REQUESTS,
    REPLAY_COUNTER_MAY_DROP,
    REPLAY_COUNTER_BATCHED,
    REPLAY_COUNTER_REPEATS
};
static const char *const counter_names[] = {"events", "requests", "may_drop", "batched", "repeats", nullptr};

struct history_replay_task {
    struct operations *ops;
    struct task *task;
    char *destination, *route;
    uint64_t replay_generation;
    struct history_search search;
    struct filter *filter;
    enum delivery_state state;
    int64_t first_number, end_number; /* event numbers */
    bool is_sending, is_at_end;
    struct chunk events;
    event_outcome_fifo outcomes; /* of pointers, one for each of `events`, if the replay filters by state */
    VECTOR(struct delivery) deliveries;
    struct duplicate_detector duplicates;
    struct buffer mismatch; /* why the single requested event is not sent */
};

static bool collect_event(void *context, int64_t number, const struct stored_event *stored)
{
    struct history_replay_task *replay = context;
    if (number >= replay->end_number)
        return false;
    if (stored->event.callback_url.size > 0)
        return true;
    chunk_add_event(&replay->events, &stored->event, nullptr, 0);
    if (replay->state != DELIVERY_STATE_COUNT)
        *fifo_push(&replay->outcomes) = event_outcome_create(number, stored, false);
    return !chunk_is_full(&replay->events);
}

static void clear_outcomes(struct history_replay_task *replay)
{
    for (struct event_outcome **outcome; (outcome = fifo_at(&replay->outcomes, 0)); fifo_pop(&replay->outcomes))
        event_outcome_destroy(*outcome);
}

static bool read_events(void *context, struct history_db *db, int64_t deadline_ms)
{
    struct history_replay_task *replay = context;
    replay->end_number = replay->end_number ? replay->end_number : history_db_get_end(db, SERIES_EVENTS);
    replay->events.bytes.size = replay->events.count = 0;
    clear_outcomes(replay);
    replay->is_at_end =
        history_search_run(&replay->search, db, deadline_ms) || replay->search.position >= replay->end_number;
    if (replay->outcomes.count > 0)
        event_trace_join_records(db, &replay->outcomes);
    return true;
}

static enum delivery_state get_latest_state(const struct event_outcome *outcome, struct span route)
{
    enum delivery_state state = DELIVERY_STATE_UNMATCHED;
    const struct delivery_outcome *delivery;
    for (size_t i = 0; (delivery = fifo_at(&outcome->deliveries, i)); i++)
        if (span_equals(delivery->route, route))
            state = delivery->state;
    return state;
}

static bool is_selected(const struct history_replay_task *replay, const struct route_match *match)
{
    return !match->failure && match->destination && strcmp(match->destination->name, replay->destination) == 0 &&
           (!replay->route || span_equals(match->route, span_of(replay->route)));
}

/* A replay reports how many events it sends, so it cannot defer an expensive filter to the worker. */
static bool passes_deferred_filters(const struct history_replay_task *replay, const struct route_match *match,
                                    const struct event *event)
{
    AUTO_BUFFER explanation = {};
    return !match->deferred_filters ||
           router_explain(operations_get_router(replay->ops), match->subscription, event, &explanation);
}

static void count_request(struct task *task, const struct route_match *match)
{
    const struct destination *group = match->subscription->group;
    bool has_script = match->subscription->script != nullptr;
    for (size_t i = 0; group && i < group->member_count; i++)
        has_script |= group->members[i]->script != nullptr;
    task->counters[REPLAY_COUNTER_REQUESTS]++;
    task->counters[REPLAY_COUNTER_MAY_DROP] += has_script;
    task->counters[REPLAY_COUNTER_BATCHED] += match->subscription->batch_max_events > 1;
}

/* `outcome` is NULL if the replay does not filter by state. */
static void match_event(struct history_replay_task *replay, const struct event *event,
                        const struct event_outcome *outcome)
{
    const struct route_match *matches;
    size_t count = router_match(operations_get_router(replay->ops), event, &matches);
    bool is_sent = false, is_duplicate = false;
    for (const struct route_match *match = matches; count > 0; match++, count--) {
        if (!is_selected(replay, match) || (outcome && get_latest_state(outcome, match->route) != replay->state) ||
            !passes_deferred_filters(replay, match, event))
            continue;
        if (!duplicate_detector_add(&replay->duplicates, event, match->route)) {
            is_duplicate = true;
            continue;
        }
        struct delivery delivery = {*event, match->route, .replay_generation = replay->replay_generation};
        vector_push(&replay->deliveries, delivery);
        count_request(replay->task, match);
        is_sent = true;
    }
    replay->task->counters[REPLAY_COUNTER_EVENTS] += is_sent;
    replay->task->counters[REPLAY_COUNTER_REPEATS] += is_duplicate && !is_sent;
}

static void explain_subscription(struct history_replay_task *replay, const struct subscription *subscription,
                                 const struct event *event)
{
    struct buffer *out = &replay->mismatch;
    buffer_format(out, "; %s: ", subscription->label);
    if (!router_explain(operations_get_router(replay->ops), subscription, event, out))
        return;
    if (subscription->group && strcmp(subscription->group->name, replay->destination) != 0)
        buffer_format(out, "its jobs belong to the QUEUE group %s, so name the subscription or the group",
                      subscription->group->name);
    else
        buffer_add_text(out, subscription->kind == EVENT_SYNC ? "a SYNC event cannot be replayed"
                                                              : "its delivery is not in that state");
}

static void explain_mismatch(struct history_replay_task *replay, const struct event *event)
{
    const struct model *model = operations_get_model(replay->ops);
    for (size_t i = 0; i < model->subscription_count; i++) {
        const struct subscription *subscription = &model->subscriptions[i];
        bool is_member = subscription->group && strcmp(subscription->group->name, replay->destination) == 0;
        bool is_own = strcmp(subscription->subscriber->identity.name, replay->destination) == 0 &&
                      (!replay->route || strcmp(subscription->label, replay->route) == 0);
        if (is_member || is_own)
            explain_subscription(replay, subscription, event);
    }
}

static size_t match_events(struct history_replay_task *replay)
{
    replay->deliveries.count = 0;
    struct stored_event stored;
    size_t index = 0;
    for (struct span remaining = buffer_span(&replay->events.bytes), item; chunk_read_next_item(&remaining, &item);
         index++) {
        struct event_outcome *const *outcome = fifo_at(&replay->outcomes, index);
        chunk_read_event(item, &stored);
        match_event(replay, &stored.event, outcome ? *outcome : nullptr);
        if (replay->first_number != 0 && replay->deliveries.count == 0)
            explain_mismatch(replay, &stored.event);
    }
    return replay->deliveries.count;
}

static void on_queued(void *context)
{
    struct history_replay_task *replay = context;
    replay->task->done += replay->deliveries.count;
    task_continue(replay->task);
}

static void on_read(void *context, bool is_complete)
{
    struct history_replay_task *replay = context;
    if (!is_complete) {
        const char *failure = history_get_failure(replay->ops->history);
        if (failure) {
            task_set_error(replay->task, failure);
            task_finish(replay->task);
        }
        return;
    }
    size_t count = match_events(replay);
    replay->task->total += replay->is_sending ? 0 : count;
    if (replay->is_sending && count > 0)
        operations_queue_replay(replay->ops, replay->destination, replay->deliveries.items, count, on_queued, replay);
    else
        task_continue(replay->task);
}

static void report_empty_result(struct history_replay_task *replay)
{
    AUTO_FREE char *cause =
        replay->mismatch.size > 0
            ? memory_format("no subscription of %s matches that event%s", replay->destination,
                            buffer_text(&replay->mismatch))
            : memory_format("no event in the history meets the conditions and matches a subscription of %s",
                            replay->destination);
    task_set_error(replay->task, cause);
}

static void finish_task(struct history_replay_task *replay)
{
    struct task *task = replay->task;
    if (task->is_dry_run)
        task->done = task->total;
    else
        log_info("%s: replayed %ju deliveries from the history", replay->destination, (uintmax_t)task->done);
    task->total = task->done;
    if (task->done == 0 && (!task->is_dry_run || replay->first_number != 0))
        report_empty_result(replay);
    task_finish(task);
}

static void run_step(struct task *task)
{
    struct history_replay_task *replay = task->state;
    replay->task = task;
    if (replay->is_at_end && (replay->is_sending || task->is_dry_run || task->total == 0)) {
        finish_task(replay);
        return;
    }
    if (replay->is_at_end) {
        replay->is_sending = true;
        replay->search.position = replay->first_number;
        /* States and subscriptions may change between the passes, so what is sent is counted again. */
        memset(task->counters, 0, sizeof task->counters);
        duplicate_detector_free(&replay->duplicates);
    }
    history_run_query(replay->ops->history, &(struct history_query){read_events, on_read, replay});
}

static void free_task_state(void *state)
{
    struct history_replay_task *replay = state;
    buffer_free(&replay->events.bytes);
    vector_free(&replay->deliveries);
    buffer_free(&replay->mismatch);
    clear_outcomes(replay);
    fifo_free(&replay->outcomes);
    duplicate_detector_free(&replay->duplicates);
    filter_destroy(replay->filter);
    free(replay->destination);
    free(replay->route);
    free(replay);
}

struct task *history_replay_task_start(struct operations *ops, const struct history_replay_request *request)
{
    struct history_replay_task *replay = memory_new(sizeof *replay);
    *replay = (struct history_replay_task){
        .ops = ops,
        .destination = span_copy(request->destination),
        .route = request->route.data ? span_copy(request->route) : nullptr,
        .filter = request->filter,
        .state = request->state,
        .first_number = request->number,
        .end_number = request->number ? request->number + 1 : 0,
        .replay_generation = replay_id_create_generation(),
        .search = {.criteria = {.filter = request->filter, .times = request->times, .sequences = EXTENT_ALL},
                   .position = request->number,
                   .keeps_secrets = true,
                   .found = collect_event,
                   .context = replay}};
    return task_queue_add(ops->tasks, &(struct task){"replay", request->is_dry_run, run_step, free_task_state,
                                                     .state = replay, .counter_names = counter_names});
}
