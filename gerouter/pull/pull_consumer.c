#include "gerouter/pull/pull_consumer.h"

#include <sys/param.h>

#include "common/core/api/json_response.h"
#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum {
    BATCH_DELAY_MS = 5, /* wait after a response's first event, to batch those that follow */
    MIN_WAIT_MS = 1000, /* so that a backlog is found even while the connection is opening */
    DISCONNECT_CHECK_MS = 1000,
};

struct pull_waiter {
    TAILQ_ENTRY(pull_waiter) link;
    struct pull_consumer *consumer;
    struct http_request *request;
    size_t max_events;
    int64_t deadline_ms;
    struct timer *timer;
};

enum pull_consumer_state { PULL_CONSUMER_IDLE, PULL_CONSUMER_CONSUMING, PULL_CONSUMER_STOPPING };

struct pull_consumer {
    uv_loop_t *loop;
    char *queue;
    struct broker_connection *connection;
    struct channel *channel;
    struct pull_locks *locks;
    TAILQ_HEAD(, pull_waiter) waiters;
    enum pull_consumer_state state;
    size_t credit; /* how many more messages the current AMQP consumer may receive */
    struct timer *batch_timer;
    bool is_draining;
};

static void serve_waiters(void *context);

static void remove_waiter(struct pull_waiter *waiter)
{
    TAILQ_REMOVE(&waiter->consumer->waiters, waiter, link);
    timer_free(waiter->timer);
    free(waiter);
}

/* A disconnected client gets no events, because they would stay locked until they expire. */
static void respond_to_waiter(struct pull_waiter *waiter)
{
    struct pull_consumer *consumer = waiter->consumer;
    AUTO_BUFFER json = {};
    buffer_add_text(&json, "{\"value\":[");
    if (!http_request_is_abandoned(waiter->request))
        pull_locks_lock_events(consumer->locks, waiter->max_events, &json);
    buffer_add_text(&json, "]}");
    if (channel_is_ready(consumer->channel) || consumer->is_draining)
        json_response_send(waiter->request, 200, buffer_span(&json));
    else
        json_response_send_grid_error(waiter->request, 503, "the broker, which holds the events, is unavailable");
    remove_waiter(waiter);
}

static void on_stopped(void *context)
{
    struct pull_consumer *consumer = context;
    consumer->state = PULL_CONSUMER_IDLE;
    serve_waiters(consumer);
}

static void stop_consuming(void *context)
{
    struct pull_consumer *consumer = context;
    timer_stop(consumer->batch_timer);
    if (consumer->state != PULL_CONSUMER_CONSUMING)
        return;
    consumer->state = PULL_CONSUMER_STOPPING;
    channel_cancel(consumer->channel, on_stopped, consumer);
}

static void serve_waiters(void *context)
{
    struct pull_consumer *consumer = context;
    struct pull_waiter *first = TAILQ_FIRST(&consumer->waiters);
    if (!first)
        stop_consuming(consumer);
    if (consumer->state != PULL_CONSUMER_IDLE)
        return;
    for (struct pull_waiter *next; first && pull_locks_have_unclaimed(consumer->locks); first = next) {
        next = TAILQ_NEXT(first, link);
        respond_to_waiter(first);
    }
    size_t capacity = pull_locks_get_capacity(consumer->locks);
    if (!first || capacity == 0 || !channel_is_ready(consumer->channel))
        return;
    consumer->state = PULL_CONSUMER_CONSUMING;
    consumer->credit = MIN(first->max_events, capacity);
    channel_consume(consumer->channel, consumer->queue, (uint16_t)consumer->credit);
}

static void on_waiter_timer(void *context)
{
    struct pull_waiter *waiter = context;
    struct pull_consumer *consumer = waiter->consumer;
    int64_t left_ms = waiter->deadline_ms - (int64_t)uv_now(consumer->loop);
    if (left_ms > 0 && !http_request_is_abandoned(waiter->request)) {
        timer_start(waiter->timer, MIN(left_ms, DISCONNECT_CHECK_MS));
        return;
    }
    if (waiter == TAILQ_FIRST(&consumer->waiters))
        stop_consuming(consumer);
    respond_to_waiter(waiter);
    serve_waiters(consumer);
}

static void on_prepare(void *context, struct channel *channel)
{
    const struct pull_consumer *consumer = context;
    channel_declare_queue(channel, &(struct queue){.name = consumer->queue, .kind = QUEUE_SHARED});
}

static void on_message(void *context, const struct message *message)
{
    struct pull_consumer *consumer = context;
    if (consumer->credit > 0)
        consumer->credit--;
    /* Cancel before settling any message, or the broker would send a replacement. */
    if (consumer->credit == 0 || pull_locks_get_capacity(consumer->locks) == 0)
        stop_consuming(consumer);
    else if (consumer->state == PULL_CONSUMER_CONSUMING)
        timer_ensure_started(consumer->batch_timer, BATCH_DELAY_MS);
    pull_locks_add_message(consumer->locks, message);
    if (consumer->state == PULL_CONSUMER_IDLE)
        serve_waiters(consumer);
}

static void on_lost(void *context, int, const char *)
{
    struct pull_consumer *consumer = context;
    consumer->state = PULL_CONSUMER_IDLE;
    pull_locks_clear(consumer->locks);
}

struct pull_consumer *pull_consumer_create(struct daemon *daemon, struct broker_connection *connection,
                                           struct dead_letter_queue *dead, struct lock_reporter *reporter,
                                           const struct subscription *subscription)
{
    static const struct channel_handlers handlers = {
        .prepare = on_prepare, .ready = serve_waiters, .message = on_message, .lost = on_lost};
    struct pull_consumer *consumer = memory_new(sizeof *consumer);
    consumer->loop = daemon->loop;
    consumer->queue = memory_copy_text(subscription->queue);
    consumer->connection = connection;
    consumer->channel = channel_create(connection, &handlers, consumer);
    consumer->locks = pull_locks_create(
        &(struct pull_locks_dependencies){daemon, consumer->channel, dead, reporter, serve_waiters, consumer},
        subscription);
    consumer->batch_timer = timer_new(daemon->loop, stop_consuming, consumer);
    TAILQ_INIT(&consumer->waiters);
    return consumer;
}

void pull_consumer_destroy(struct pull_consumer *consumer)
{
    TAILQ_FOREACH_SAFE (waiter, &consumer->waiters, link)
        remove_waiter(waiter);
    pull_locks_destroy(consumer->locks);
    channel_destroy(consumer->channel);
    timer_free(consumer->batch_timer);
    free(consumer->queue);
    free(consumer);
}

void pull_consumer_receive(struct pull_consumer *consumer, struct http_request *request, size_t max_events,
                           int64_t wait_ms)
{
    struct pull_waiter *waiter = memory_new(sizeof *waiter);
    *waiter = (struct pull_waiter){.consumer = consumer,
                                   .request = request,
                                   .max_events = max_events,
                                   .deadline_ms = (int64_t)uv_now(consumer->loop) + wait_ms,
                                   .timer = timer_new(consumer->loop, on_waiter_timer, waiter)};
    TAILQ_INSERT_TAIL(&consumer->waiters, waiter, link);
    timer_start(waiter->timer, MIN_WAIT_MS);
    if (consumer->is_draining)
        respond_to_waiter(waiter);
    else
        serve_waiters(consumer);
}

struct pull_locks *pull_consumer_get_locks(struct pull_consumer *consumer)
{
    return consumer->locks;
}

void pull_consumer_flush(struct pull_consumer *consumer)
{
    broker_connection_flush(consumer->connection);
}

void pull_consumer_drain(struct pull_consumer *consumer)
{
    consumer->is_draining = true;
    stop_consuming(consumer);
    pull_locks_release_unclaimed(consumer->locks);
    TAILQ_FOREACH_SAFE (waiter, &consumer->waiters, link)
        respond_to_waiter(waiter);
}

bool pull_consumer_is_idle(const struct pull_consumer *consumer)
{
    return TAILQ_EMPTY(&consumer->waiters) && pull_locks_are_empty(consumer->locks);
}
