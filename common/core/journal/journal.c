#include "common/core/journal/journal.h"

#include <assert.h>

#include "common/core/broker/topology.h"
#include "common/lib/amqp/confirmed_publisher.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/loop/waiters.h"

enum {
    BATCH_DELAY_MS = 100,
    COMMIT_TIMEOUT_MS = 10000,
    STALLED_MS = 3000,
    FULL_BATCH_SIZE = 128 << 10,
    MAX_BATCH_SIZE = 1 << 20, /* applies while a batch is unconfirmed, so that a slow broker gets larger batches */
    MAX_WAITING_BYTES = 12 << 20
};

struct journal {
    uint64_t writer;
    struct broker_connection *connection;
    struct confirmed_publisher *publisher;
    struct timer *timer;
    struct buffer open_batch;
    struct buffer unconfirmed; /* one batch at a time, so that republishing preserves order */
    size_t sent_size;          /* bytes of `unconfirmed` that `publisher` holds */
    size_t max_size;           /* lowered if the broker rejects a message as too large */
    FIFO(struct buffer) waiting;
    size_t waiting_bytes;
    bool is_dropping;
    int64_t progress_ms;   /* when the journal was last fully confirmed, or last got a confirm */
    uint64_t popped_count; /* batches removed from `waiting`; also numbers the batches */
    uint64_t unconfirmed_number, confirmed_number;
    uint64_t confirmed_message_count;
    struct waiters *waiters; /* keyed by batch number */
};

static struct buffer pop_oldest_batch(struct journal *journal)
{
    struct buffer batch = *fifo_at(&journal->waiting, 0);
    fifo_pop(&journal->waiting);
    journal->popped_count++;
    journal->waiting_bytes -= batch.capacity;
    return batch;
}

static void close_batch(struct journal *journal)
{
    *fifo_push(&journal->waiting) = journal->open_batch;
    journal->waiting_bytes += journal->open_batch.capacity;
    journal->open_batch = (struct buffer){};
    while (journal->waiting_bytes > MAX_WAITING_BYTES) {
        if (!journal->is_dropping)
            log_warning("the broker is not taking the journal; the history will lack the oldest outcomes");
        journal->is_dropping = true;
        AUTO_BUFFER oldest = pop_oldest_batch(journal);
    }
}

/* The start of the batch, with as many records as fit in a message, and at least one. */
static struct span get_first_part(struct span batch, size_t max_size)
{
    struct record_reader reader;
    if (batch.size <= max_size || !record_open_batch(&reader, batch))
        return batch;
    size_t size = 0;
    for (struct record record; record_next(&reader, &record); size = batch.size - reader.records.rest.size)
        if (size > 0 && batch.size - reader.records.rest.size > max_size)
            break;
    return span_head(batch, size);
}

static void drop_sent_part(struct journal *journal)
{
    struct span unsent = span_after(buffer_span(&journal->unconfirmed), journal->sent_size);
    struct buffer rest = {};
    if (unsent.size > 0) {
        record_start_batch(&rest, journal->writer);
        buffer_add(&rest, unsent);
    }
    buffer_free(&journal->unconfirmed);
    journal->unconfirmed = rest;
}

static void on_sent(void *context, bool is_confirmed)
{
    struct journal *journal = context;
    if (is_confirmed) {
        drop_sent_part(journal);
        journal->confirmed_message_count++;
        if (journal->unconfirmed.size == 0) {
            journal->confirmed_number = journal->unconfirmed_number;
            waiters_wake(journal->waiters, journal->confirmed_number);
        }
        journal->is_dropping = false;
        journal->progress_ms = clock_get_steady_ms();
    } else {
        journal->max_size = journal->sent_size / 2;
    }
    journal->sent_size = 0;
    if (journal->unconfirmed.size > 0 || journal->waiting.count > 0)
        timer_start(journal->timer, 0);
    else if (journal->open_batch.size > 0)
        timer_ensure_started(journal->timer, BATCH_DELAY_MS);
}

static void send_next(void *context)
{
    struct journal *journal = context;
    if (journal->sent_size > 0 || journal_is_confirmed(journal))
        return;
    if (journal->unconfirmed.size == 0) {
        if (journal->waiting.count == 0)
            close_batch(journal);
        journal->unconfirmed = pop_oldest_batch(journal);
        journal->unconfirmed_number = journal->popped_count;
    }
    AUTO_FREE char *number = memory_format("%ju", (uintmax_t)journal->confirmed_message_count + 1);
    struct message message = {.message_id = span_of(number),
                              .content_type = SPAN(JOURNAL_CONTENT_TYPE),
                              .body = get_first_part(buffer_span(&journal->unconfirmed), journal->max_size)};
    assert(message.body.size > 0);
    journal->sent_size = message.body.size;
    confirmed_publisher_send(journal->publisher, &message, on_sent, journal);
}

struct journal *journal_create(uv_loop_t *loop, struct broker_connection *connection)
{
    struct journal *journal = memory_new(sizeof *journal);
    *journal = (struct journal){.writer = crypto_get_random_number(),
                                .connection = connection,
                                .publisher = confirmed_publisher_create(loop, connection, &topology_journal),
                                .timer = timer_new(loop, send_next, journal),
                                .max_size = SIZE_MAX,
                                .waiters = waiters_create(loop)};
    /* No retry delay, since acknowledgements and deliveries wait for the journal. */
    confirmed_publisher_set_policy(journal->publisher,
                                   (struct confirmed_publisher_policy){.retry_ms = 0, .requires_same_arguments = true});
    return journal;
}

void journal_destroy(struct journal *journal)
{
    if (!journal)
        return;
    confirmed_publisher_destroy(journal->publisher);
    timer_free(journal->timer);
    waiters_destroy(journal->waiters);
    for (size_t i = 0; i < journal->waiting.count; i++)
        buffer_free(fifo_at(&journal->waiting, i));
    fifo_free(&journal->waiting);
    buffer_free(&journal->open_batch);
    buffer_free(&journal->unconfirmed);
    free(journal);
}

void journal_write(struct journal *journal, const struct record *record)
{
    if (!journal)
        return;
    if (journal_is_confirmed(journal))
        journal->progress_ms = clock_get_steady_ms();
    if (journal->open_batch.size == 0) {
        record_start_batch(&journal->open_batch, journal->writer);
        timer_ensure_started(journal->timer, BATCH_DELAY_MS);
    }
    struct record timed = *record;
    timed.at_ms = record->at_ms ? record->at_ms : clock_get_wall_ms();
    record_add(&journal->open_batch, &timed);
    if (journal->open_batch.size >= (journal->unconfirmed.size > 0 ? MAX_BATCH_SIZE : FULL_BATCH_SIZE))
        journal_flush(journal);
}

void journal_report_damage(struct journal *journal, const char *source, const char *detail)
{
    log_error("%s", detail);
    journal_write(journal, &(struct record){RECORD_DAMAGED, .destination = span_of(source), .detail = span_of(detail)});
}

void journal_flush(struct journal *journal)
{
    if (!journal || journal->open_batch.size == 0)
        return;
    close_batch(journal);
    timer_start(journal->timer, 0);
}

void journal_commit(struct journal *journal, void (*done)(void *context, bool is_confirmed), void *context)
{
    journal_flush(journal);
    waiters_add(journal->waiters, journal_get_batch_number(journal), COMMIT_TIMEOUT_MS, done, context);
}

uint64_t journal_get_batch_number(const struct journal *journal)
{
    return journal->popped_count + journal->waiting.count + (journal->open_batch.size > 0);
}

bool journal_is_confirmed_or_stalled(const struct journal *journal, uint64_t batch_number)
{
    return batch_number <= journal->confirmed_number || broker_connection_is_blocked(journal->connection) ||
           journal_get_wait_ms(journal) > STALLED_MS;
}

bool journal_is_confirmed(const struct journal *journal)
{
    return journal->open_batch.size == 0 && journal->waiting.count == 0 && journal->unconfirmed.size == 0;
}

int64_t journal_get_wait_ms(const struct journal *journal)
{
    return journal_is_confirmed(journal) ? 0 : clock_get_steady_ms() - journal->progress_ms;
}

uint64_t journal_get_writer_id(const struct journal *journal)
{
    return journal->writer;
}

uint64_t journal_get_message_number(const struct message *message)
{
    uint64_t number;
    return span_to_unsigned(message->message_id, &number) ? number : 0;
}
