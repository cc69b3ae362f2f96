#include "common/core/registry/compactor.h"

#include <sys/param.h>

#include "common/core/broker/topology.h"
#include "common/lib/amqp/channel.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

enum {
    IDLE_MS = 3000,
    /* Two dispatchers that compact at once lose nothing, but repeat the work. */
    JITTER_MS = 1000,
    MIN_INTERVAL_MS = 20000,
    MAX_DELAY_MS = 600000,
};

struct compactor {
    struct broker_connection *connection;
    struct compactor_handlers handlers;
    struct timer *timer;
    struct channel *channel;          /* while a compaction runs */
    int64_t earliest_ms, deadline_ms; /* steady time */
    bool is_deleting;
};

static void close_channel(struct compactor *compactor)
{
    channel_destroy(compactor->channel);
    compactor->channel = nullptr;
    compactor->is_deleting = false;
}

static void on_finished(void *context)
{
    struct compactor *compactor = context;
    close_channel(compactor);
    compactor->handlers.deleted(compactor->handlers.context);
}

static void on_lost(void *context, int, const char *reason)
{
    log_warning("the compaction of %s was interrupted: %s; it is repeated if necessary", topology_registry.name,
                reason);
    on_finished(context);
}

static void on_ready(void *context)
{
    struct compactor *compactor = context;
    if (broker_connection_is_blocked(compactor->connection) ||
        !compactor->handlers.prepare(compactor->handlers.context)) {
        close_channel(compactor);
        compactor_schedule(compactor);
        return;
    }
    log_info("compacting %s to remove deleted and replaced secrets", topology_registry.name);
    compactor->is_deleting = true;
    channel_delete_queue(compactor->channel, topology_registry.name);
    channel_await_replies(compactor->channel, on_finished, compactor);
}

static void start_compaction(void *context)
{
    static const struct channel_handlers handlers = {.ready = on_ready, .lost = on_lost};
    struct compactor *compactor = context;
    compactor->earliest_ms = clock_get_steady_ms() + MIN_INTERVAL_MS;
    compactor->channel = channel_create(compactor->connection, &handlers, compactor);
}

struct compactor *compactor_create(uv_loop_t *loop, struct broker_connection *connection,
                                   const struct compactor_handlers *handlers)
{
    struct compactor *compactor = memory_new(sizeof *compactor);
    *compactor = (struct compactor){.connection = connection, .handlers = *handlers};
    compactor->timer = timer_new(loop, start_compaction, compactor);
    return compactor;
}

void compactor_destroy(struct compactor *compactor)
{
    if (!compactor)
        return;
    close_channel(compactor);
    timer_free(compactor->timer);
    free(compactor);
}

void compactor_schedule(struct compactor *compactor)
{
    if (!compactor || compactor->channel)
        return;
    int64_t now_ms = clock_get_steady_ms();
    if (!timer_is_running(compactor->timer))
        compactor->deadline_ms = now_ms + MAX_DELAY_MS;
    int64_t start_ms = MAX(MIN(now_ms + IDLE_MS, compactor->deadline_ms), compactor->earliest_ms);
    timer_start(compactor->timer, MAX(start_ms - now_ms, 0) + (int64_t)(crypto_get_random_number() % JITTER_MS));
}

void compactor_cancel(struct compactor *compactor)
{
    if (!compactor)
        return;
    timer_stop(compactor->timer);
    if (!compactor->is_deleting)
        close_channel(compactor);
}
