#include "webr-dispatch/api/backup_api.h"

#include "common/core/broker/connect.h"
#include "common/core/broker/topology.h"
#include "common/core/daemon/snapshot_directory.h"
#include "common/core/registry/registry_copy.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/loop/work_thread.h"
#include "webr-dispatch/api/operations_api.h"
#include "webr-dispatch/backup/backup_snapshot.h"
#include "webr-dispatch/backup/pull_check.h"
#include "webr-dispatch/routing/dispatch_consumer.h"

enum { POLL_MS = 50, PHASE_TIMEOUT_MS = 15000 };

enum backup_phase {
    PHASE_ROUTING,
    PHASE_REGISTRY,
    PHASE_DEAD_INDEX,
    PHASE_COMMITTING,
    PHASE_COPYING,
    PHASE_PULL_QUEUES
};

static const char *const timeout_messages[] = {
    [PHASE_ROUTING] = "this dispatcher has not routed the queued events: it is a standby, or routing is behind",
    [PHASE_REGISTRY] = "the registry copy is not up to date; see the dispatcher's log",
    [PHASE_DEAD_INDEX] = "the dead letters are still being read from the broker",
    [PHASE_COMMITTING] = "the history has not been committed; see the dispatcher's log",
    [PHASE_PULL_QUEUES] = "the broker has not counted the queues of the pull:// subscriptions",
};

struct barrier_publisher {
    struct broker_connection *connection; /* NULL for the first broker */
    struct confirmed_publisher *publisher;
};

struct dispatcher_backup {
    struct operations *ops;
    struct admin_call *call;
    enum backup_phase phase;
    int64_t deadline_ms;
    struct timer *timer;
    FIFO(struct barrier_publisher) publishers;
    uint64_t barrier_id, registry_version, commit_number;
    struct work_thread *thread;
    struct backup_snapshot snapshot;
    char *output_directory;
    bool is_copied, has_failed; /* `has_failed` and `error` belong to the thread until `is_copied` */
    struct error error;
    struct pull_check *pull_check;
};

static void destroy_backup(struct dispatcher_backup *backup)
{
    backup->ops->backup = nullptr;
    backup->snapshot.is_cancelled = true;
    work_thread_destroy(backup->thread);
    for (struct barrier_publisher *barrier; (barrier = fifo_at(&backup->publishers, 0));
         fifo_pop(&backup->publishers)) {
        confirmed_publisher_destroy(barrier->publisher);
        broker_connection_destroy(barrier->connection);
    }
    fifo_free(&backup->publishers);
    pull_check_destroy(backup->pull_check);
    status_table_free(&backup->snapshot.expected);
    timer_free(backup->timer);
    free(backup->output_directory);
    free(backup);
}

static void finish_backup(struct dispatcher_backup *backup)
{
    struct buffer out = {};
    json_write_raw(&out, nullptr, "{");
    json_write_number(&out, "undelivered", (int64_t)backup->snapshot.delivery_count);
    json_write_number(&out, "dead_letters", (int64_t)backup->snapshot.dead_letter_count);
    json_write_number(&out, "history_events", (int64_t)backup->snapshot.event_count);
    json_write_close(&out, "}");
    log_info("%s has taken a snapshot for a backup", backup->call->user);
    operations_reply(backup->call, &out);
    destroy_backup(backup);
}

static void fail_backup(struct dispatcher_backup *backup, int status, const char *cause)
{
    if (backup->is_copied)
        (void)directory_remove_tree(backup->output_directory, nullptr);
    admin_call_fail(backup->call, status, "a backup would be incomplete: %s", cause);
    destroy_backup(backup);
}

static void on_barrier_sent(void *, bool)
{
    /* Success is detected when the barrier reaches the dispatcher. */
}

static void send_barriers(struct dispatcher_backup *backup)
{
    struct daemon *daemon = backup->ops->daemon;
    const struct model *model = operations_get_model(backup->ops);
    AUTO_BUFFER pack = {};
    pack_start_numbered(&pack, 0, (struct delivery_number){DISPATCH_CONSUMER_BARRIER_EPOCH, backup->barrier_id});
    for (size_t i = 0; i < model->broker_count; i++) {
        if (!topology_is_ingress(model, &model->brokers[i]))
            continue;
        struct barrier_publisher *barrier = fifo_push(&backup->publishers);
        barrier->connection = i > 0 ? connect_to_broker(daemon->loop, &model->brokers[i], "backup") : nullptr;
        barrier->publisher =
            confirmed_publisher_create(daemon->loop, i > 0 ? barrier->connection : daemon->writer, &topology_dispatch);
        confirmed_publisher_send(barrier->publisher,
                                 &(struct message){.content_type = SPAN(PACK_CONTENT_TYPE), .body = buffer_span(&pack)},
                                 on_barrier_sent, backup);
    }
}

static bool is_registry_saved(const struct dispatcher_backup *backup)
{
    struct registry_copy copy = registry_copy_load(backup->ops->daemon->directory, &(struct error){});
    bool is_saved =
        copy.status == REGISTRY_COPY_VALID && registry_get_version(copy.registry) >= backup->registry_version;
    registry_destroy(copy.registry);
    return is_saved;
}

static bool accept_dead_letter(void *, const struct listed_dead_letter *)
{
    return true;
}

static void request_commit(struct dispatcher_backup *backup)
{
    struct operations *ops = backup->ops;
    /* Reading each dead letter verifies its checksum. */
    backup->has_failed = !dead_index_visit(ops->dead_index, &(struct dead_letter_selection){}, accept_dead_letter,
                                           nullptr, &backup->error);
    backup->commit_number = history_request_commit(ops->history, true);
    if (backup->commit_number == 0)
        backup->has_failed =
            !error_set(&backup->error, "there is no history: %s", history_get_disabled_reason(ops->history));
    recorder_copy_status_table(ops->recorder, &backup->snapshot.expected);
}

static void create_snapshot(void *context)
{
    struct dispatcher_backup *backup = context;
    backup->has_failed = !backup_snapshot_create(&backup->snapshot, &backup->error);
}

static void on_snapshot_created(void *context)
{
    ((struct dispatcher_backup *)context)->is_copied = true;
}

/* If the phase is complete, starts the work of the next one and returns true. */
static bool advance_phase(struct dispatcher_backup *backup)
{
    struct operations *ops = backup->ops;
    switch (backup->phase) {
    case PHASE_ROUTING:
        backup->registry_version = operations_get_model(ops)->registry_version;
        return dispatcher_has_passed_barrier(ops->dispatcher, backup->barrier_id);
    case PHASE_REGISTRY:
        if (!is_registry_saved(backup))
            return false;
        recorder_refresh(ops->recorder, REFRESH_DEAD_LETTERS);
        return true;
    case PHASE_DEAD_INDEX:
        if (recorder_is_refreshing(ops->recorder, REFRESH_DEAD_LETTERS) ||
            !dead_index_check_complete(ops->dead_index, &backup->error))
            return false;
        request_commit(backup);
        return true;
    case PHASE_COMMITTING:
        /* Commits do not overlap, so the requested commit has ended once the next has started. */
        if (history_request_commit(ops->history, false) <= backup->commit_number + 1)
            return false;
        work_thread_submit(backup->thread, create_snapshot, on_snapshot_created, backup);
        return true;
    case PHASE_COPYING:
        /* Counted last, so that a delivery that left the backlog before the copy has reached its pull queue. */
        if (backup->is_copied)
            backup->pull_check = pull_check_start(ops->daemon->reader, operations_get_model(ops), ops->status_table);
        return backup->is_copied;
    case PHASE_PULL_QUEUES:
        break;
    }
    return false;
}

static void poll_backup(void *context)
{
    struct dispatcher_backup *backup = context;
    if (advance_phase(backup)) {
        backup->phase++;
        backup->deadline_ms = clock_get_steady_ms() + PHASE_TIMEOUT_MS;
    }
    bool is_copying = backup->phase == PHASE_COPYING;
    if (backup->ops->is_draining)
        fail_backup(backup, 503, "webr-dispatch is stopping");
    else if (!is_copying && backup->has_failed)
        fail_backup(backup, 409, backup->error.text);
    else if (backup->pull_check && pull_check_is_finished(backup->pull_check))
        pull_check_get_result(backup->pull_check, &backup->error) ? finish_backup(backup)
                                                                  : fail_backup(backup, 409, backup->error.text);
    else if (!is_copying && clock_get_steady_ms() > backup->deadline_ms)
        fail_backup(backup, 503, timeout_messages[backup->phase]);
    else
        timer_start(backup->timer, POLL_MS);
}

static void start_backup(struct admin_call *call)
{
    struct operations *ops = call->context;
    if (ops->backup) {
        admin_call_fail(call, 409, "another backup is in progress");
        return;
    }
    if (!operations_require_broker(call))
        return;
    struct dispatcher_backup *backup = ops->backup = memory_new(sizeof *backup);
    char *output_directory = memory_format("%s/" SNAPSHOT_DIRECTORY, ops->daemon->directory);
    *backup = (struct dispatcher_backup){
        ops,
        call,
        .deadline_ms = clock_get_steady_ms() + PHASE_TIMEOUT_MS,
        .timer = timer_new(ops->daemon->loop, poll_backup, backup),
        .barrier_id = crypto_get_random_number() / 2 + 1,
        .thread = work_thread_create(ops->daemon->loop),
        .snapshot = {ops->daemon->directory, output_directory, .read_status_table = recorder_read_status_table},
        .output_directory = output_directory};
    send_barriers(backup);
    timer_start(backup->timer, POLL_MS);
}

const struct api_route backup_api_routes[] = {
    {"POST", "/api/v1/snapshot", ACCESS_ADMIN, DIALECT_NATIVE, start_backup,
     .summary = "Write a verified copy of the history and the dead letters to state_dir, for `webrctl backup`"},
    {},
};

void backup_api_cancel(struct operations *ops)
{
    if (ops->backup)
        destroy_backup(ops->backup);
}
