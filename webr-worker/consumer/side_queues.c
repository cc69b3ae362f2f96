#include "webr-worker/consumer/side_queues.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

enum { POLL_INTERVAL_MS = 2000 };
/* A dispatcher repeats RECORD_REPLAYING every second, so after this long it must have been killed or disconnected. */
enum { REPLAY_LEASE_MS = 10000 };

static void save_known_queues(const struct side_queues *queues)
{
    AUTO_BUFFER value = {};
    if (queues->known.count > 0)
        wire_add_number(&value, queues->replay_deadline_ms != 0);
    for (struct map_cursor cursor = {}; map_next(&queues->known, &cursor);)
        wire_add_bytes(&value, cursor.key);
    worker_state_set(queues->worker->state_db, STATE_SIDE_QUEUES, queues->main->destination, buffer_span(&value));
}

static void load_known_queues(struct side_queues *queues)
{
    struct wire_reader reader = {
        worker_state_get(queues->worker->state_db, STATE_SIDE_QUEUES, queues->main->destination), false};
    if (reader.rest.size > 0 && wire_read_number(&reader) != 0)
        queues->replay_deadline_ms = clock_get_steady_ms() + REPLAY_LEASE_MS;
    while (reader.rest.size > 0 && !reader.has_failed)
        map_put(&queues->known, wire_read_bytes(&reader), queues);
}

static void write_record(const struct side_queues *queues, const char *queue, struct span route, bool is_open)
{
    struct journal *journal = queues->worker->daemon->journal;
    journal_write(journal, &(struct record){RECORD_SIDE_QUEUE, .destination = queues->main->destination, .route = route,
                                            .status = is_open, .member = span_of(queue)});
    journal_flush(journal);
}

static struct queue_consumer *find_by_id(const struct side_queues *queues, struct queue_id id)
{
    struct queue_consumer *consumer;
    TAILQ_FOREACH (consumer, &queues->consumers, entries)
        if (consumer->channel && consumer->id.role == id.role && consumer->id.route_hash == id.route_hash)
            return consumer;
    return nullptr;
}

static void request_close_check(void *context)
{
    struct side_queues *queues = context;
    timer_ensure_started(queues->close_timer, 0);
}

static void handle_opened(void *, struct queue_consumer *consumer)
{
    consumer->needs_marker = true;
    queue_consumer_start(consumer);
}

static void handle_changed(void *context, struct queue_consumer *consumer)
{
    struct side_queues *queues = context;
    request_close_check(queues);
    if (consumer->has_overflowed)
        queues->handlers->overflowed(queues->context);
}

static void handle_window_changed(void *context, struct queue_consumer *consumer)
{
    struct side_queues *queues = context;
    queues->is_replay_suspended &= consumer != queues->replay;
    queues->handlers->changed(queues->context);
}

static struct queue_consumer *open_consumer(struct side_queues *queues, struct queue_id id, struct span route)
{
    static const struct queue_consumer_handlers handlers = {handle_opened, handle_changed, handle_window_changed,
                                                            handle_window_changed};
    struct queue_consumer *consumer = find_by_id(queues, id);
    if (consumer)
        return consumer;
    consumer = queue_consumer_create(queues->worker, queues->main->destination, id, &handlers, queues);
    consumer->mover = mover_create(queues->worker, consumer->destination, consumer->queue, request_close_check, queues);
    consumer->awaits_moved_delivery = id.role != QUEUE_ROLE_REPLAY;
    TAILQ_INSERT_TAIL(&queues->consumers, consumer, entries);
    if (id.role == QUEUE_ROLE_REPLAY)
        queues->replay = consumer;
    else
        queues->hold_count++;
    if (!map_put(&queues->known, span_of(consumer->queue), queues))
        save_known_queues(queues);
    write_record(queues, consumer->queue, route, true);
    timer_ensure_started(queues->poll_timer, POLL_INTERVAL_MS);
    return consumer;
}

static struct queue_consumer *open_queue(struct side_queues *queues, struct queue_id id, struct span route)
{
    /* The subscription's newer deliveries must wait behind its held replays, and so need a queue too. */
    if (id.role == QUEUE_ROLE_HELD_REPLAY)
        open_consumer(queues, (struct queue_id){QUEUE_ROLE_HOLD, id.route_hash}, route);
    return open_consumer(queues, id, route);
}

static void close_consumer(struct side_queues *queues, struct queue_consumer *consumer)
{
    mover_destroy(consumer->mover);
    consumer->mover = nullptr;
    queue_consumer_close(consumer);
    if (consumer == queues->replay) {
        queues->replay = nullptr;
        queues->is_replay_suspended = false;
    } else {
        queues->hold_count--;
    }
}

static void destroy_closed_consumers(struct side_queues *queues)
{
    TAILQ_FOREACH_SAFE (consumer, &queues->consumers, entries) {
        if (!consumer->channel) {
            TAILQ_REMOVE(&queues->consumers, consumer, entries);
            queue_consumer_destroy(consumer);
        }
    }
}

static bool has_empty_window(const struct queue_consumer *consumer)
{
    return consumer->is_consuming && consumer->window.store.count == 0 && consumer->batch_count == 0 &&
           !consumer->has_overflowed;
}

static bool may_be_drained(const struct side_queues *queues, const struct queue_consumer *consumer)
{
    return consumer->mover && has_empty_window(consumer) && mover_is_idle(consumer->mover) &&
           !(consumer == queues->replay && queues->replay_deadline_ms != 0);
}

static void close_drained_queues(void *context)
{
    struct side_queues *queues = context;
    struct queue_consumer *consumer;
    TAILQ_FOREACH (consumer, &queues->consumers, entries) {
        if (!may_be_drained(queues, consumer))
            continue;
        if (consumer->needs_marker) {
            consumer->needs_marker = false;
            mover_send_marker(consumer->mover);
        } else if (queue_consumer_has_received(consumer, mover_get_last_number(consumer->mover))) {
            consumer->awaits_moved_delivery = false;
            if (side_queues_has_held_replay(queues, consumer))
                continue;
            log_info("%s is drained", consumer->queue);
            map_remove(&queues->known, span_of(consumer->queue));
            save_known_queues(queues);
            write_record(queues, consumer->queue, SPAN_ABSENT, false);
            close_consumer(queues, consumer);
            request_close_check(queues);
        }
    }
    if (queues->is_owner)
        destroy_closed_consumers(queues);
    queues->handlers->changed(queues->context);
}

static void poll_queues(void *context)
{
    struct side_queues *queues = context;
    if (queues->replay_deadline_ms != 0 && clock_get_steady_ms() >= queues->replay_deadline_ms) {
        queues->replay_deadline_ms = 0;
        save_known_queues(queues);
    }
    /* A broker resource alarm must not block the main queue, since draining that queue may clear the alarm. */
    queues->is_replay_suspended = queues->replay && has_empty_window(queues->replay) &&
                                  broker_connection_is_blocked(queues->worker->daemon->writer);
    /* A purge may have removed the last marker. */
    struct queue_consumer *consumer;
    TAILQ_FOREACH (consumer, &queues->consumers, entries)
        if (may_be_drained(queues, consumer) &&
            !queue_consumer_has_received(consumer, mover_get_last_number(consumer->mover)))
            consumer->needs_marker = true;
    side_queues_probe_ownership(queues);
    request_close_check(queues);
}

void side_queues_init(struct side_queues *queues, struct queue_consumer *main,
                      const struct side_queue_handlers *handlers, void *context)
{
    uv_loop_t *loop = main->worker->daemon->loop;
    *queues = (struct side_queues){.worker = main->worker,
                                   .main = main,
                                   .handlers = handlers,
                                   .context = context,
                                   .close_timer = timer_new(loop, close_drained_queues, queues),
                                   .poll_timer = timer_new(loop, poll_queues, queues)};
    TAILQ_INIT(&queues->consumers);
    TAILQ_INSERT_TAIL(&queues->consumers, main, entries);
    load_known_queues(queues);
}

static void destroy_probe_mover(struct side_queues *queues)
{
    mover_destroy(queues->probe_mover);
    queues->probe_mover = nullptr;
}

void side_queues_free(struct side_queues *queues)
{
    destroy_probe_mover(queues);
    destroy_closed_consumers(queues);
    map_free(&queues->known, nullptr);
    timer_free(queues->close_timer);
    timer_free(queues->poll_timer);
}

void side_queues_take_ownership(struct side_queues *queues)
{
    queues->is_owner = true;
    destroy_probe_mover(queues);
    destroy_closed_consumers(queues);
    /* Copy the ids first, because opening a queue can add another to `known`. */
    FIFO(struct queue_id) ids = {};
    for (struct map_cursor cursor = {}; map_next(&queues->known, &cursor);) {
        struct span name = cursor.key;
        *fifo_push(&ids) = queue_role_remove_suffix(&name);
    }
    for (size_t i = 0; i < ids.count; i++)
        open_queue(queues, *fifo_at(&ids, i), SPAN_ABSENT);
    fifo_free(&ids);
}

void side_queues_drop_ownership(struct side_queues *queues)
{
    queues->is_owner = false;
    struct queue_consumer *consumer;
    TAILQ_FOREACH (consumer, &queues->consumers, entries)
        if (consumer->mover)
            close_consumer(queues, consumer);
}

static void ignore_confirm(void *)
{
}

/* A queued message reveals the owner just as a marker does, and markers must not accumulate behind it. */
static void send_probe_marker(void *context, uint32_t message_count, uint32_t)
{
    struct side_queues *queues = context;
    if (message_count > 0 || queues->is_owner || queues->known.count == 0)
        return;
    if (!queues->probe_mover)
        queues->probe_mover =
            mover_create(queues->worker, queues->main->destination, queues->main->queue, ignore_confirm, nullptr);
    if (mover_is_idle(queues->probe_mover))
        mover_send_marker(queues->probe_mover);
}

void side_queues_probe_ownership(struct side_queues *queues)
{
    if (queues->known.count == 0) {
        destroy_probe_mover(queues);
        return;
    }
    timer_ensure_started(queues->poll_timer, POLL_INTERVAL_MS);
    if (!queues->is_owner && queue_consumer_is_ready(queues->main))
        channel_count_messages(queues->main->channel, queues->main->queue, send_probe_marker, queues);
}

static void apply_replay_state(struct side_queues *queues, enum replay_state state)
{
    queues->replay_deadline_ms = state == REPLAY_ENDED ? 0 : clock_get_steady_ms() + REPLAY_LEASE_MS;
    save_known_queues(queues);
    if (queues->replay) {
        queues->replay->needs_marker = true;
        request_close_check(queues);
    }
}

void side_queues_apply_record(struct side_queues *queues, const struct record *record)
{
    struct span name = record->member;
    struct queue_id id = queue_role_remove_suffix(&name);
    if (id.role == QUEUE_ROLE_MAIN)
        return;
    if (record->kind == RECORD_SIDE_QUEUE && !record->status) {
        if (!queues->is_owner && map_remove(&queues->known, record->member))
            save_known_queues(queues);
    } else if (queues->is_owner) {
        open_queue(queues, id, SPAN_ABSENT);
    } else if (!map_put(&queues->known, record->member, queues)) {
        save_known_queues(queues);
        side_queues_probe_ownership(queues);
    }
    if (record->kind == RECORD_REPLAYING)
        apply_replay_state(queues, record->status);
}

struct queue_consumer *side_queues_find_consumer(const struct side_queues *queues, struct span queue)
{
    struct queue_id id = queue_role_remove_suffix(&queue);
    return id.role == QUEUE_ROLE_MAIN ? nullptr : find_by_id(queues, id);
}

static struct queue_id get_hold_id(const struct queue_consumer *origin, struct span route)
{
    return (struct queue_id){origin->id.role == QUEUE_ROLE_MAIN ? QUEUE_ROLE_HOLD : QUEUE_ROLE_HELD_REPLAY,
                             queue_role_hash_route(route)};
}

struct queue_consumer *side_queues_start_hold(struct side_queues *queues, const struct queue_consumer *origin,
                                              struct span route)
{
    struct queue_consumer *hold = open_queue(queues, get_hold_id(origin, route), route);
    log_info("%.*s: its deliveries wait in %s while it is holding, so that other subscriptions continue",
             SPAN_PRINT(route), hold->queue);
    return hold;
}

struct queue_consumer *side_queues_find_hold(const struct side_queues *queues, const struct queue_consumer *origin,
                                             struct span route)
{
    bool can_move = queues->hold_count > 0 && (origin == queues->main || origin == queues->replay);
    return can_move ? find_by_id(queues, get_hold_id(origin, route)) : nullptr;
}

bool side_queues_has_held_replay(const struct side_queues *queues, const struct queue_consumer *consumer)
{
    return consumer->id.role == QUEUE_ROLE_HOLD &&
           find_by_id(queues, (struct queue_id){QUEUE_ROLE_HELD_REPLAY, consumer->id.route_hash});
}
