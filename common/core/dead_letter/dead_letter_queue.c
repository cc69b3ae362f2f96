#include "common/core/dead_letter/dead_letter_queue.h"

#include "common/core/broker/topology.h"
#include "common/lib/amqp/confirmed_publisher.h"
#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

struct unconfirmed_dead_letter {
    struct dead_letter_queue *queue;
    struct buffer storage;
    struct message message;
    void (*done)(void *context, bool is_stored);
    void *context;
    LIST_ENTRY(unconfirmed_dead_letter) link;
};

struct dead_letter_queue {
    struct confirmed_publisher *publisher;
    struct journal *journal;
    LIST_HEAD(, unconfirmed_dead_letter) unconfirmed;
};

static void free_entry(struct unconfirmed_dead_letter *entry)
{
    buffer_free(&entry->storage);
    free(entry);
}

static void on_sent(void *context, bool is_confirmed)
{
    struct unconfirmed_dead_letter *entry = context;
    struct dead_letter letter;
    dead_letter_decode(&entry->message, &letter);
    struct event *event = &letter.delivery.event;
    LIST_REMOVE(entry, link);
    if (is_confirmed) {
        struct record record = dead_letter_make_record(&letter);
        journal_write(entry->queue->journal, &record);
        log_warning("%.*s: event %.*s (%.*s) is now a dead letter: %.*s",
                    SPAN_PRINT(letter.delivery.route.size ? letter.delivery.route : letter.destination),
                    SPAN_PRINT(event->id), SPAN_PRINT(event->name), SPAN_PRINT(letter.reason));
        if (entry->done)
            entry->done(entry->context, true);
    } else {
        AUTO_FREE char *reason =
            memory_format("%.*s; its body was too large for the broker to keep", SPAN_PRINT(letter.reason));
        letter.reason = span_of(reason);
        event->body = SPAN("");
        dead_letter_queue_add(entry->queue, &letter, entry->done, entry->context);
    }
    free_entry(entry);
}

struct dead_letter_queue *dead_letter_queue_create(uv_loop_t *loop, struct broker_connection *connection,
                                                   struct journal *journal)
{
    return MEMORY_COPY((struct dead_letter_queue){
        .publisher = confirmed_publisher_create(loop, connection, &topology_dead), .journal = journal});
}

void dead_letter_queue_destroy(struct dead_letter_queue *queue)
{
    if (!queue)
        return;
    confirmed_publisher_destroy(queue->publisher);
    LIST_FOREACH_SAFE (entry, &queue->unconfirmed, link) {
        if (entry->done)
            entry->done(entry->context, false);
        free_entry(entry);
    }
    free(queue);
}

void dead_letter_queue_add(struct dead_letter_queue *queue, const struct dead_letter *letter,
                           void (*done)(void *context, bool is_stored), void *context)
{
    struct unconfirmed_dead_letter *entry = memory_new(sizeof *entry);
    *entry = (struct unconfirmed_dead_letter){.queue = queue, .done = done, .context = context};
    LIST_INSERT_HEAD(&queue->unconfirmed, entry, link);
    dead_letter_encode(letter, &entry->storage, &entry->message);
    confirmed_publisher_send(queue->publisher, &entry->message, on_sent, entry);
}

void dead_letter_queue_cancel_callbacks(struct dead_letter_queue *queue, const void *context)
{
    struct unconfirmed_dead_letter *entry;
    LIST_FOREACH (entry, &queue->unconfirmed, link)
        if (entry->context == context)
            entry->done = nullptr;
}
