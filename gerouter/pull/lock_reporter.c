#include "gerouter/pull/lock_reporter.h"

#include "common/core/delivery/pull_queue.h"
#include "common/core/journal/audit.h"
#include "common/lib/amqp/channel.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"

enum { RETURNED_LIFETIME_MS = 3000 };

struct locked_number {
    struct delivery_number number;
    size_t lock_count; /* a message that a worker sent again has the same number */
    int64_t expiry_ms; /* by the steady clock */
};

struct lock_reporter {
    struct channel *channel;
    struct journal *journal;
    struct map held; /* by number */
    int64_t sweep_due_ms;
};

static void remove_expired(struct lock_reporter *reporter)
{
    int64_t now_ms = clock_get_steady_ms();
    MAP_FOREACH (const struct locked_number, held, &reporter->held)
        if (held->lock_count == 0 && held->expiry_ms <= now_ms)
            free(map_remove(&reporter->held, MAP_KEY_OF(held)));
    reporter->sweep_due_ms = now_ms + RETURNED_LIFETIME_MS;
}

void lock_reporter_add(struct lock_reporter *reporter, struct delivery_number number)
{
    if (number.epoch == 0)
        return;
    struct locked_number *held = map_get_or_create(&reporter->held, MAP_KEY(number), sizeof *held);
    held->number = number;
    held->lock_count++;
}

void lock_reporter_remove(struct lock_reporter *reporter, struct delivery_number number, bool is_returned)
{
    struct locked_number *held = map_get(&reporter->held, MAP_KEY(number));
    if (!held || --held->lock_count > 0)
        return;
    held->expiry_ms = clock_get_steady_ms() + RETURNED_LIFETIME_MS;
    if (!is_returned)
        free(map_remove(&reporter->held, MAP_KEY(number)));
    if (clock_get_steady_ms() >= reporter->sweep_due_ms)
        remove_expired(reporter);
}

static void encode_held(const struct lock_reporter *reporter, struct buffer *out)
{
    struct map entries = {};
    MAP_FOREACH (const struct locked_number, held, &reporter->held) {
        struct audit_entry *entry = map_get_or_create(&entries, MAP_KEY(held->number.epoch), sizeof *entry);
        entry->epoch = held->number.epoch;
        ranges_add(&entry->numbers, range_of_number(held->number.value));
    }
    MAP_FOREACH (struct audit_entry, entry, &entries) {
        audit_add_entry(out, entry);
        ranges_free(&entry->numbers);
    }
    map_free(&entries, free);
}

static void on_request(void *context, const struct message *message)
{
    struct lock_reporter *reporter = context;
    AUTO_BUFFER entries = {};
    remove_expired(reporter);
    encode_held(reporter, &entries);
    journal_write(
        reporter->journal,
        &(struct record){RECORD_LOCKS, .generation = wire_read_number(&(struct wire_reader){message->body, false}),
                         .number.epoch = journal_get_writer_id(reporter->journal), .detail = buffer_span(&entries)});
    journal_flush(reporter->journal);
    /* The delay lets the other copies of the request go to the other gerouters. */
    channel_ack_lazily(reporter->channel, message->tag);
}

static void on_prepare(void *, struct channel *channel)
{
    channel_declare_queue(channel, &(struct queue){.name = PULL_AUDIT_QUEUE, .kind = QUEUE_SHARED});
    channel_consume(channel, PULL_AUDIT_QUEUE, 1);
}

struct lock_reporter *lock_reporter_create(struct broker_connection *connection, struct journal *journal)
{
    static const struct channel_handlers handlers = {.prepare = on_prepare, .message = on_request};
    struct lock_reporter *reporter = memory_new(sizeof *reporter);
    *reporter = (struct lock_reporter){channel_create(connection, &handlers, reporter), .journal = journal};
    return reporter;
}

void lock_reporter_destroy(struct lock_reporter *reporter)
{
    if (!reporter)
        return;
    channel_destroy(reporter->channel);
    map_free(&reporter->held, free);
    free(reporter);
}
