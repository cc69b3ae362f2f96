#include "webr-dispatch/recorder/recorder.h"

#include "common/core/broker/topology.h"
#include "common/lib/amqp/stream.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/dead/dead_letters.h"
#include "webr-dispatch/recorder/deduplicator.h"
#include "webr-dispatch/recorder/eraser.h"
#include "webr-dispatch/recorder/key_migration.h"
#include "webr-dispatch/status/queue_poller.h"

/* A bookmark of format version 1 has no magic string and no version number. */
#define BOOKMARK_MAGIC "WEBRMARK"
enum { BOOKMARK_VERSION = 2 };

struct recorder {
    struct daemon *daemon;
    struct recorder_handlers handlers;
    struct history *history;
    struct dead_letters *dead_letters;
    struct queue_poller *queue_poller;
    struct stream *stream;
    struct stream_position position;
    struct accounting *accounting;
    struct worker_requests *worker_requests;
    struct deduplicator deduplicator;
    struct key_migration key_migration;
    struct status_table status_table;
    struct key_usage key_usage;
};

static const struct model *get_model(const struct recorder *recorder)
{
    return live_config_get_model(recorder->daemon->live_config);
}

static void save_bookmark(void *context, struct buffer *out)
{
    struct recorder *recorder = context;
    buffer_add(out, SPAN(BOOKMARK_MAGIC));
    wire_add_number(out, BOOKMARK_VERSION);
    wire_add_number(out, recorder->position.next_offset);
    wire_add_number(out, recorder->position.checksum);
    wire_add_number(out, (uint64_t)recorder->key_migration.last_ms);
    deduplicator_save(out, &recorder->deduplicator);
    status_table_save(out, &recorder->status_table, get_model(recorder));
    accounting_save(out, recorder->accounting);
    key_usage_save(out, &recorder->key_usage);
}

/* Returns a reader positioned after the status table. */
static struct wire_reader read_bookmark(struct span bytes, struct stream_position *position,
                                        struct deduplicator *deduplicator, struct key_migration *key_migration,
                                        struct status_table *status_table)
{
    bool has_version = span_starts_with(bytes, SPAN(BOOKMARK_MAGIC));
    struct wire_reader reader = {span_after(bytes, has_version ? SPAN(BOOKMARK_MAGIC).size : 0), false};
    uint64_t version = has_version ? wire_read_number(&reader) : 1;
    position->next_offset = wire_read_number(&reader);
    position->checksum = has_version ? wire_read_number(&reader) : 0;
    if (bytes.size > 0)
        key_migration->last_ms = has_version ? wire_read_time(&reader) : clock_get_wall_ms();
    deduplicator_restore(&reader, deduplicator, version);
    status_table_restore(&reader, status_table, version);
    return reader;
}

void recorder_read_status_table(struct span bookmark, struct status_table *status_table)
{
    struct deduplicator deduplicator = {};
    struct key_migration key_migration = {};
    read_bookmark(bookmark, &(struct stream_position){}, &deduplicator, &key_migration, status_table);
    key_migration_free(&key_migration);
    deduplicator_free(&deduplicator);
}

void recorder_copy_status_table(struct recorder *recorder, struct status_table *status_table)
{
    AUTO_BUFFER bookmark = {};
    save_bookmark(recorder, &bookmark);
    recorder_read_status_table(buffer_span(&bookmark), status_table);
}

static void restore_bookmark(void *context, struct span bytes)
{
    struct recorder *recorder = context;
    struct wire_reader reader = read_bookmark(bytes, &recorder->position, &recorder->deduplicator,
                                              &recorder->key_migration, &recorder->status_table);
    if (span_starts_with(bytes, SPAN(BOOKMARK_MAGIC)))
        accounting_restore(&reader, recorder->accounting);
    key_usage_restore(&reader, &recorder->key_usage);
}

static void save_for_commit(void *context, struct buffer *out)
{
    struct recorder *recorder = context;
    save_bookmark(recorder, out);
    accounting_record_commit_start(recorder->accounting);
}

static void on_committed(void *context, uint64_t commit_number)
{
    accounting_handle_commit(((struct recorder *)context)->accounting, commit_number);
}

static void on_journal_break(void *context, enum stream_break cause)
{
    accounting_handle_journal_break(((struct recorder *)context)->accounting, cause);
}

static void on_batch(void *context, const struct message *message, struct stream_position next)
{
    struct recorder *recorder = context;
    struct record_reader batch;
    recorder->position = next;
    if (!record_open_batch(&batch, message->body) ||
        !deduplicator_add_batch(&recorder->deduplicator, batch.writer, journal_get_message_number(message)))
        return;
    int64_t now_ms = clock_get_wall_ms(), steady_ms = clock_get_steady_ms();
    bool is_own = batch.writer == journal_get_writer_id(recorder->daemon->journal);
    bool is_heartbeat = record_batch_is_heartbeat(batch);
    for (struct record record; record_next(&batch, &record);) {
        if (record.kind == RECORD_HEARTBEAT) {
            daemon_table_add_heartbeat(&recorder->status_table.daemons, record.detail, is_own, steady_ms);
            continue;
        }
        history_add_record(recorder->history, &record);
        if (!is_own || record.kind != RECORD_ACKNOWLEDGED) /* an own acknowledgement took effect when it was written */
            status_table_apply_record(&recorder->status_table, &record, now_ms, steady_ms);
        if (record.kind == RECORD_ERASED && !is_own)
            eraser_start(&(struct erase_request){recorder->history, dead_letters_get_index(recorder->dead_letters),
                                                 recorder->daemon->directory, record.occurrence_id,
                                                 .accepted_ms = record.accepted_ms});
        key_usage_apply_record(&recorder->key_usage, &record);
        dead_letters_apply_record(recorder->dead_letters, &record, is_own, steady_ms);
        accounting_apply_record(recorder->accounting, &record, is_own, steady_ms);
        worker_requests_handle_record(recorder->worker_requests, &record);
    }
    if (is_heartbeat)
        return;
    dead_letters_commit(recorder->dead_letters);
    recorder->handlers.outcomes_recorded(recorder->handlers.context);
}

struct recorder *recorder_create(struct daemon *daemon, const struct recorder_handlers *handlers, struct error *error)
{
    struct dead_letters *dead_letters = dead_letters_create(daemon, error);
    if (!dead_letters)
        return nullptr;
    struct recorder *recorder = memory_new(sizeof *recorder);
    recorder->daemon = daemon;
    recorder->handlers = *handlers;
    recorder->dead_letters = dead_letters;
    recorder->worker_requests = worker_requests_create(daemon->loop, daemon->journal);
    recorder->accounting = accounting_create(daemon, &recorder->status_table);
    recorder->history =
        history_create(daemon, &get_model(recorder)->settings.history,
                       &(struct history_bookmark){restore_bookmark, save_for_commit, on_committed, recorder});
    dead_letters_start(dead_letters, recorder->history, &recorder->status_table, handlers->refreshed,
                       handlers->context);
    recorder->queue_poller =
        queue_poller_create(daemon, &recorder->status_table, handlers->refreshed, handlers->context);
    recorder->stream = stream_follow(daemon->reader, &(struct stream_options){&topology_journal, recorder->position,
                                                                              on_batch, on_journal_break, recorder});
    return recorder;
}

void recorder_destroy(struct recorder *recorder)
{
    worker_requests_destroy(recorder->worker_requests);
    history_destroy(recorder->history);
    stream_destroy(recorder->stream);
    accounting_destroy(recorder->accounting);
    queue_poller_destroy(recorder->queue_poller);
    dead_letters_destroy(recorder->dead_letters);
    key_migration_free(&recorder->key_migration);
    deduplicator_free(&recorder->deduplicator);
    key_usage_free(&recorder->key_usage);
    status_table_free(&recorder->status_table);
    free(recorder);
}

static bool prepare_pack(void *context, struct inbound_pack *inbound_pack)
{
    struct recorder *recorder = context;
    if (!recorder->key_migration.is_loading)
        key_migration_apply(&recorder->key_migration, inbound_pack);
    return !recorder->key_migration.is_loading;
}

void recorder_attach(struct recorder *recorder, struct dispatcher *dispatcher)
{
    accounting_start(recorder->accounting, recorder->history, dead_letters_get_index(recorder->dead_letters),
                     dispatcher);
    key_migration_load(&recorder->key_migration, recorder->history, dispatcher);
}

struct recorder_parts recorder_get_parts(struct recorder *recorder)
{
    return (struct recorder_parts){recorder->history,         recorder->accounting,
                                   &recorder->status_table,   dead_letters_get_index(recorder->dead_letters),
                                   recorder->worker_requests, &recorder->key_usage};
}

static void store_event(struct recorder *recorder, const struct event *event, const struct route_match *matches,
                        size_t count)
{
    status_table_count_event(&recorder->status_table, get_model(recorder), event, clock_get_wall_ms());
    history_add_event(recorder->history, event, matches, count);
}

/* An event that is redelivered after a restart is recorded only once. */
static void on_routed(void *context, const struct event *event, const struct route_match *matches, size_t count)
{
    struct recorder *recorder = context;
    if (!deduplicator_add_event(&recorder->deduplicator, event->position)) {
        accounting_record_rerouted_event(recorder->accounting, event->id);
        return;
    }
    if (event->callback_url.size == 0) {
        store_event(recorder, event, matches, count);
        return;
    }
    AUTO_FREE char *name = memory_format(CALLBACKS_PREFIX "%.*s", SPAN_PRINT(event->publisher));
    store_event(recorder, event,
                &(struct route_match){.destination = &(struct destination){.name = name}, .route = span_of(name)}, 1);
}

static void on_queued(void *context, struct span destination, const struct delivery *deliveries, size_t count)
{
    accounting_open_numbers(((struct recorder *)context)->accounting, destination, deliveries, count);
}

static void on_received(void *context, const struct inbound_pack *inbound_pack)
{
    accounting_receive_input(((struct recorder *)context)->accounting, inbound_pack);
}

static uint64_t on_released(void *context, const struct inbound_pack *inbound_pack)
{
    return accounting_release_input(((struct recorder *)context)->accounting, inbound_pack);
}

struct dispatcher_observer recorder_create_observer(struct recorder *recorder)
{
    return (struct dispatcher_observer){prepare_pack, on_routed, on_queued, on_received, on_released, recorder};
}

void recorder_announce_dead_letter(struct recorder *recorder, enum record_kind kind, const struct record *dead_letter)
{
    dead_letters_announce(recorder->dead_letters, kind, dead_letter);
}

void recorder_refresh(struct recorder *recorder, enum refresh_scope scope)
{
    if (scope == REFRESH_STATUS)
        queue_poller_start_poll(recorder->queue_poller);
    dead_letters_refresh(recorder->dead_letters);
}

bool recorder_is_refreshing(const struct recorder *recorder, enum refresh_scope scope)
{
    return broker_connection_is_alive(recorder->daemon->reader) &&
           ((scope == REFRESH_STATUS && queue_poller_is_running(recorder->queue_poller)) ||
            dead_letters_is_refreshing(recorder->dead_letters));
}
