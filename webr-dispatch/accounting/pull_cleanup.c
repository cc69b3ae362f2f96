#include "webr-dispatch/accounting/pull_cleanup.h"

#include <unistd.h>

#include "common/core/delivery/pull_queue.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "webr-dispatch/accounting/auditor.h"
#include "webr-dispatch/accounting/pull_drain.h"

enum { CHECK_INTERVAL_MS = 500, RETRY_MS = 3000, MAX_FILE_SIZE = 64 << 20 };

struct known_queue {
    char *subscriber;
    bool is_in_model, has_open_numbers;
    int64_t due_ms; /* steady time */
};

struct pull_cleanup {
    struct daemon *daemon;
    struct status_table *status_table;
    char *path;
    struct map queues; /* of struct known_queue, by name */
    bool is_modified;
    const struct model *model; /* the model that `is_in_model` refers to */
    struct timer *timer;
    struct pull_drain *drain;
    char *drained_queue;

    bool is_list_complete;
    struct map routes; /* from route to destination; during the scan, only the history's thread uses it */
    struct history_scan scan;
};

static void free_known_queue(void *value)
{
    AUTO_FREE struct known_queue *queue = value;
    free(queue->subscriber);
}

static struct known_queue *add_queue(struct pull_cleanup *cleanup, struct span name, struct span subscriber)
{
    struct known_queue *queue = map_get(&cleanup->queues, name);
    if (!queue) {
        map_put(&cleanup->queues, name, queue = memory_new(sizeof *queue));
        queue->subscriber = span_copy(subscriber);
        cleanup->is_modified = true;
    }
    return queue;
}

static bool load_queues(struct pull_cleanup *cleanup)
{
    AUTO_BUFFER bytes = {};
    struct error error;
    bool is_read = file_read(cleanup->path, MAX_FILE_SIZE, &bytes, &error);
    if (!is_read && error.code == ERROR_NOT_FOUND)
        return false;
    struct wire_reader reader = {buffer_span(&bytes), false};
    while (is_read && reader.rest.size > 0) {
        struct span name = wire_read_bytes(&reader), subscriber = wire_read_bytes(&reader);
        if (!reader.has_failed && span_starts_with(name, SPAN(PULL_QUEUE_PREFIX)))
            add_queue(cleanup, name, subscriber);
        else
            is_read = error_set(&error, "%s is damaged", cleanup->path);
    }
    if (!is_read)
        log_warning("%s; pull queues are looked up in the history", error.text);
    return is_read;
}

static void save_queues(struct pull_cleanup *cleanup)
{
    AUTO_BUFFER bytes = {};
    MAP_FOREACH (const struct known_queue, queue, &cleanup->queues) {
        wire_add_bytes(&bytes, MAP_KEY_OF(queue));
        wire_add_bytes(&bytes, span_of(queue->subscriber));
    }
    struct error error;
    if (!file_replace(cleanup->path, buffer_span(&bytes), &error))
        log_warning("%s; the list of pull queues is saved at its next change", error.text);
    cleanup->is_modified = false;
}

/* An earlier release recorded a move to a pull queue as a delivery with no number and no HTTP status. */
static bool collect_route(void *context, int64_t, struct span item)
{
    struct pull_cleanup *cleanup = context;
    struct record record;
    if (record_decode(item, &record) && record.kind == RECORD_DELIVERED && record.number.epoch == 0 &&
        record.status == 0 && record.route.size > record.destination.size + 1 &&
        !map_get(&cleanup->routes, record.route))
        map_put(&cleanup->routes, record.route, span_copy(record.destination));
    return true;
}

static bool scan_routes(void *context, struct history_db *db, int64_t deadline_ms)
{
    struct pull_cleanup *cleanup = context;
    cleanup->scan.deadline_ms = deadline_ms;
    return history_db_scan(db, &cleanup->scan);
}

static void on_routes_scanned(void *context, bool is_complete)
{
    struct pull_cleanup *cleanup = context;
    MAP_FOREACH (const char, subscriber, &cleanup->routes) {
        size_t offset = strlen(subscriber) + 1;
        AUTO_FREE char *name =
            memory_format(PULL_QUEUE_PREFIX "%s.%.*s", subscriber, (int)(MAP_KEY_OF(subscriber).size - offset),
                          MAP_KEY_OF(subscriber).data + offset);
        add_queue(cleanup, span_of(name), span_of(subscriber));
    }
    map_free(&cleanup->routes, free);
    cleanup->is_list_complete = cleanup->is_modified = is_complete;
}

static void add_model_queues(struct pull_cleanup *cleanup)
{
    const struct model *model = live_config_get_model(cleanup->daemon->live_config);
    if (model == cleanup->model)
        return;
    model_release(cleanup->model);
    cleanup->model = model_retain(model);
    MAP_FOREACH (struct known_queue, queue, &cleanup->queues)
        queue->is_in_model = false;
    for (size_t i = 0; i < model->subscription_count; i++) {
        const struct subscription *subscription = &model->subscriptions[i];
        if (subscription->target == TARGET_PULL)
            add_queue(cleanup, span_of(subscription->queue), span_of(subscription->subscriber->identity.name))
                ->is_in_model = true;
    }
}

static void add_account_queues(struct pull_cleanup *cleanup)
{
    struct map_cursor cursor = {}, statuses = {};
    for (struct known_queue *queue; (queue = map_next(&cleanup->queues, &cursor));)
        queue->has_open_numbers = false;
    for (const struct destination_status *status;
         (status = map_next(&cleanup->status_table->destinations, &statuses));) {
        struct map_cursor accounts = {};
        for (const struct epoch_account *account;
             status->pull_backlog > 0 && (account = map_next(&status->accounts, &accounts));)
            if (account_is_pulled(account) && auditor_is_responsible(account, clock_get_steady_ms()))
                add_queue(cleanup, span_of(account->side_queue), statuses.key)->has_open_numbers = true;
    }
}

static void on_drained(void *context, bool is_empty)
{
    struct pull_cleanup *cleanup = context;
    struct known_queue *queue = map_get(&cleanup->queues, span_of(cleanup->drained_queue));
    queue->due_ms = clock_get_steady_ms() + RETRY_MS;
    if (is_empty && !queue->is_in_model && !queue->has_open_numbers) {
        free_known_queue(map_remove(&cleanup->queues, span_of(cleanup->drained_queue)));
        cleanup->is_modified = true;
    }
    free(cleanup->drained_queue);
    cleanup->drained_queue = nullptr;
    cleanup->drain = nullptr;
}

static void start_next_drain(struct pull_cleanup *cleanup)
{
    const struct known_queue *earliest = nullptr;
    struct span name = SPAN_ABSENT;
    MAP_FOREACH (const struct known_queue, queue, &cleanup->queues) {
        if (!queue->is_in_model && queue->due_ms < (earliest ? earliest->due_ms : clock_get_steady_ms())) {
            earliest = queue;
            name = MAP_KEY_OF(queue);
        }
    }
    if (!earliest)
        return;
    cleanup->drained_queue = span_copy(name);
    cleanup->drain = pull_drain_start(cleanup->daemon, name, earliest->subscriber, on_drained, cleanup);
}

static void check_queues(void *context)
{
    struct pull_cleanup *cleanup = context;
    add_model_queues(cleanup);
    add_account_queues(cleanup);
    if (cleanup->is_modified && cleanup->is_list_complete)
        save_queues(cleanup);
    if (!cleanup->drain && broker_connection_is_alive(cleanup->daemon->reader))
        start_next_drain(cleanup);
    timer_start(cleanup->timer, CHECK_INTERVAL_MS);
}

struct pull_cleanup *pull_cleanup_create(struct daemon *daemon, struct status_table *status_table,
                                         struct history *history)
{
    struct pull_cleanup *cleanup = memory_new(sizeof *cleanup);
    *cleanup = (struct pull_cleanup){
        daemon, status_table, memory_format("%s/pull-queues", daemon->directory),
        .timer = timer_new(daemon->loop, check_queues, cleanup),
        .scan = {SERIES_RECORDS, .times = EXTENT_ALL, .visit = collect_route, .context = cleanup}};
    cleanup->is_list_complete = load_queues(cleanup) || history_get_disabled_reason(history);
    if (!cleanup->is_list_complete)
        history_run_query(history, &(struct history_query){scan_routes, on_routes_scanned, cleanup});
    add_model_queues(cleanup);
    timer_start(cleanup->timer, CHECK_INTERVAL_MS);
    return cleanup;
}

void pull_cleanup_destroy(struct pull_cleanup *cleanup)
{
    pull_drain_cancel(cleanup->drain);
    timer_free(cleanup->timer);
    model_release(cleanup->model);
    map_free(&cleanup->queues, free_known_queue);
    free(cleanup->drained_queue);
    free(cleanup->path);
    free(cleanup);
}
