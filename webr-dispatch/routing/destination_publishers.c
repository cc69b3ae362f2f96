#include "webr-dispatch/routing/destination_publishers.h"

#include <assert.h>

#include "common/core/broker/topology.h"
#include "common/core/event/pack.h"
#include "common/lib/base/backoff.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/metrics/metrics.h"
#include "webr-dispatch/routing/publish_windows.h"
#include "webr-dispatch/routing/send_queues.h"

enum {
    TIMEOUT_CHECK_MS = 250,
    IDLE_CHECK_MS = 5000,
    STALL_MS = 1000, /* deliveries are spooled after this long without a reply from the broker */
    CONFIRM_TIMEOUT_MS = 3000,
    ISOLATED_CONFIRM_TIMEOUT_MS = 10000,
    /* A confirm timeout is extended by the time that the unconfirmed bytes take at this rate. */
    MIN_BYTES_PER_MS = 1024,
    CLAIM_WAIT_MS = 250,
    ISOLATION_MS = 10000, /* measured from the last failure */
    SHRINK_AFTER_MS = 5000,
    /* Removing a publisher ends the destination's epoch, and each occupies a worker ledger row for 90 days. */
    REMOVE_AFTER_MS = 24 * 60 * 60 * 1000,
    FLUSH_TIMEOUT_MS = 10000,
};
/* A spool of at most this many packs is not appended to, so that a recovered queue gets its packs directly again. */
enum { SHORT_SPOOL_PACKS = 4 };

static constexpr struct backoff retry_backoff = {.first_ms = 750, .max_ms = 2000};

enum publisher_state {
    PUBLISHER_IDLE,
    PUBLISHER_DECLARING,
    PUBLISHER_DUE,
    PUBLISHER_SENT,
    PUBLISHER_RETRYING,
    PUBLISHER_BLOCKED_BY_CLAIM, /* another dispatcher has earlier packs in its spool */
};

struct destination_publisher {
    struct destination_publishers *parent;
    char *destination, *queue_name;
    struct send_queue *queue;
    enum publisher_state state;
    int64_t state_ms; /* when `state` was entered; reset while the whole broker is unavailable */
    /* A dedicated channel for declaring, and for publishing while isolated: a hung queue can block a channel. */
    struct channel *channel;
    bool is_declared, is_isolated, is_stalled, has_retried;
    char *failure;
    int64_t failed_ms, retry_ms;
    struct window_entry window_entry; /* in a window in PUBLISHER_DUE and PUBLISHER_SENT */
    struct pack_range sent;
    size_t sent_size;
    int64_t timeout_ms;
};

struct destination_publishers {
    struct daemon *daemon;
    struct send_queues *queues;
    struct channel *shared_channel;
    bool is_shared_channel_stale; /* see PUBLISH_REFUSED */
    struct map by_destination;
    struct publish_window windows[WINDOW_COUNT];
    struct timer *send_timer, *timeout_timer, *idle_timer;
    int64_t checked_ms, flush_end_ms;
};

static void open_channel(struct destination_publisher *publisher);

static int64_t get_now_ms(const struct destination_publishers *publishers)
{
    return (int64_t)uv_now(publishers->daemon->loop);
}

static void set_state(struct destination_publisher *publisher, enum publisher_state state)
{
    struct destination_publishers *publishers = publisher->parent;
    if (state != PUBLISHER_SENT)
        publish_window_remove(&publisher->window_entry);
    if (publisher->state == PUBLISHER_SENT || state == PUBLISHER_DUE)
        timer_start(publishers->send_timer, 0);
    publisher->state = state;
    publisher->state_ms = get_now_ms(publishers);
    if (state != PUBLISHER_IDLE)
        timer_ensure_started(publishers->timeout_timer, TIMEOUT_CHECK_MS);
}

/* While the whole broker is unavailable, the deliveries stay in memory, which applies backpressure to the consumers. */
static void spool_if_delayed(void *context)
{
    struct destination_publisher *publisher = context;
    bool is_delayed = publisher->failure || publisher->is_stalled ||
                      send_queue_count_spooled_packs(publisher->queue) > SHORT_SPOOL_PACKS;
    if (is_delayed && broker_connection_can_publish(publisher->parent->daemon->writer))
        send_queue_request_spooling(publisher->queue);
}

static void set_failure(struct destination_publisher *publisher, const char *failure)
{
    if (!publisher->failure)
        log_warning("%s takes no packs: %s; its deliveries wait in the spool", publisher->queue_name, failure);
    free(publisher->failure);
    publisher->failure = memory_copy_text(failure);
    publisher->failed_ms = get_now_ms(publisher->parent);
    spool_if_delayed(publisher);
}

static void clear_failure(struct destination_publisher *publisher)
{
    free(publisher->failure);
    publisher->failure = nullptr;
    publisher->is_stalled = publisher->has_retried = false;
    publisher->retry_ms = 0;
}

static void close_channel(struct destination_publisher *publisher)
{
    channel_destroy(publisher->channel);
    publisher->channel = nullptr;
}

/* Selects the next state of `publisher`, which has no pack in flight, from its queued deliveries. */
static void schedule_publisher(struct destination_publisher *publisher)
{
    if (send_queue_is_empty(publisher->queue)) {
        clear_failure(publisher);
        set_state(publisher, PUBLISHER_IDLE);
    } else if (!publisher->is_declared) {
        set_state(publisher, PUBLISHER_DECLARING);
        open_channel(publisher);
    } else {
        set_state(publisher, PUBLISHER_DUE);
        enum publish_window_kind kind = send_queue_is_next_large(publisher->queue) ? WINDOW_LARGE : WINDOW_ORDINARY;
        publish_window_add(&publisher->parent->windows[publisher->is_isolated ? WINDOW_ISOLATED : kind],
                           &publisher->window_entry, publisher->state_ms);
    }
}

/* Retries on a new dedicated channel: immediately the first time, and then with backoff. */
static void isolate_publisher(struct destination_publisher *publisher, const char *failure)
{
    close_channel(publisher);
    publisher->is_declared = false;
    publisher->is_isolated = true;
    set_failure(publisher, failure);
    if (publisher->has_retried) {
        publisher->retry_ms = backoff_get_next_ms(retry_backoff, publisher->retry_ms);
        set_state(publisher, PUBLISHER_RETRYING);
    } else {
        schedule_publisher(publisher);
    }
    publisher->has_retried = true;
}

static void end_isolation_if_due(struct destination_publisher *publisher)
{
    if (publisher->is_isolated && get_now_ms(publisher->parent) - publisher->failed_ms > ISOLATION_MS) {
        publisher->is_isolated = false;
        close_channel(publisher);
    }
}

static void on_channel_prepare(void *context, struct channel *channel)
{
    const struct destination_publisher *publisher = context;
    topology_declare_destination(channel, publisher->destination);
}

static void on_channel_ready(void *context)
{
    struct destination_publisher *publisher = context;
    if (!publisher->is_isolated)
        close_channel(publisher);
    publisher->is_declared = true;
    schedule_publisher(publisher);
}

static void on_channel_lost(void *context, int code, const char *reason)
{
    struct destination_publisher *publisher = context;
    publisher->is_declared = false;
    if (publisher->state == PUBLISHER_IDLE) {
        publisher->is_isolated = false;
        close_channel(publisher);
    } else if (publisher->state != PUBLISHER_DECLARING) {
        set_state(publisher, PUBLISHER_DECLARING);
    } else if (publisher->is_stalled && code != 0) { /* a newly created queue may refuse briefly */
        set_failure(publisher, reason);
    }
}

static void open_channel(struct destination_publisher *publisher)
{
    static const struct channel_handlers handlers = {
        .prepare = on_channel_prepare, .ready = on_channel_ready, .lost = on_channel_lost};
    close_channel(publisher);
    publisher->channel = channel_create(publisher->parent->daemon->writer, &handlers, publisher);
}

static void on_outcome(void *context, enum publish_outcome outcome)
{
    struct destination_publisher *publisher = context;
    assert(publisher->state == PUBLISHER_SENT);
    if (outcome == PUBLISH_CONFIRMED) {
        if (publisher->failure)
            log_info("%s takes packs again", publisher->queue_name);
        clear_failure(publisher);
        send_queue_confirm(publisher->queue, publisher->sent);
        end_isolation_if_due(publisher);
        schedule_publisher(publisher);
    } else if (outcome == PUBLISH_TOO_LARGE) {
        send_queue_mark_too_large(publisher->queue, publisher->sent, publisher->sent_size);
    } else if (publish_is_declined(outcome)) {
        publisher->parent->is_shared_channel_stale |= outcome == PUBLISH_REFUSED && !publisher->is_isolated;
        isolate_publisher(
            publisher, outcome == PUBLISH_RETURNED
                           ? "the queue was deleted, and is being recreated"
                           : "the broker nacks packs, as when a policy limits the queue's length or it has no leader");
    }
}

static void publish_pack(struct destination_publisher *publisher, const struct outgoing_pack *pack)
{
    struct destination_publishers *publishers = publisher->parent;
    struct message message = {.routing_key = span_of(publisher->queue_name),
                              .content_type = SPAN(PACK_CONTENT_TYPE),
                              .body = pack->message,
                              .is_mandatory = true};
    channel_publish(publisher->is_isolated ? publisher->channel : publishers->shared_channel, &message, on_outcome,
                    publisher);
    publisher->sent = pack->range;
    publisher->sent_size = pack->message.size;
    set_state(publisher, PUBLISHER_SENT);
    publish_window_mark_sent(&publisher->window_entry, pack->message.size, pack->expanded_size, pack->range.count,
                             publisher->state_ms);
    publisher->timeout_ms = publisher->is_isolated ? ISOLATED_CONFIRM_TIMEOUT_MS : CONFIRM_TIMEOUT_MS;
    for (size_t i = 0; i < WINDOW_COUNT; i++)
        publisher->timeout_ms += (int64_t)(publishers->windows[i].unconfirmed_bytes / MIN_BYTES_PER_MS);
}

static void send_next_pack(void *context)
{
    struct destination_publisher *publisher = context;
    if (!publisher->is_declared) {
        schedule_publisher(publisher);
        return;
    }
    if (send_queue_is_preceded(publisher->queue)) {
        set_state(publisher, PUBLISHER_BLOCKED_BY_CLAIM);
        set_failure(publisher, "another dispatcher has earlier packs for it in its spool");
        return;
    }
    struct outgoing_pack pack;
    struct error error;
    enum spool_status status = send_queue_build_pack(publisher->queue, &pack, &error);
    if (status == SPOOL_OK)
        publish_pack(publisher, &pack);
    send_queues_release_pack(publisher->parent->queues);
    if (status == SPOOL_DAMAGED)
        schedule_publisher(publisher);
    else if (status == SPOOL_FAILED)
        isolate_publisher(publisher, error.text);
}

static void send_due_packs(void *context)
{
    struct destination_publishers *publishers = context;
    if (!send_queues_are_open(publishers->queues))
        return;
    size_t shared_count =
        publishers->windows[WINDOW_ORDINARY].unconfirmed_count + publishers->windows[WINDOW_LARGE].unconfirmed_count;
    if (publishers->is_shared_channel_stale && shared_count == 0) {
        publishers->is_shared_channel_stale = false;
        channel_restart(publishers->shared_channel);
    }
    for (enum publish_window_kind kind = 0; kind < WINDOW_COUNT; kind++) {
        if (kind != WINDOW_ISOLATED && !channel_is_ready(publishers->shared_channel))
            continue;
        int64_t wait_ms = publish_window_fill(&publishers->windows[kind], get_now_ms(publishers), send_next_pack);
        if (wait_ms != INT64_MAX)
            timer_ensure_started(publishers->send_timer, wait_ms);
    }
    broker_connection_flush(publishers->daemon->writer);
}

/* Any queue with an unconfirmed pack may be blocking the shared channel, so each gets a dedicated channel. */
static void isolate_unconfirmed(struct destination_publishers *publishers)
{
    channel_restart(publishers->shared_channel);
    MAP_FOREACH (struct destination_publisher, publisher, &publishers->by_destination) {
        if (publisher->state != PUBLISHER_SENT || publisher->is_isolated)
            continue;
        publisher->is_isolated = true;
        publisher->is_declared = false;
        publisher->failed_ms = get_now_ms(publishers);
        schedule_publisher(publisher);
    }
}

static void check_publisher_timeout(struct destination_publisher *publisher, int64_t elapsed_ms)
{
    static const char timeout_reason[] = "the broker's confirm timed out; check that most of its nodes are running";
    bool awaits_broker = publisher->state == PUBLISHER_DECLARING || publisher->state == PUBLISHER_SENT;
    publisher->is_stalled |= awaits_broker && elapsed_ms > STALL_MS;
    if (publisher->state == PUBLISHER_RETRYING && elapsed_ms >= publisher->retry_ms)
        schedule_publisher(publisher);
    else if (publisher->state == PUBLISHER_SENT && elapsed_ms > publisher->timeout_ms && !publisher->is_isolated)
        isolate_unconfirmed(publisher->parent);
    else if (publisher->state == PUBLISHER_SENT && elapsed_ms > publisher->timeout_ms)
        isolate_publisher(publisher, timeout_reason);
    else if (awaits_broker && publisher->channel && elapsed_ms > CONFIRM_TIMEOUT_MS && !publisher->failure)
        set_failure(publisher, publisher->state == PUBLISHER_SENT ? timeout_reason
                                                                  : "the queue is being created, or has no leader");
    spool_if_delayed(publisher);
}

static void check_timeouts(void *context)
{
    struct destination_publishers *publishers = context;
    int64_t now_ms = get_now_ms(publishers);
    /* Timeouts do not apply just after this process was suspended: the confirms may be waiting in the socket. */
    bool is_timed = broker_connection_can_publish(publishers->daemon->writer) &&
                    now_ms - publishers->checked_ms < TIMEOUT_CHECK_MS + STALL_MS;
    publishers->checked_ms = now_ms;
    MAP_FOREACH (struct destination_publisher, publisher, &publishers->by_destination) {
        if (publisher->state == PUBLISHER_IDLE)
            continue;
        if (!is_timed && publisher->state != PUBLISHER_DUE)
            publisher->state_ms = now_ms;
        check_publisher_timeout(publisher, now_ms - publisher->state_ms);
        timer_ensure_started(publishers->timeout_timer, TIMEOUT_CHECK_MS);
    }
}

static void free_publisher(void *value)
{
    AUTO_FREE struct destination_publisher *publisher = value;
    send_queue_destroy(publisher->queue);
    channel_destroy(publisher->channel);
    free(publisher->failure);
    free(publisher->destination);
    free(publisher->queue_name);
}

static void release_idle_publishers(void *context)
{
    struct destination_publishers *publishers = context;
    MAP_FOREACH (struct destination_publisher, publisher, &publishers->by_destination) {
        int64_t idle_ms = get_now_ms(publishers) - publisher->state_ms;
        if (publisher->state != PUBLISHER_IDLE || send_queue_is_spooling(publisher->queue) || idle_ms < SHRINK_AFTER_MS)
            continue;
        end_isolation_if_due(publisher);
        send_queue_shrink(publisher->queue);
        if (idle_ms > REMOVE_AFTER_MS)
            free_publisher(map_remove(&publishers->by_destination, MAP_KEY_OF(publisher)));
    }
    timer_start(publishers->idle_timer, IDLE_CHECK_MS);
}

static void on_shared_channel_lost(void *context, int code, const char *)
{
    struct destination_publishers *publishers = context;
    MAP_FOREACH (struct destination_publisher, publisher, &publishers->by_destination) {
        if (code == 0)
            send_queue_end_epoch(publisher->queue); /* a standby dispatcher may take over, with later epochs */
        if (publisher->is_isolated)
            continue;
        publisher->is_declared = false; /* the broker may restart without the queue */
        if (publisher->state == PUBLISHER_SENT)
            schedule_publisher(publisher);
    }
}

static struct destination_publisher *get_or_create_publisher(struct destination_publishers *publishers,
                                                             struct span destination)
{
    struct destination_publisher *publisher = map_get(&publishers->by_destination, destination);
    if (!publisher) {
        publisher = memory_new(sizeof *publisher);
        *publisher = (struct destination_publisher){
            .parent = publishers, .destination = span_copy(destination), .window_entry.owner = publisher};
        publisher->queue_name = topology_format_queue_name(publisher->destination);
        publisher->queue = send_queue_create(publishers->queues, publisher->destination, publisher);
        map_put(&publishers->by_destination, destination, publisher);
    }
    return publisher;
}

/* Publishing starts after a delay, so that other dispatchers can send their claims first. */
static void on_spool_found(void *context, struct span destination)
{
    struct destination_publisher *publisher = get_or_create_publisher(context, destination);
    publisher->failure = memory_copy_text("it has not yet confirmed a pack from the spool of an earlier run");
    publisher->retry_ms = CLAIM_WAIT_MS;
    publisher->has_retried = true;
    set_state(publisher, PUBLISHER_RETRYING);
}

static void on_claims_changed(void *context)
{
    struct destination_publishers *publishers = context;
    MAP_FOREACH (struct destination_publisher, publisher, &publishers->by_destination)
        if (publisher->state == PUBLISHER_BLOCKED_BY_CLAIM)
            schedule_publisher(publisher);
}

struct destination_publishers *destination_publishers_create(struct daemon *daemon,
                                                             const struct destination_publishers_handlers *handlers)
{
    static const struct channel_handlers shared_handlers = {.ready = send_due_packs, .lost = on_shared_channel_lost};
    struct destination_publishers *publishers = memory_new(sizeof *publishers);
    struct send_queue_handlers queue_handlers = {on_spool_found, on_claims_changed, spool_if_delayed, publishers};
    *publishers =
        (struct destination_publishers){.daemon = daemon,
                                        .queues = send_queues_create(daemon, handlers, &queue_handlers),
                                        .shared_channel = channel_create(daemon->writer, &shared_handlers, publishers),
                                        .send_timer = timer_new(daemon->loop, send_due_packs, publishers),
                                        .timeout_timer = timer_new(daemon->loop, check_timeouts, publishers),
                                        .idle_timer = timer_new(daemon->loop, release_idle_publishers, publishers)};
    for (enum publish_window_kind kind = 0; kind < WINDOW_COUNT; kind++)
        publish_window_init(&publishers->windows[kind], kind);
    timer_start(publishers->idle_timer, IDLE_CHECK_MS);
    struct error error;
    if (!send_queues_open(publishers->queues, &error)) {
        log_error("%s; stopping, since new deliveries could overtake spooled ones", error.text);
        daemon_finish(daemon, 1);
    }
    return publishers;
}

void destination_publishers_destroy(struct destination_publishers *publishers)
{
    if (!publishers)
        return;
    channel_destroy(publishers->shared_channel);
    timer_free(publishers->send_timer);
    timer_free(publishers->timeout_timer);
    timer_free(publishers->idle_timer);
    map_free(&publishers->by_destination, free_publisher);
    send_queues_destroy(publishers->queues);
    free(publishers);
}

void destination_publishers_add(struct destination_publishers *publishers, struct inbound_pack *input, size_t index,
                                const struct delivery_address *address)
{
    struct destination_publisher *publisher = get_or_create_publisher(publishers, address->destination);
    send_queue_add(publisher->queue, input, index, address);
    if (publisher->state == PUBLISHER_IDLE)
        schedule_publisher(publisher);
    spool_if_delayed(publisher);
}

size_t destination_publishers_count_pending(const struct destination_publishers *publishers)
{
    return send_queues_count_in_memory(publishers->queues);
}

bool destination_publishers_are_ready(const struct destination_publishers *publishers)
{
    return channel_is_ready(publishers->shared_channel) && send_queues_are_open(publishers->queues);
}

bool destination_publishers_continue_flush(struct destination_publishers *publishers)
{
    if (!publishers->flush_end_ms)
        publishers->flush_end_ms = get_now_ms(publishers) + FLUSH_TIMEOUT_MS;
    if (destination_publishers_count_pending(publishers) > 0)
        return true;
    MAP_FOREACH (const struct destination_publisher, publisher, &publishers->by_destination)
        if (publisher->state != PUBLISHER_IDLE && !publisher->failure)
            return get_now_ms(publishers) < publishers->flush_end_ms;
    return false;
}

bool destination_publishers_is_idle(const struct destination_publishers *publishers, struct span destination)
{
    const struct destination_publisher *publisher = map_get(&publishers->by_destination, destination);
    return (!publisher || publisher->state == PUBLISHER_IDLE) && send_queues_are_open(publishers->queues) &&
           !send_queues_is_claimed(publishers->queues, destination);
}

const char *destination_publishers_get_failure(const struct destination_publishers *publishers, struct span destination)
{
    const struct destination_publisher *publisher = map_get(&publishers->by_destination, destination);
    if (publisher && publisher->failure)
        return publisher->failure;
    return send_queues_is_claimed(publishers->queues, destination) ? "another dispatcher has packs for it in its spool"
                                                                   : nullptr;
}

void destination_publishers_add_metrics(const struct destination_publishers *publishers, struct buffer *out)
{
    size_t failing_count = 0;
    MAP_FOREACH (const struct destination_publisher, publisher, &publishers->by_destination)
        failing_count += publisher->failure != nullptr;
    metrics_add(out, "webr_dispatch_failing_queues", "Destinations whose queues take no packs now.",
                (double)failing_count);
    send_queues_add_metrics(publishers->queues, out);
}
