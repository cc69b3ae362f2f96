#include "webr-dispatch/accounting/pull_drain.h"

#include "common/core/dead_letter/dead_letter_queue.h"
#include "common/core/delivery/pull_queue.h"
#include "common/lib/amqp/channel.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum { PREFETCH = 16, JOURNAL_POLL_MS = 3, IDLE_MS = 500, TIMEOUT_MS = 15000 };

struct pull_drain {
    struct daemon *daemon;
    char *queue, *subscriber;
    void (*done)(void *context, bool is_empty);
    void *context;
    struct channel *channel;
    struct dead_letter_queue *dead_queue; /* created on first use */
    struct timer *ack_timer, *idle_timer, *timeout;
    size_t unconfirmed_count;
    uint64_t last_tag;     /* 0 if every message is acknowledged */
    uint64_t batch_number; /* the journal batch with the last dead letter's record */
    bool is_stopping;
};

void pull_drain_cancel(struct pull_drain *drain)
{
    if (!drain)
        return;
    channel_destroy(drain->channel);
    dead_letter_queue_destroy(drain->dead_queue);
    timer_free(drain->ack_timer);
    timer_free(drain->idle_timer);
    timer_free(drain->timeout);
    free(drain->queue);
    free(drain->subscriber);
    free(drain);
}

static void finish_drain(struct pull_drain *drain, bool is_empty)
{
    struct pull_drain finished = *drain;
    pull_drain_cancel(drain);
    finished.done(finished.context, is_empty);
}

static void on_timeout(void *context)
{
    finish_drain(context, false);
}

static void on_counted(void *context, uint32_t message_count, uint32_t consumer_count)
{
    struct pull_drain *drain = context;
    if (drain->last_tag == 0)
        finish_drain(drain, message_count == 0 && consumer_count > 0 && !drain->is_stopping);
}

static void count_messages(void *context)
{
    struct pull_drain *drain = context;
    channel_count_messages(drain->channel, drain->queue, on_counted, drain);
}

static void start_idle_timer(void *context)
{
    struct pull_drain *drain = context;
    timer_start(drain->idle_timer, IDLE_MS);
}

static void acknowledge_messages(void *context)
{
    struct pull_drain *drain = context;
    if (drain->unconfirmed_count > 0)
        return;
    if (!journal_is_confirmed_or_stalled(drain->daemon->journal, drain->batch_number)) {
        timer_start(drain->ack_timer, JOURNAL_POLL_MS);
        return;
    }
    channel_ack(drain->channel, drain->last_tag, true);
    drain->last_tag = 0;
    start_idle_timer(drain);
    timer_start(drain->timeout, TIMEOUT_MS);
}

static void on_dead_letter_stored(void *context, bool is_stored)
{
    struct pull_drain *drain = context;
    if (!is_stored || --drain->unconfirmed_count > 0)
        return;
    drain->batch_number = journal_get_batch_number(drain->daemon->journal);
    journal_flush(drain->daemon->journal);
    timer_start(drain->ack_timer, JOURNAL_POLL_MS);
}

static void on_message(void *context, const struct message *message)
{
    struct pull_drain *drain = context;
    struct daemon *daemon = drain->daemon;
    struct pull_message pulled;
    struct occurrence_id id;
    struct dead_letter dead_letter;
    if (pull_queue_decode(message->headers, message->body, span_of(drain->subscriber), &pulled)) {
        /* A registry that was replaced never reaches the message's registry version. */
        if (live_config_has_version(daemon->live_config, pulled.registry_version))
            pulled.registry_version = 0;
        drain->is_stopping |= !pull_queue_is_orphaned(&pulled, live_config_get_model(daemon->live_config));
        dead_letter = (struct dead_letter){pulled.delivery, pulled.destination, .reason = SPAN(PULL_REMOVED_REASON)};
    } else {
        dead_letter = pull_queue_make_unreadable_letter(message->body, span_of(drain->subscriber), &id);
    }
    if (drain->is_stopping)
        return;
    if (!drain->dead_queue)
        drain->dead_queue = dead_letter_queue_create(daemon->loop, daemon->writer, daemon->journal);
    drain->unconfirmed_count++;
    drain->last_tag = message->tag;
    dead_letter_queue_add(drain->dead_queue, &dead_letter, on_dead_letter_stored, drain);
}

static void on_prepare(void *context, struct channel *channel)
{
    const struct pull_drain *drain = context;
    channel_declare_queue(channel, &(struct queue){.name = drain->queue, .kind = QUEUE_EXISTING});
    channel_consume(channel, drain->queue, PREFETCH);
}

static void on_lost(void *context, int code, const char *)
{
    finish_drain(context, code == CHANNEL_NOT_FOUND);
}

struct pull_drain *pull_drain_start(struct daemon *daemon, struct span queue, const char *subscriber,
                                    void (*done)(void *context, bool is_empty), void *context)
{
    static const struct channel_handlers handlers = {
        .prepare = on_prepare, .ready = start_idle_timer, .message = on_message, .lost = on_lost};
    struct pull_drain *drain = memory_new(sizeof *drain);
    *drain = (struct pull_drain){daemon,
                                 span_copy(queue),
                                 memory_copy_text(subscriber),
                                 done,
                                 context,
                                 channel_create(daemon->reader, &handlers, drain),
                                 .ack_timer = timer_new(daemon->loop, acknowledge_messages, drain),
                                 .idle_timer = timer_new(daemon->loop, count_messages, drain),
                                 .timeout = timer_new(daemon->loop, on_timeout, drain)};
    timer_start(drain->timeout, TIMEOUT_MS);
    return drain;
}
