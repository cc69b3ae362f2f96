#include "webr-worker/ledger/rebuilder.h"

#include "common/core/broker/topology.h"
#include "common/lib/amqp/stream.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

enum { CHECK_INTERVAL_MS = 1000, IDLE_CHECK_LIMIT = 5 };

struct rebuilder {
    struct daemon *daemon;
    struct ledger *ledger;
    struct stream *stream; /* during a rebuild */
    int rebuild_number;    /* its markers' `attempt`; their `generation` is 0, so journal_reader ignores them */
    bool has_read_marker;
    int idle_check_count;
    struct timer *start_timer, *check_timer;
};

static void write_marker(struct rebuilder *rebuilder)
{
    journal_write(rebuilder->daemon->journal,
                  &(struct record){.kind = RECORD_MARKER, .attempt = rebuilder->rebuild_number});
    journal_flush(rebuilder->daemon->journal);
}

static void read_batch(void *context, const struct message *message, struct stream_position)
{
    struct rebuilder *rebuilder = context;
    struct record_reader batch;
    rebuilder->idle_check_count = 0;
    if (timer_is_running(rebuilder->start_timer) || !record_open_batch(&batch, message->body))
        return;
    bool is_own = batch.writer == journal_get_writer_id(rebuilder->daemon->journal);
    int64_t now_ms = clock_get_wall_ms();
    for (struct record record; record_next(&batch, &record);) {
        if (record.kind == RECORD_DISCARDED)
            record = record_get_discarded_replay(&record);
        if (record_settles_for_worker(&record)) {
            if (!ledger_contains(rebuilder->ledger, &record))
                ledger_add(rebuilder->ledger, &record, now_ms);
        } else if (is_own && record.kind == RECORD_MARKER && record.attempt == rebuilder->rebuild_number) {
            rebuilder->has_read_marker = true;
            timer_start(rebuilder->check_timer, 0);
        }
    }
}

static void check_progress(void *context)
{
    struct rebuilder *rebuilder = context;
    if (timer_is_running(rebuilder->start_timer))
        return;
    if (rebuilder->has_read_marker) {
        stream_destroy(rebuilder->stream);
        rebuilder->stream = nullptr;
        log_info("the ledger is rebuilt from the journal; deliveries continue");
        ledger_finish_rebuild(rebuilder->ledger);
        return;
    }
    timer_start(rebuilder->check_timer, CHECK_INTERVAL_MS);
    rebuilder->idle_check_count =
        broker_connection_is_alive(rebuilder->daemon->reader) ? rebuilder->idle_check_count + 1 : 0;
    if (rebuilder->idle_check_count <= IDLE_CHECK_LIMIT)
        return;
    rebuilder->idle_check_count = 0;
    if (ledger_is_rebuilding(rebuilder->ledger))
        log_warning("the journal has been silent for %d s during the rebuild of the ledger; deliveries continue, and "
                    "some may repeat",
                    IDLE_CHECK_LIMIT);
    ledger_unblock_deliveries(rebuilder->ledger);
    /* A marker that was confirmed and never read went to a journal that has since been replaced. */
    if (journal_is_confirmed(rebuilder->daemon->journal))
        write_marker(rebuilder);
}

static void start_rebuild(void *context)
{
    struct rebuilder *rebuilder = context;
    stream_destroy(rebuilder->stream);
    rebuilder->stream = stream_follow(
        rebuilder->daemon->reader,
        &(struct stream_options){.queue = &topology_journal, .message = read_batch, .context = rebuilder});
    rebuilder->rebuild_number++;
    rebuilder->has_read_marker = false;
    rebuilder->idle_check_count = 0;
    write_marker(rebuilder);
    timer_start(rebuilder->check_timer, CHECK_INTERVAL_MS);
}

static void handle_damage(void *context, const char *cause)
{
    struct rebuilder *rebuilder = context;
    AUTO_FREE char *detail =
        memory_format("%s; deliveries wait while the ledger is rebuilt from the journal. One that was "
                      "settled before the journal's oldest record may repeat",
                      cause);
    journal_report_damage(rebuilder->daemon->journal, "webr-worker", detail);
    timer_start(rebuilder->start_timer, 0);
}

struct rebuilder *rebuilder_create(struct daemon *daemon, struct ledger *ledger)
{
    struct rebuilder *rebuilder = memory_new(sizeof *rebuilder);
    *rebuilder = (struct rebuilder){.daemon = daemon,
                                    .ledger = ledger,
                                    .start_timer = timer_new(daemon->loop, start_rebuild, rebuilder),
                                    .check_timer = timer_new(daemon->loop, check_progress, rebuilder)};
    ledger_set_damage_handler(ledger, handle_damage, rebuilder);
    return rebuilder;
}

void rebuilder_destroy(struct rebuilder *rebuilder)
{
    if (!rebuilder)
        return;
    ledger_set_damage_handler(rebuilder->ledger, nullptr, nullptr);
    stream_destroy(rebuilder->stream);
    timer_free(rebuilder->start_timer);
    timer_free(rebuilder->check_timer);
    free(rebuilder);
}
