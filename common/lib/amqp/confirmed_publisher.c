#include "common/lib/amqp/confirmed_publisher.h"

#include "common/lib/base/fifo.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/wire.h"
#include "common/lib/loop/timer.h"

enum { RETRY_MS = 1000, CONFIRM_TIMEOUT_MS = 10000 };

enum pending_publish_state { PENDING_UNSENT, PENDING_SENT, PENDING_CONFIRMED, PENDING_REJECTED };

struct pending_publish {
    struct confirmed_publisher *publisher;
    enum pending_publish_state state;
    struct buffer fields;
    void (*done)(void *context, bool is_confirmed); /* NULL once cancelled */
    void *context;
};

struct confirmed_publisher {
    struct broker_connection *connection;
    struct queue queue;   /* for the next declaration */
    enum queue_kind kind; /* as requested */
    struct confirmed_publisher_policy policy;
    struct channel *channel;
    struct timer *send_timer, *restart_timer;
    FIFO(struct pending_publish *) pending;
    size_t sent_count; /* how many of `pending` were processed on this channel instance */
    bool is_failing;   /* nothing is sent until the channel has reopened */
};

static struct pending_publish *get_pending(const struct confirmed_publisher *publisher, size_t index)
{
    struct pending_publish **slot = fifo_at(&publisher->pending, index);
    return slot ? *slot : nullptr;
}

static void free_first(struct confirmed_publisher *publisher)
{
    struct pending_publish *pending = get_pending(publisher, 0);
    fifo_pop(&publisher->pending);
    buffer_free(&pending->fields);
    free(pending);
}

static void on_outcome(void *context, enum publish_outcome outcome)
{
    struct pending_publish *pending = context;
    struct confirmed_publisher *publisher = pending->publisher;
    if (outcome == PUBLISH_CONFIRMED) {
        pending->state = PENDING_CONFIRMED;
        timer_ensure_started(publisher->send_timer, 0);
    } else if (outcome == PUBLISH_TOO_LARGE) {
        pending->state = PENDING_REJECTED;
    } else if (publish_is_declined(outcome) && !publisher->is_failing) {
        publisher->is_failing = true;
        timer_start(publisher->restart_timer, publisher->policy.retry_ms);
    }
}

static void publish_pending(struct confirmed_publisher *publisher, struct pending_publish *pending)
{
    struct wire_reader fields = {buffer_span(&pending->fields), false};
    struct message message = {.routing_key = span_of(publisher->queue.name), .is_mandatory = true};
    message.content_type = wire_read_bytes(&fields);
    message.message_id = wire_read_bytes(&fields);
    message.headers = wire_read_bytes(&fields);
    message.body = fields.rest;
    bool is_sent = pending->done && channel_publish(publisher->channel, &message, on_outcome, pending);
    pending->state = is_sent ? PENDING_SENT : PENDING_REJECTED;
}

static void process_pending(void *context)
{
    struct confirmed_publisher *publisher = context;
    struct pending_publish *pending;
    while (!publisher->is_failing && channel_is_ready(publisher->channel) &&
           (pending = get_pending(publisher, publisher->sent_count))) {
        publisher->sent_count++;
        if (pending->state == PENDING_UNSENT || pending->state == PENDING_SENT)
            publish_pending(publisher, pending);
    }
    while ((pending = get_pending(publisher, 0)) && pending->state >= PENDING_CONFIRMED) {
        struct pending_publish ended = *pending;
        free_first(publisher);
        publisher->sent_count -= publisher->sent_count > 0;
        if (ended.done)
            ended.done(ended.context, ended.state == PENDING_CONFIRMED);
    }
}

/* Runs after a nack or a return. */
static void restart_channel(void *context)
{
    struct confirmed_publisher *publisher = context;
    if (broker_connection_is_blocked(publisher->connection))
        timer_start(publisher->restart_timer, CONFIRM_TIMEOUT_MS);
    else
        channel_restart(publisher->channel);
}

static void on_prepare(void *context, struct channel *channel)
{
    struct confirmed_publisher *publisher = context;
    publisher->sent_count = 0;
    publisher->is_failing = false;
    timer_stop(publisher->restart_timer);
    channel_declare_queue(channel, &publisher->queue);
}

static void on_lost(void *context, int code, const char *)
{
    struct confirmed_publisher *publisher = context;
    /* Before anything is sent, this code means a conflicting declaration. */
    if (code == CHANNEL_PRECONDITION_FAILED && publisher->sent_count == 0 && !publisher->policy.requires_same_arguments)
        publisher->queue.kind = QUEUE_EXISTING;
    else if (code == CHANNEL_NOT_FOUND)
        publisher->queue.kind = publisher->kind;
}

struct confirmed_publisher *confirmed_publisher_create(uv_loop_t *loop, struct broker_connection *connection,
                                                       const struct queue *queue)
{
    static const struct channel_handlers handlers = {
        .prepare = on_prepare, .ready = process_pending, .lost = on_lost, .confirm_timeout_ms = CONFIRM_TIMEOUT_MS};
    struct confirmed_publisher *publisher = memory_new(sizeof *publisher);
    *publisher = (struct confirmed_publisher){
        .connection = connection,
        .queue = {memory_copy_text(queue->name), queue->kind, queue->max_age, queue->max_bytes},
        .kind = queue->kind,
        .policy = {.retry_ms = RETRY_MS},
        .channel = channel_create(connection, &handlers, publisher),
        .send_timer = timer_new(loop, process_pending, publisher),
        .restart_timer = timer_new(loop, restart_channel, publisher)};
    return publisher;
}

void confirmed_publisher_destroy(struct confirmed_publisher *publisher)
{
    if (!publisher)
        return;
    channel_destroy(publisher->channel);
    timer_free(publisher->send_timer);
    timer_free(publisher->restart_timer);
    while (publisher->pending.count > 0)
        free_first(publisher);
    fifo_free(&publisher->pending);
    free((char *)publisher->queue.name);
    free(publisher);
}

void confirmed_publisher_set_policy(struct confirmed_publisher *publisher, struct confirmed_publisher_policy policy)
{
    publisher->policy = policy;
}

void confirmed_publisher_send(struct confirmed_publisher *publisher, const struct message *message,
                              void (*done)(void *context, bool is_confirmed), void *context)
{
    struct pending_publish *pending = memory_new(sizeof *pending);
    *pending = (struct pending_publish){.publisher = publisher, .done = done, .context = context};
    wire_add_bytes(&pending->fields, message->content_type);
    wire_add_bytes(&pending->fields, message->message_id);
    wire_add_bytes(&pending->fields, message->headers);
    buffer_add(&pending->fields, message->body);
    *fifo_push(&publisher->pending) = pending;
    timer_ensure_started(publisher->send_timer, 0);
}

void confirmed_publisher_cancel(struct confirmed_publisher *publisher, const void *context)
{
    struct pending_publish *pending;
    for (size_t i = 0; (pending = get_pending(publisher, i)); i++)
        if (pending->context == context)
            pending->done = nullptr;
}
