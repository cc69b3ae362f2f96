#include "webr-dispatch/dead/index_sync.h"

#include <sys/param.h>

#include "common/core/broker/topology.h"
#include "common/lib/base/backoff.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum {
    DEBOUNCE_MS = 1000,
    CHEAP_MS = 100,
    COOLDOWN_FACTOR = 4,
    RECEIVE_TIMEOUT_MS = 3000,
};

static constexpr struct backoff retry_backoff = {.first_ms = 50, .max_ms = 5000};
/* Bounds how many messages the broker reads into memory at once. */
enum { LETTERS_PER_CONSUMER = 500 };
enum { COPY_DELAY_MS = 200, POLL_INTERVAL_MS = 2000 };
/* A sweep this small needs no cooldown: its duration is broker latency, not work. */
enum { CHEAP_COUNT = 100, CHEAP_SIZE = 4 << 20 };
/* How many times one sweep is extended to dead letters that arrived while it ran. */
enum { MAX_EXTENSIONS = 4 };

enum sweep_phase { SWEEP_PHASE_IDLE, SWEEP_PHASE_COUNTING, SWEEP_PHASE_CONSUMING, SWEEP_PHASE_VERIFYING };

struct index_sync {
    struct dead_index *index;
    struct index_sync_handlers handlers;
    struct channel *channel;
    struct timer *sweep_timer, *timeout_timer, *poll_timer;
    enum sweep_phase phase;
    bool is_stale, is_urgent;
    uint32_t expected_count, requested_count, received_count, kept_count;
    size_t received_size;
    uint32_t consumer_count, extension_count;
    uint32_t known_count; /* messages that the last complete sweep left in the queue */
    int64_t started_ms, cooldown_end_ms, retry_ms;
    int64_t due_ms; /* when `sweep_timer` fires */
};

static void schedule_sweep(struct index_sync *sync, int64_t min_delay_ms)
{
    int64_t now_ms = clock_get_steady_ms(), remaining_ms = sync->cooldown_end_ms - now_ms;
    int64_t delay_ms = MAX(remaining_ms, min_delay_ms);
    if (!sync->is_stale || (timer_is_running(sync->sweep_timer) && sync->due_ms <= now_ms + delay_ms))
        return;
    sync->due_ms = now_ms + delay_ms;
    timer_start(sync->sweep_timer, delay_ms);
}

static void stop_sweep(struct index_sync *sync, int64_t min_delay_ms)
{
    if (sync->phase >= SWEEP_PHASE_CONSUMING) {
        int64_t now_ms = clock_get_steady_ms(), duration_ms = now_ms - sync->started_ms;
        bool is_cheap =
            duration_ms <= CHEAP_MS || (sync->received_count <= CHEAP_COUNT && sync->received_size <= CHEAP_SIZE);
        sync->cooldown_end_ms = now_ms + (is_cheap ? 0 : duration_ms * COOLDOWN_FACTOR);
        dead_index_commit(sync->index);
        channel_restart(sync->channel);
    }
    sync->phase = SWEEP_PHASE_IDLE;
    timer_stop(sync->timeout_timer);
    schedule_sweep(sync, min_delay_ms);
    sync->handlers.stopped(sync->handlers.context);
}

/* The backoff has jitter, so that two dispatchers do not collide again. */
static void retry_sweep(void *context)
{
    struct index_sync *sync = context;
    sync->is_stale = true;
    sync->retry_ms = backoff_get_next_ms(retry_backoff, sync->retry_ms);
    sync->is_urgent &= sync->retry_ms < DEBOUNCE_MS / 2;
    stop_sweep(sync, sync->retry_ms + (int64_t)(crypto_get_random_number() % (uint64_t)sync->retry_ms));
}

static void finish_sweep(struct index_sync *sync, bool is_exhaustive)
{
    sync->is_stale |= dead_index_end_sweep(sync->index);
    if (!dead_index_commit(sync->index)) {
        retry_sweep(sync);
        return;
    }
    sync->known_count = sync->kept_count;
    sync->retry_ms = 0;
    sync->is_urgent = false;
    sync->handlers.swept(sync->handlers.context, is_exhaustive);
    stop_sweep(sync, DEBOUNCE_MS);
}

static void add_consumer(struct index_sync *sync, uint32_t prefetch)
{
    sync->consumer_count++;
    channel_consume(sync->channel, TOPOLOGY_DEAD, (uint16_t)prefetch);
}

/* Unacknowledged messages exhaust a consumer's prefetch, so each further batch needs another consumer. */
static void request_messages(struct index_sync *sync)
{
    uint32_t count = sync->expected_count - sync->requested_count;
    count = MIN(count, LETTERS_PER_CONSUMER);
    sync->requested_count += count;
    add_consumer(sync, count);
}

/* A count that times out in the broker is 0 messages and 0 consumers, so require exactly this sweep's consumers. */
static void on_recounted(void *context, uint32_t messages, uint32_t consumers)
{
    struct index_sync *sync = context;
    if (consumers != sync->consumer_count) {
        retry_sweep(sync);
    } else if (messages > 0 && sync->extension_count++ < MAX_EXTENSIONS) {
        sync->phase = SWEEP_PHASE_CONSUMING;
        sync->requested_count = sync->received_count;
        sync->expected_count = sync->received_count + messages;
        request_messages(sync);
    } else {
        sync->is_stale |= messages > 0;
        finish_sweep(sync, messages == 0);
    }
}

static void recount_queue(void *context)
{
    struct index_sync *sync = context;
    channel_count_messages(sync->channel, TOPOLOGY_DEAD, on_recounted, sync);
}

/* A quorum queue may answer a count before an earlier basic.consume, so wait for consume-ok first. */
static void verify_count(struct index_sync *sync)
{
    sync->phase = SWEEP_PHASE_VERIFYING;
    channel_await_replies(sync->channel, recount_queue, sync);
}

static void on_message(void *context, const struct message *message)
{
    struct index_sync *sync = context;
    struct occurrence_id replay_id;
    enum sweep_match match = dead_index_observe_message(sync->index, message, &replay_id);
    if (sync->handlers.should_remove(sync->handlers.context, message, match, occurrence_id_span(&replay_id)))
        channel_ack_lazily(sync->channel, message->tag);
    else
        sync->kept_count++;
    timer_start(sync->timeout_timer, RECEIVE_TIMEOUT_MS);
    sync->received_count++;
    sync->received_size += message->body.size;
    if (sync->phase == SWEEP_PHASE_VERIFYING)
        return;
    if (sync->received_count == sync->expected_count) {
        verify_count(sync);
    } else if (sync->received_count == sync->requested_count) {
        dead_index_commit(sync->index);
        request_messages(sync);
    }
}

static void on_counted(void *context, uint32_t messages, uint32_t consumers)
{
    struct index_sync *sync = context;
    if (consumers > 0) {
        if (sync->is_stale || sync->is_urgent)
            retry_sweep(sync);
        else
            stop_sweep(sync, 0);
        return;
    }
    sync->is_stale |= messages != sync->known_count;
    if (!sync->is_stale || clock_get_steady_ms() < sync->cooldown_end_ms) {
        sync->is_urgent = false;
        stop_sweep(sync, 0);
        return;
    }
    timer_stop(sync->sweep_timer);
    sync->is_stale = false;
    sync->expected_count = messages;
    sync->received_size = 0;
    sync->requested_count = sync->received_count = sync->kept_count = 0;
    sync->consumer_count = sync->extension_count = 0;
    dead_index_begin_sweep(sync->index);
    dead_index_commit(sync->index);
    sync->phase = SWEEP_PHASE_CONSUMING;
    sync->started_ms = clock_get_steady_ms();
    timer_start(sync->timeout_timer, RECEIVE_TIMEOUT_MS);
    if (messages > 0) {
        request_messages(sync);
    } else {
        add_consumer(sync, 1);
        verify_count(sync);
    }
}

static void count_queue(void *context)
{
    struct index_sync *sync = context;
    if (sync->phase != SWEEP_PHASE_IDLE || !channel_is_ready(sync->channel))
        return;
    sync->phase = SWEEP_PHASE_COUNTING;
    channel_count_messages(sync->channel, TOPOLOGY_DEAD, on_counted, sync);
}

static void poll_count(void *context)
{
    struct index_sync *sync = context;
    timer_start(sync->poll_timer, POLL_INTERVAL_MS);
    if (!timer_is_running(sync->sweep_timer))
        count_queue(sync);
}

static void on_prepare(void *, struct channel *channel)
{
    channel_declare_queue(channel, &topology_dead);
}

static void on_ready(void *context)
{
    struct index_sync *sync = context;
    if (sync->is_urgent)
        count_queue(sync);
    else
        schedule_sweep(sync, 0);
}

static void on_lost(void *context, int, const char *)
{
    struct index_sync *sync = context;
    dead_index_commit(sync->index);
    sync->phase = SWEEP_PHASE_IDLE;
    retry_sweep(sync);
}

struct index_sync *index_sync_create(uv_loop_t *loop, struct broker_connection *connection, struct dead_index *index,
                                     const struct index_sync_handlers *sync_handlers)
{
    static const struct channel_handlers handlers = {
        .prepare = on_prepare, .ready = on_ready, .message = on_message, .lost = on_lost};
    struct index_sync *sync = memory_new(sizeof *sync);
    *sync = (struct index_sync){.index = index,
                                .handlers = *sync_handlers,
                                .poll_timer = timer_new(loop, poll_count, sync),
                                .channel = channel_create(connection, &handlers, sync),
                                .sweep_timer = timer_new(loop, count_queue, sync),
                                .timeout_timer = timer_new(loop, retry_sweep, sync),
                                .is_stale = true};
    timer_start(sync->poll_timer, POLL_INTERVAL_MS);
    return sync;
}

void index_sync_destroy(struct index_sync *sync)
{
    channel_destroy(sync->channel);
    timer_free(sync->poll_timer);
    timer_free(sync->sweep_timer);
    timer_free(sync->timeout_timer);
    free(sync);
}

void index_sync_notify_change(struct index_sync *sync)
{
    sync->is_stale = true;
    schedule_sweep(sync, DEBOUNCE_MS);
}

void index_sync_notify_dead_letter(struct index_sync *sync)
{
    sync->is_stale = true;
    schedule_sweep(sync, MAX(sync->retry_ms, COPY_DELAY_MS));
}

void index_sync_force_sweep(struct index_sync *sync)
{
    sync->is_stale = sync->is_urgent = true;
    if (sync->phase >= SWEEP_PHASE_CONSUMING)
        stop_sweep(sync, 0);
    sync->cooldown_end_ms = 0;
    count_queue(sync);
}

void index_sync_refresh(struct index_sync *sync)
{
    sync->is_urgent = true;
    count_queue(sync);
}

bool index_sync_is_busy(const struct index_sync *sync)
{
    return sync->phase != SWEEP_PHASE_IDLE || sync->is_urgent;
}
