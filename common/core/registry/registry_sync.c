#include "common/core/registry/registry_sync.h"

#include "common/core/broker/topology.h"
#include "common/lib/amqp/stream.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum {
    SYNC_TIMEOUT_MS = 1900,
    /* The minimum time between probes, since any unauthenticated request with a wrong key causes a probe. */
    PROBE_INTERVAL_MS = 25,
};

enum registry_sync_stage { STAGE_QUEUED, STAGE_PROBING, STAGE_HAS_OFFSET };

struct registry_sync_waiter {
    TAILQ_ENTRY(registry_sync_waiter) link;
    enum registry_sync_stage stage;
    int64_t offset; /* in STAGE_HAS_OFFSET */
    int64_t deadline_ms;
    void (*done)(void *context, bool is_current);
    void *context;
};

struct registry_sync {
    struct broker_connection *connection;
    bool (*has_offset)(void *context, int64_t offset);
    void (*stalled)(void *context);
    void *context;
    TAILQ_HEAD(registry_sync_waiters, registry_sync_waiter) waiters; /* oldest first, and therefore sorted by stage */
    struct channel *probe; /* reads the stream's last offset; waits for as long as the stream is empty or unreachable */
    int64_t last_offset;   /* the highest that `probe` has read, or -1 */
    struct timer *check_timer, *probe_timer;
};

static void on_last_chunk_read(void *context, uint32_t, uint32_t)
{
    struct registry_sync *sync = context;
    channel_destroy(sync->probe);
    sync->probe = nullptr;
    struct registry_sync_waiter *waiter;
    TAILQ_FOREACH (waiter, &sync->waiters, link) {
        if (waiter->stage == STAGE_PROBING) {
            waiter->stage = STAGE_HAS_OFFSET;
            waiter->offset = sync->last_offset;
        }
    }
    timer_start(sync->probe_timer, PROBE_INTERVAL_MS);
    timer_start(sync->check_timer, 0);
}

static void on_prepare(void *context, struct channel *channel)
{
    struct registry_sync *sync = context;
    sync->last_offset = -1;
    channel_declare_queue(channel, &topology_registry);
    channel_consume_stream(channel, topology_registry.name, UINT16_MAX, STREAM_LAST_CHUNK);
}

static void on_message(void *context, const struct message *message)
{
    struct registry_sync *sync = context;
    /* A chunk has no end marker, but the broker sends the whole chunk before it replies to another request. */
    if (sync->last_offset < 0)
        channel_count_messages(sync->probe, topology_registry.name, on_last_chunk_read, sync);
    sync->last_offset = stream_get_offset(message);
}

static void start_probe(void *context)
{
    static const struct channel_handlers handlers = {.prepare = on_prepare, .message = on_message};
    struct registry_sync *sync = context;
    const struct registry_sync_waiter *newest = TAILQ_LAST(&sync->waiters, registry_sync_waiters);
    if (sync->probe || !sync->connection || !newest || newest->stage != STAGE_QUEUED)
        return;
    struct registry_sync_waiter *waiter;
    TAILQ_FOREACH (waiter, &sync->waiters, link)
        if (waiter->stage == STAGE_QUEUED)
            waiter->stage = STAGE_PROBING;
    sync->probe = channel_create(sync->connection, &handlers, sync);
}

static void check_waiters(void *context)
{
    struct registry_sync *sync = context;
    for (struct registry_sync_waiter *first; (first = TAILQ_FIRST(&sync->waiters));) {
        bool is_current =
            !sync->connection || (first->stage == STAGE_HAS_OFFSET && sync->has_offset(sync->context, first->offset));
        int64_t remaining_ms = first->deadline_ms - clock_get_steady_ms();
        if (!is_current && remaining_ms > 0) {
            timer_start(sync->check_timer, remaining_ms);
            return;
        }
        if (!is_current && first->stage == STAGE_HAS_OFFSET)
            sync->stalled(sync->context);
        struct registry_sync_waiter waiter = *first;
        TAILQ_REMOVE(&sync->waiters, first, link);
        free(first);
        waiter.done(waiter.context, is_current);
    }
}

struct registry_sync *registry_sync_create(uv_loop_t *loop, struct broker_connection *connection,
                                           bool (*has_offset)(void *context, int64_t offset),
                                           void (*stalled)(void *context), void *context)
{
    struct registry_sync *sync = memory_new(sizeof *sync);
    *sync = (struct registry_sync){
        .connection = connection, .has_offset = has_offset, .stalled = stalled, .context = context};
    TAILQ_INIT(&sync->waiters);
    sync->check_timer = timer_new(loop, check_waiters, sync);
    sync->probe_timer = timer_new(loop, start_probe, sync);
    return sync;
}

void registry_sync_destroy(struct registry_sync *sync)
{
    if (!sync)
        return;
    TAILQ_FOREACH_SAFE (waiter, &sync->waiters, link)
        free(waiter);
    channel_destroy(sync->probe);
    timer_free(sync->check_timer);
    timer_free(sync->probe_timer);
    free(sync);
}

void registry_sync_await(struct registry_sync *sync, void (*done)(void *context, bool is_current), void *context)
{
    struct registry_sync_waiter *waiter = memory_new(sizeof *waiter);
    *waiter = (struct registry_sync_waiter){
        .deadline_ms = clock_get_steady_ms() + SYNC_TIMEOUT_MS, .done = done, .context = context};
    TAILQ_INSERT_TAIL(&sync->waiters, waiter, link);
    timer_ensure_started(sync->probe_timer, 0);
    timer_ensure_started(sync->check_timer, 0);
}

void registry_sync_notify_progress(struct registry_sync *sync)
{
    if (!TAILQ_EMPTY(&sync->waiters))
        timer_start(sync->check_timer, 0);
}
