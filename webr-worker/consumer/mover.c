#include "webr-worker/consumer/mover.h"

#include <sys/param.h>

#include "common/core/journal/side_queue.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

#define TOO_LARGE_FAILURE "the event is too near the broker's max_message_size; only the history has its body"

enum { JOURNAL_POLL_MS = 120 };

/* The original number of a delivery whose RECORD_MOVED is in the journal's batch `batch_number`. */
struct moved_number {
    struct delivery_number number;
    uint64_t batch_number;
};

struct pending_move {
    struct held_pack *pack;
    uint32_t offset, size, index;
    bool joins_previous;
    bool is_too_large;
};

/* Only one pack is unconfirmed at a time, so that no pack overtakes one that the broker rejects. */
struct mover {
    struct worker_context *worker;
    struct span destination;
    const char *queue;
    void (*idle)(void *context);
    void *context;
    struct confirmed_publisher *publisher;
    struct timer *send_timer, *journal_timer;
    FIFO(struct moved_number) moved_numbers; /* not yet in the ledger */
    struct side_numbers numbers;
    struct delivery_number last_number;
    FIFO(struct pending_move) moves;
    bool is_sending;
    size_t sent_count;     /* leading `moves` that are in the unconfirmed pack */
    struct buffer records; /* their RECORD_MOVED, as a journal batch */
    size_t single_count;   /* leading `moves` to send singly, because their pack was too large */
};

static struct delivery_number allocate_number(struct mover *mover)
{
    mover->last_number = side_numbers_allocate(&mover->numbers, mover->queue, clock_get_wall_ms());
    return mover->last_number;
}

static void release_first_move(struct mover *mover, bool is_moved)
{
    struct held_pack *pack = fifo_at(&mover->moves, 0)->pack;
    fifo_pop(&mover->moves);
    pack_store_release(pack, is_moved);
}

/* Once the journal has the move, records its numbers in the ledger, so a redelivered pack is not moved again. */
static void store_journalled_numbers(void *context)
{
    struct mover *mover = context;
    const struct moved_number *moved;
    while ((moved = fifo_at(&mover->moved_numbers, 0)) &&
           journal_is_confirmed_or_stalled(mover->worker->daemon->journal, moved->batch_number)) {
        ledger_add_numbers(mover->worker->ledger, mover->destination, moved->number.epoch,
                           range_of_number(moved->number.value));
        fifo_pop(&mover->moved_numbers);
    }
    if (moved)
        timer_start(mover->journal_timer, JOURNAL_POLL_MS);
}

static void commit_sent_moves(struct mover *mover)
{
    struct journal *journal = mover->worker->daemon->journal;
    struct record_reader batch;
    record_open_batch(&batch, buffer_span(&mover->records));
    for (struct record record; record_next(&batch, &record);) {
        journal_write(journal, &record);
        if (record.number.epoch != 0)
            *fifo_push(&mover->moved_numbers) = (struct moved_number){record.number, journal_get_batch_number(journal)};
        release_first_move(mover, true);
    }
    timer_ensure_started(mover->journal_timer, JOURNAL_POLL_MS);
    mover->single_count -= MIN(mover->single_count, mover->sent_count);
}

static void handle_confirm(void *context, bool is_confirmed)
{
    struct mover *mover = context;
    if (is_confirmed && mover->sent_count > 0)
        commit_sent_moves(mover);
    else if (mover->sent_count == 1)
        fifo_at(&mover->moves, 0)->is_too_large = true;
    else
        mover->single_count = mover->sent_count;
    mover->is_sending = false;
    buffer_free(&mover->records);
    if (mover->moves.count > 0)
        timer_start(mover->send_timer, 0);
    else
        mover->idle(mover->context);
}

static void send_pack(struct mover *mover, const struct buffer *pack, size_t move_count)
{
    AUTO_BUFFER compressed = {};
    mover->is_sending = true;
    mover->sent_count = move_count;
    confirmed_publisher_send(mover->publisher,
                             &(struct message){.content_type = SPAN(PACK_CONTENT_TYPE),
                                               .body = pack_compress(buffer_span(pack), &compressed)},
                             handle_confirm, mover);
}

static size_t count_next_moves(const struct mover *mover, uint64_t *registry_version)
{
    size_t count = 0, size = 0;
    for (const struct pending_move *move; (move = fifo_at(&mover->moves, count)); count++) {
        size += move->size;
        if (count > 0 && (mover->single_count > 0 || (size > PACK_FULL_SIZE && !move->joins_previous)))
            break;
        *registry_version = MAX(*registry_version, move->pack->registry_version);
    }
    return count;
}

/* Returns false if the move's pack is damaged; the destination_consumer then requeues every pack. */
static bool add_to_pack(struct mover *mover, const struct pending_move *move, struct delivery_number number,
                        struct buffer *pack)
{
    AUTO_BUFFER storage = {}, detail = {};
    struct span bytes;
    struct delivery delivery;
    bool is_read = pack_store_try_read(move->pack, move->offset, move->size, &storage, &bytes) &&
                   pack_read_record(bytes, &delivery);
    if (is_read) {
        delivery.number = move->pack->first;
        delivery.number.value += delivery.number.epoch ? move->index : 0;
        if (move->is_too_large) {
            delivery.failure = SPAN(TOO_LARGE_FAILURE);
            delivery.event.body = delivery.deferred_filters = SPAN("");
        }
        pack_add(pack, &delivery);
        struct record record = side_queue_make_record(mover->destination, mover->queue, &delivery, number, &detail);
        record_add(&mover->records, &record);
    }
    return is_read;
}

static void send_next_moves(void *context)
{
    struct mover *mover = context;
    if (mover->is_sending || mover->moves.count == 0)
        return;
    uint64_t registry_version = 0;
    size_t count = count_next_moves(mover, &registry_version);
    AUTO_BUFFER pack = {};
    record_start_batch(&mover->records, 0);
    bool is_read = true;
    for (size_t i = 0; i < count && is_read; i++) {
        struct delivery_number number = allocate_number(mover);
        if (i == 0)
            pack_start_numbered(&pack, registry_version, number);
        is_read = add_to_pack(mover, fifo_at(&mover->moves, i), number, &pack);
    }
    if (is_read)
        send_pack(mover, &pack, count);
}

struct mover *mover_create(struct worker_context *worker, struct span destination, const char *queue,
                           void (*idle)(void *context), void *context)
{
    struct daemon *daemon = worker->daemon;
    struct mover *mover = memory_new(sizeof *mover);
    *mover = (struct mover){.worker = worker,
                            .destination = destination,
                            .queue = queue,
                            .idle = idle,
                            .context = context,
                            .publisher = confirmed_publisher_create(
                                daemon->loop, daemon->writer, &(struct queue){.name = queue, .kind = QUEUE_ORDERED}),
                            .send_timer = timer_new(daemon->loop, send_next_moves, mover),
                            .journal_timer = timer_new(daemon->loop, store_journalled_numbers, mover)};
    return mover;
}

void mover_destroy(struct mover *mover)
{
    if (!mover)
        return;
    confirmed_publisher_destroy(mover->publisher);
    while (mover->moves.count > 0)
        release_first_move(mover, false);
    fifo_free(&mover->moves);
    store_journalled_numbers(mover);
    fifo_free(&mover->moved_numbers);
    timer_free(mover->journal_timer);
    timer_free(mover->send_timer);
    side_numbers_free(&mover->numbers);
    buffer_free(&mover->records);
    free(mover);
}

static bool was_moved(const struct mover *mover, const struct delivery_ref *ref)
{
    struct delivery_number first = ref->pack->first;
    return first.epoch != 0 &&
           ranges_contain(ledger_get_numbers(mover->worker->ledger, mover->destination, first.epoch),
                          first.value + ref->index);
}

void mover_add_ref(struct mover *mover, struct delivery_ref *ref, bool joins_previous)
{
    if (!was_moved(mover, ref)) {
        *fifo_push(&mover->moves) =
            (struct pending_move){ref->pack, ref->offset, ref->size, ref->index, .joins_previous = joins_previous};
        ref->pack->reference_count++;
        timer_ensure_started(mover->send_timer, 0);
    }
    delivery_job_release(ref, true);
}

void mover_send_marker(struct mover *mover)
{
    struct delivery_number number = allocate_number(mover);
    AUTO_BUFFER pack = {};
    pack_start_numbered(&pack, 0, (struct delivery_number){number.epoch, number.value + 1});
    send_pack(mover, &pack, 0);
}

bool mover_is_idle(const struct mover *mover)
{
    return !mover->is_sending && mover->moves.count == 0;
}

struct delivery_number mover_get_last_number(const struct mover *mover)
{
    return mover->last_number;
}
