#include "webr-worker/consumer/queue_consumer.h"

#include "common/core/journal/audit.h"
#include "common/core/journal/journaled_acks.h"
#include "common/core/journal/manifest.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "webr-worker/delivery/delivery_job.h"

/* A later release may raise this but must never lower it: the broker would return messages out of order. */
enum { PREFETCH = 256 };
enum { HELD_IDS_TTL_MS = 2000 };

#define SETTLED_DETAIL "it was settled before; the journal may lack that outcome"

static void discard_ref(struct delivery_ref *ref)
{
    delivery_job_release(ref, false);
}

static void clear_window(struct queue_consumer *consumer)
{
    consumer->is_consuming = consumer->has_overflowed = false;
    consumer->has_orphans = consumer->batch_count > 0;
    map_free(&consumer->held_ids, nullptr);
    delivery_window_clear(&consumer->window, discard_ref);
}

static void handle_prepare(void *context, struct channel *channel)
{
    struct queue_consumer *consumer = context;
    channel_declare_queue(channel, &(struct queue){.name = consumer->queue, .kind = QUEUE_ORDERED});
    consumer->handlers->opened(consumer->context, consumer);
}

static void handle_message(void *context, const struct message *message)
{
    struct queue_consumer *consumer = context;
    consumer->has_overflowed = consumer->has_overflowed || !delivery_window_add(&consumer->window, message->body,
                                                                                message->tag, clock_get_steady_ms());
    consumer->handlers->received(consumer->context, consumer);
}

static void handle_loss(void *context, int, const char *)
{
    struct queue_consumer *consumer = context;
    journaled_acks_clear(consumer->acks);
    clear_window(consumer);
    consumer->handlers->lost(consumer->context, consumer);
}

static void finish_pack(void *context, uint64_t tag)
{
    struct queue_consumer *consumer = context;
    struct numbered_pack pack = pack_numbers_finish(&consumer->window.numbers, tag);
    if (!pack.is_repeat)
        ledger_add_numbers(consumer->worker->ledger, consumer->destination, pack.epoch, pack.numbers);
    journaled_acks_add(consumer->acks, tag);
    consumer->handlers->changed(consumer->context, consumer);
}

static void clear_held_ids(void *context)
{
    struct queue_consumer *consumer = context;
    map_free(&consumer->held_ids, nullptr);
}

struct queue_consumer *queue_consumer_create(struct worker_context *worker, struct span destination, struct queue_id id,
                                             const struct queue_consumer_handlers *handlers, void *context)
{
    static const struct channel_handlers channel_handlers = {
        .prepare = handle_prepare, .message = handle_message, .lost = handle_loss};
    struct daemon *daemon = worker->daemon;
    struct queue_consumer *consumer = memory_new(sizeof *consumer);
    *consumer = (struct queue_consumer){.worker = worker,
                                        .destination = destination,
                                        .id = id,
                                        .queue = queue_role_format_queue_name(destination, id),
                                        .handlers = handlers,
                                        .context = context,
                                        .channel = channel_create(daemon->reader, &channel_handlers, consumer),
                                        .held_ids_timer = timer_new(daemon->loop, clear_held_ids, consumer)};
    consumer->acks = journaled_acks_create(daemon->loop, daemon->journal, consumer->channel);
    delivery_window_init(&consumer->window, &worker->budget, finish_pack, consumer);
    return consumer;
}

void queue_consumer_destroy(struct queue_consumer *consumer)
{
    delivery_window_free(&consumer->window);
    timer_free(consumer->held_ids_timer);
    free(consumer->queue);
    free(consumer);
}

static void mark_consuming(void *context)
{
    struct queue_consumer *consumer = context;
    consumer->is_consuming = true;
    consumer->handlers->changed(consumer->context, consumer);
}

void queue_consumer_start(struct queue_consumer *consumer)
{
    channel_consume(consumer->channel, consumer->queue, PREFETCH);
    channel_await_replies(consumer->channel, mark_consuming, consumer);
}

void queue_consumer_restart(struct queue_consumer *consumer)
{
    journaled_acks_flush(consumer->acks);
    channel_restart(consumer->channel);
    clear_window(consumer);
}

void queue_consumer_close(struct queue_consumer *consumer)
{
    if (!consumer->channel)
        return;
    journaled_acks_destroy(consumer->acks);
    channel_destroy(consumer->channel);
    consumer->acks = nullptr;
    consumer->channel = nullptr;
    clear_window(consumer);
}

bool queue_consumer_is_ready(const struct queue_consumer *consumer)
{
    return consumer->is_consuming && channel_is_ready(consumer->channel);
}

const struct held_pack *queue_consumer_get_oldest_pack(const struct queue_consumer *consumer)
{
    const struct held_pack *oldest = TAILQ_FIRST(&consumer->window.store.packs);
    while (oldest && oldest->tag == 0)
        oldest = TAILQ_NEXT(oldest, entries);
    return oldest;
}

bool queue_consumer_has_received(const struct queue_consumer *consumer, struct delivery_number number)
{
    const uint64_t *last_value = map_get(&consumer->window.numbers.last_numbers, MAP_KEY(number.epoch));
    return last_value && *last_value >= number.value;
}

static bool is_duplicate_held(struct queue_consumer *consumer, const struct delivery *delivery)
{
    if (consumer->held_ids.count == 0)
        delivery_window_collect_ids(&consumer->window, &consumer->held_ids);
    struct occurrence_id id = delivery_get_webhook_id(delivery->event.id, delivery->route, delivery->replay_generation);
    return map_get(&consumer->held_ids, occurrence_id_span(&id)) != nullptr;
}

/* A missing delivery is not lost if this worker has settled it or holds a duplicate. */
static void report_duplicates(struct queue_consumer *consumer, const struct record *request)
{
    struct worker_context *worker = consumer->worker;
    struct ranges held = {};
    pack_numbers_get_held(&consumer->window.numbers, request->number.epoch, &held);
    struct wire_reader manifest = {request->detail, false};
    for (struct manifest_cursor cursor = {}; manifest_read(&manifest, request->number.epoch, &cursor);) {
        if (ranges_contain(&held, cursor.delivery.number.value))
            continue;
        struct record record = record_from_delivery(RECORD_DUPLICATE, request->destination, &cursor.delivery);
        record.status = ledger_contains(worker->ledger, &record);
        record.detail = record.status ? SPAN(SETTLED_DETAIL) : SPAN_ABSENT;
        if (record.status || is_duplicate_held(consumer, &cursor.delivery))
            journal_write(worker->daemon->journal, &record);
    }
    ranges_free(&held);
}

void queue_consumer_reply_to_audit(struct queue_consumer *consumer, const struct record *request)
{
    struct worker_context *worker = consumer->worker;
    bool is_prefetch_full = consumer->window.numbers.by_tag.count == PREFETCH;
    timer_ensure_started(consumer->held_ids_timer, HELD_IDS_TTL_MS);
    if (request->kind == RECORD_MISSING)
        report_duplicates(consumer, request);
    AUTO_BUFFER entries = {};
    MAP_FOREACH (const uint64_t, last_number, &consumer->window.numbers.last_numbers) {
        struct audit_entry entry = {.last_number = *last_number};
        memcpy(&entry.epoch, MAP_KEY_OF(last_number).data, sizeof entry.epoch);
        pack_numbers_get_held(&consumer->window.numbers, entry.epoch, &entry.numbers);
        entry.acknowledged = *ledger_get_numbers(worker->ledger, request->destination, entry.epoch);
        audit_add_entry(&entries, &entry);
        ranges_free(&entry.numbers);
    }
    /* Do not reply during a rebuild: entries missing from a damaged ledger would be reported as lost. */
    if (!ledger_is_rebuilding(worker->ledger))
        journal_write(worker->daemon->journal,
                      &(struct record){RECORD_AUDITED, .destination = request->destination,
                                       .generation = request->generation, .status = is_prefetch_full,
                                       .member = request->member, .detail = buffer_span(&entries)});
    if (request->kind == RECORD_MISSING)
        journal_flush(worker->daemon->journal);
}
