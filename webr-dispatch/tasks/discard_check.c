#include "webr-dispatch/tasks/discard_check.h"

#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "webr-dispatch/dead/replay_id.h"

/* A worker reads the journal in order, so its reply to a query follows all of its RECORD_DISCARD_TOO_LATE records. */
struct destination_query {
    struct discard_check *check;
    char *name;
    struct worker_request *request;
};

struct discard_check {
    struct operations *ops;
    void (*done)(void *context, const struct discard_result *result);
    void *context;
    struct map queries;    /* by destination */
    struct map replay_ids; /* a set */
    size_t unanswered_count;
    struct discard_result result;
    struct timer *done_timer;
};

static void report_result(void *context)
{
    struct discard_check *check = context;
    check->done(check->context, &check->result);
}

struct discard_check *discard_check_create(struct operations *ops,
                                           void (*done)(void *context, const struct discard_result *result),
                                           void *context)
{
    struct discard_check *check = memory_new(sizeof *check);
    *check =
        (struct discard_check){ops, done, context, .done_timer = timer_new(ops->daemon->loop, report_result, check)};
    return check;
}

static void destroy_query(void *value)
{
    AUTO_FREE struct destination_query *query = value;
    worker_request_destroy(query->request);
    free(query->name);
}

void discard_check_destroy(struct discard_check *check)
{
    if (!check)
        return;
    map_free(&check->queries, destroy_query);
    map_free(&check->replay_ids, nullptr);
    timer_free(check->done_timer);
    free(check);
}

void discard_check_add(struct discard_check *check, const struct record *dead_letter)
{
    struct occurrence_id id = replay_id_compute(dead_letter);
    map_put(&check->replay_ids, occurrence_id_span(&id), check);
    if (map_get(&check->queries, dead_letter->destination))
        return;
    struct destination_query *query = memory_new(sizeof *query);
    *query = (struct destination_query){check, .name = span_copy(dead_letter->destination)};
    map_put(&check->queries, dead_letter->destination, query);
}

static void end_query(struct destination_query *query)
{
    worker_request_destroy(query->request);
    query->request = nullptr;
    if (--query->check->unanswered_count == 0)
        timer_start(query->check->done_timer, 0);
}

static void on_record(void *context, const struct record *record)
{
    struct destination_query *query = context;
    if (record->kind == RECORD_STUCK_REPLY) {
        end_query(query);
    } else if (record->kind == RECORD_DISCARD_TOO_LATE) {
        struct occurrence_id id = delivery_get_webhook_id(record->occurrence_id, record->route, record->generation);
        query->check->result.too_late_count +=
            map_remove(&query->check->replay_ids, occurrence_id_span(&id)) != nullptr;
    }
}

static void on_timed_out(void *context)
{
    struct destination_query *query = context;
    query->check->result.timed_out_destination = query->name;
    end_query(query);
}

void discard_check_start(struct discard_check *check)
{
    static const struct worker_request_handlers handlers = {on_record, on_timed_out};
    MAP_FOREACH (struct destination_query, query, &check->queries) {
        /* A worker that starts later reads the journal before it delivers. */
        const struct destination_status *status =
            status_table_get_destination(check->ops->status_table, MAP_KEY_OF(query));
        if (status->is_counted && status->consumers == 0)
            continue;
        query->request = worker_request_create(recorder_get_parts(check->ops->recorder).worker_requests,
                                               MAP_KEY_OF(query), &handlers, query);
        check->unanswered_count++;
    }
    if (check->unanswered_count == 0)
        timer_start(check->done_timer, 0);
}
