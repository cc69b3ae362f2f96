#include "gerouter/pull/pull_consumers.h"

#include "common/core/broker/connect.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum { SUBSCRIPTION_CHECK_MS = 250 };

struct pull_consumers {
    struct daemon *daemon;
    struct broker_connection *connection;
    struct dead_letter_queue *dead;
    struct lock_reporter *reporter;
    struct map by_queue;
    struct timer *idle_timer, *subscription_timer;
    bool is_draining;
};

static void close_idle(void *context)
{
    struct pull_consumers *consumers = context;
    MAP_FOREACH (struct pull_consumer, consumer, &consumers->by_queue)
        if (pull_consumer_is_idle(consumer))
            pull_consumer_destroy(map_remove(&consumers->by_queue, MAP_KEY_OF(consumer)));
    if (consumers->by_queue.count > 0)
        timer_start(consumers->idle_timer, MINUTE_MS);
}

static void check_subscriptions(void *context)
{
    struct pull_consumers *consumers = context;
    MAP_FOREACH (struct pull_consumer, consumer, &consumers->by_queue)
        pull_locks_check_subscription(pull_consumer_get_locks(consumer));
    if (consumers->by_queue.count > 0)
        timer_start(consumers->subscription_timer, SUBSCRIPTION_CHECK_MS);
}

struct pull_consumers *pull_consumers_create(struct daemon *daemon)
{
    struct pull_consumers *consumers = memory_new(sizeof *consumers);
    consumers->daemon = daemon;
    consumers->idle_timer = timer_new(daemon->loop, close_idle, consumers);
    consumers->subscription_timer = timer_new(daemon->loop, check_subscriptions, consumers);
    return consumers;
}

void pull_consumers_destroy(struct pull_consumers *consumers)
{
    MAP_FOREACH (struct pull_consumer, consumer, &consumers->by_queue)
        pull_consumer_destroy(consumer);
    map_free(&consumers->by_queue, nullptr);
    dead_letter_queue_destroy(consumers->dead);
    lock_reporter_destroy(consumers->reporter);
    timer_free(consumers->subscription_timer);
    broker_connection_destroy(consumers->connection);
    timer_free(consumers->idle_timer);
    free(consumers);
}

struct pull_consumer *pull_consumers_get(struct pull_consumers *consumers, const struct subscription *subscription)
{
    struct daemon *daemon = consumers->daemon;
    if (!consumers->connection) {
        consumers->connection =
            connect_to_broker(daemon->loop, &live_config_get_model(daemon->live_config)->brokers[0], "pull");
        consumers->dead = dead_letter_queue_create(daemon->loop, daemon->writer, daemon->journal);
        consumers->reporter = lock_reporter_create(consumers->connection, daemon->journal);
    }
    struct pull_consumer *consumer = map_get(&consumers->by_queue, span_of(subscription->queue));
    if (!consumer) {
        consumer =
            pull_consumer_create(daemon, consumers->connection, consumers->dead, consumers->reporter, subscription);
        map_put(&consumers->by_queue, span_of(subscription->queue), consumer);
        timer_ensure_started(consumers->idle_timer, MINUTE_MS);
        timer_ensure_started(consumers->subscription_timer, SUBSCRIPTION_CHECK_MS);
    }
    pull_locks_check_subscription(pull_consumer_get_locks(consumer));
    if (consumers->is_draining)
        pull_consumer_drain(consumer);
    return consumer;
}

void pull_consumers_drain(struct pull_consumers *consumers)
{
    consumers->is_draining = true;
    MAP_FOREACH (struct pull_consumer, consumer, &consumers->by_queue)
        pull_consumer_drain(consumer);
}
