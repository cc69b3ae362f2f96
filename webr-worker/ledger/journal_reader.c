#include "webr-worker/ledger/journal_reader.h"

#include "common/core/broker/topology.h"
#include "common/core/journal/journal_barrier.h"
#include "common/lib/amqp/stream.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

enum { STALL_TIMEOUT_MS = 5000, SAVE_INTERVAL_MS = 2000, DISK_CHECK_MS = 1000, SAVE_EVERY_HEARTBEATS = 100 };

struct catch_up_waiter {
    uint64_t marker;
    void (*done)(void *context); /* NULL once cancelled */
    void *context;
};

struct journal_reader {
    struct broker_connection *connection;
    struct journal *journal;
    struct ledger *ledger;
    struct worker_state_db *state_db;
    void (*command)(void *context, const struct record *record);
    void *context;
    struct stream *stream; /* NULL while the ledger is full */
    struct stream_position position;
    FIFO(struct catch_up_waiter) waiters;
    struct journal_barrier barrier;
    int64_t marker_written_ms; /* steady time */
    struct timer *marker_timer, *stall_timer, *save_timer, *disk_timer;
};

static void release_waiters(struct journal_reader *reader, uint64_t marker)
{
    for (const struct catch_up_waiter *first; (first = fifo_at(&reader->waiters, 0)) && first->marker <= marker;) {
        struct catch_up_waiter waiter = *first;
        fifo_pop(&reader->waiters);
        if (waiter.done)
            waiter.done(waiter.context);
    }
    if (reader->waiters.count == 0)
        timer_stop(reader->stall_timer);
}

static void write_marker(void *context)
{
    struct journal_reader *reader = context;
    reader->marker_written_ms = clock_get_steady_ms();
    journal_barrier_write_marker(&reader->barrier);
    journal_flush(reader->journal);
    stream_expect_message(reader->stream);
    timer_ensure_started(reader->stall_timer, STALL_TIMEOUT_MS);
}

static void on_stall_timeout(void *context)
{
    struct journal_reader *reader = context;
    log_warning("timed out reading the journal; continuing, so another worker's last deliveries may repeat");
    release_waiters(reader, reader->barrier.written_number);
}

static void save_offset(void *context)
{
    struct journal_reader *reader = context;
    AUTO_BUFFER value = {};
    wire_add_number(&value, reader->position.next_offset);
    wire_add_number(&value, reader->position.checksum);
    worker_state_set(reader->state_db, STATE_JOURNAL_OFFSET, SPAN(""), buffer_span(&value));
}

static struct stream_position load_position(const struct worker_state_db *state_db)
{
    struct wire_reader value = {worker_state_get(state_db, STATE_JOURNAL_OFFSET, SPAN("")), false};
    uint64_t next_offset = wire_read_number(&value);
    return (struct stream_position){next_offset, wire_read_number(&value)};
}

static bool is_command(const struct record *record)
{
    enum record_kind kind = record->kind;
    return kind == RECORD_RETRY_NOW || kind == RECORD_SKIP || kind == RECORD_VALIDATED || kind == RECORD_QUEUED ||
           kind == RECORD_SIDE_QUEUE || kind == RECORD_REPLAYING || kind == RECORD_STATE || kind == RECORD_AUDIT ||
           kind == RECORD_MISSING || kind == RECORD_STUCK_QUERY || kind == RECORD_DISCARDED || kind == RECORD_STREAK;
}

/* A moved delivery's pack may come again, to this worker or after a takeover, and must not be moved again. */
static void store_moved_number(struct journal_reader *reader, const struct record *record)
{
    struct delivery_number number = record->number;
    if (record->kind == RECORD_MOVED && !record_settles_for_worker(record) && number.epoch != 0 &&
        !ranges_contain(ledger_get_numbers(reader->ledger, record->destination, number.epoch), number.value))
        ledger_add_numbers(reader->ledger, record->destination, number.epoch, range_of_number(number.value));
}

static void apply_record(struct journal_reader *reader, const struct record *record, int64_t now_ms)
{
    bool settles = record_settles_for_worker(record);
    if (settles && !ledger_contains(reader->ledger, record))
        ledger_add(reader->ledger, record, now_ms);
    store_moved_number(reader, record);
    if (record->kind == RECORD_ERASED)
        notes_scrub(reader->state_db);
    /* A worker with no destination requests no catch-up, yet needs one to find a removed destination's backlog. */
    if (record->kind == RECORD_AUDIT && !journal_reader_has_caught_up(reader) && reader->waiters.count == 0)
        journal_reader_catch_up(reader, nullptr, nullptr);
    bool follows_failure =
        record->kind == RECORD_FAILED || record->kind == RECORD_DEAD || (settles && record->attempt > 1);
    if (follows_failure || is_command(record))
        reader->command(reader->context, record);
    /* Save the offset now: this record ends retry delays, so the next run must not read it again. */
    if (record->kind == RECORD_REPLAYING && record->status == REPLAY_STARTED)
        timer_start(reader->save_timer, 0);
}

static void on_message(void *context, const struct message *message, struct stream_position next)
{
    struct journal_reader *reader = context;
    struct record_reader batch;
    struct record record;
    int64_t now_ms = clock_get_wall_ms();
    if (timer_is_running(reader->disk_timer) || !ledger_has_capacity(reader->ledger)) {
        timer_ensure_started(reader->disk_timer, 0);
        return;
    }
    bool is_readable = record_open_batch(&batch, message->body);
    bool is_own = is_readable && batch.writer == journal_get_writer_id(reader->journal);
    bool is_heartbeat = is_readable && record_batch_is_heartbeat(batch);
    /* The saved offset must not pass a move whose number is not yet in the ledger. */
    bool may_have_moves = worker_state_next(reader->state_db, STATE_SIDE_QUEUES, &(struct map_cursor){});
    while (is_readable && (!is_own || may_have_moves || reader->waiters.count > 0) && record_next(&batch, &record)) {
        if (!is_own)
            apply_record(reader, &record, now_ms);
        else if (record.kind != RECORD_MARKER)
            store_moved_number(reader, &record);
        else if (journal_barrier_apply_record(&reader->barrier, &record, true, clock_get_steady_ms()))
            release_waiters(reader, record.generation);
    }
    /* Once the broker has confirmed the marker, every message read is progress towards it. */
    if (timer_is_running(reader->stall_timer) && journal_get_wait_ms(reader->journal) < STALL_TIMEOUT_MS / 2)
        timer_start(reader->stall_timer, STALL_TIMEOUT_MS);
    /* Write another marker, because a journal that overflows drops its oldest records. */
    if (reader->waiters.count > 0 && clock_get_steady_ms() - reader->marker_written_ms > STALL_TIMEOUT_MS)
        timer_ensure_started(reader->marker_timer, 0);
    reader->position = next;
    if (!is_heartbeat || next.next_offset % SAVE_EVERY_HEARTBEATS == 0)
        timer_ensure_started(reader->save_timer, SAVE_INTERVAL_MS);
}

/* The marker may have been lost with the journal. */
static void on_journal_break(void *context, enum stream_break)
{
    struct journal_reader *reader = context;
    if (reader->waiters.count > 0)
        timer_ensure_started(reader->marker_timer, 0);
}

/* Resumes at the first unprocessed message, or polls until the ledger has capacity. */
static void resume_reading(void *context)
{
    struct journal_reader *reader = context;
    stream_destroy(reader->stream);
    reader->stream = nullptr;
    if (timer_is_running(reader->stall_timer))
        timer_start(reader->stall_timer, STALL_TIMEOUT_MS);
    if (!ledger_has_capacity(reader->ledger)) {
        timer_start(reader->disk_timer, DISK_CHECK_MS);
        return;
    }
    reader->stream = stream_follow(reader->connection, &(struct stream_options){&topology_journal, reader->position,
                                                                                on_message, on_journal_break, reader});
}

struct journal_reader *journal_reader_create(struct daemon *daemon, struct ledger *ledger,
                                             struct worker_state_db *state_db,
                                             void (*command)(void *context, const struct record *record), void *context)
{
    struct journal_reader *reader = memory_new(sizeof *reader);
    *reader = (struct journal_reader){.connection = daemon->reader,
                                      .journal = daemon->journal,
                                      .ledger = ledger,
                                      .state_db = state_db,
                                      .command = command,
                                      .context = context,
                                      .position = load_position(state_db),
                                      .barrier = {daemon->journal, .kind = RECORD_MARKER},
                                      .marker_timer = timer_new(daemon->loop, write_marker, reader),
                                      .stall_timer = timer_new(daemon->loop, on_stall_timeout, reader),
                                      .save_timer = timer_new(daemon->loop, save_offset, reader),
                                      .disk_timer = timer_new(daemon->loop, resume_reading, reader)};
    resume_reading(reader);
    return reader;
}

void journal_reader_destroy(struct journal_reader *reader)
{
    if (!reader)
        return;
    save_offset(reader);
    stream_destroy(reader->stream);
    timer_free(reader->marker_timer);
    timer_free(reader->stall_timer);
    timer_free(reader->save_timer);
    timer_free(reader->disk_timer);
    fifo_free(&reader->waiters);
    free(reader);
}

void journal_reader_catch_up(struct journal_reader *reader, void (*done)(void *context), void *context)
{
    *fifo_push(&reader->waiters) = (struct catch_up_waiter){reader->barrier.written_number + 1, done, context};
    timer_ensure_started(reader->marker_timer, 0);
}

bool journal_reader_has_caught_up(const struct journal_reader *reader)
{
    return journal_barrier_has_passed(&reader->barrier, 1);
}

void journal_reader_cancel(struct journal_reader *reader, const void *context)
{
    struct catch_up_waiter *waiter;
    for (size_t i = 0; (waiter = fifo_at(&reader->waiters, i)); i++)
        if (waiter->context == context)
            waiter->done = nullptr;
}
