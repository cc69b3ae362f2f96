#include "webr-dispatch/routing/dispatcher.h"

#include "common/core/broker/topology.h"
#include "common/core/daemon/crash_guard.h"
#include "common/core/dead_letter/dead_letter_queue.h"
#include "common/core/delivery/queue_role.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/metrics/metrics.h"
#include "webr-dispatch/routing/active_replays.h"
#include "webr-dispatch/routing/destination_publishers.h"
#include "webr-dispatch/routing/dispatch_consumer.h"
#include "webr-dispatch/routing/previous_sequence.h"

enum { MAX_UNCONFIRMED_DELIVERIES = 100000, TIME_SLICE_MS = 10 };

struct dispatcher {
    struct daemon *daemon;
    struct dispatcher_observer observer;
    struct router *router;
    struct dispatch_consumer **consumers; /* by broker index; NULL for a broker through which no events enter */
    size_t broker_count, next_broker;
    struct destination_publishers *publishers;
    struct active_replays *replays;
    struct dead_letter_queue *dead_queue;
    struct previous_sequence_table previous_sequences;
    struct timer *timer;
    void (*drained)(void *context);
    void *drain_context;
    bool is_draining;
    bool is_destroying; /* the observer has already been destroyed */
    uint64_t event_count, unmatched_count, delivery_count, deferred_count;
};

struct replay_callback {
    void (*queued)(void *context);
    void *context;
};

static void queue_delivery(struct dispatcher *dispatcher, struct inbound_pack *input, struct delivery_address address)
{
    if (!input->deliveries[input->routed_count].event.is_keyed)
        address.previous_sequence = previous_sequence_assign(&dispatcher->previous_sequences, address.route);
    destination_publishers_add(dispatcher->publishers, input, input->routed_count, &address);
    dispatcher->delivery_count++;
    dispatcher->deferred_count += address.deferred_filters != nullptr;
}

static void queue_callback_result(struct dispatcher *dispatcher, struct inbound_pack *input, const struct event *event)
{
    AUTO_FREE char *name =
        memory_format(CALLBACKS_PREFIX "%.*s", SPAN_PRINT(span_head(event->publisher, MESSAGE_MAX_NAME)));
    queue_delivery(dispatcher, input, (struct delivery_address){.destination = span_of(name), .route = span_of(name)});
}

static void route_event(struct dispatcher *dispatcher, struct inbound_pack *input, const struct event *event)
{
    const struct route_match *matches = nullptr;
    size_t count = 0;
    if (event->callback_url.size > 0)
        queue_callback_result(dispatcher, input, event);
    else if ((count = router_match(dispatcher->router, event, &matches)) == 0)
        dispatcher->unmatched_count++;
    for (size_t i = 0; i < count; i++)
        if (matches[i].destination)
            queue_delivery(dispatcher, input,
                           (struct delivery_address){span_of(matches[i].destination->name), matches[i].route, 0,
                                                     matches[i].failure, matches[i].deferred_filters});
    dispatcher->event_count++;
    log_debug("event %.*s (%.*s) matches %zu subscriptions", SPAN_PRINT(event->id), SPAN_PRINT(event->name), count);
    dispatcher->observer.routed(dispatcher->observer.context, event, matches, count);
}

static void on_dead_letter_stored(void *context, bool is_stored)
{
    struct inbound_pack *input = context;
    input->is_abandoned |= !is_stored;
    inbound_pack_release(input);
}

static void route_next_event(struct dispatcher *dispatcher, struct inbound_pack *input, int64_t now_ms)
{
    const struct event *event = &input->deliveries[input->routed_count].event;
    previous_sequence_observe_event(&dispatcher->previous_sequences, event->position, now_ms);
    if (crash_guard_enter(event->id)) {
        route_event(dispatcher, input, event);
        crash_guard_leave();
    } else {
        struct dead_letter dead_letter = {.delivery.event = *event, .reason = SPAN(CRASH_GUARD_REASON)};
        dead_letter_queue_add(dispatcher->dead_queue, &dead_letter, on_dead_letter_stored, inbound_pack_retain(input));
    }
    input->routed_count++;
}

/* Routes until `consumer` is empty or too many deliveries are unconfirmed. Returns false at `deadline_ms`. */
static bool route_inputs(struct dispatcher *dispatcher, struct dispatch_consumer *consumer, int64_t deadline_ms)
{
    struct inbound_pack *input;
    while (destination_publishers_count_pending(dispatcher->publishers) < MAX_UNCONFIRMED_DELIVERIES &&
           (input = dispatch_consumer_peek(consumer))) {
        int64_t now_ms = clock_get_steady_ms();
        if (now_ms > deadline_ms)
            return false;
        if (input->routed_count == 0 && !dispatcher->observer.prepare(dispatcher->observer.context, input))
            break;
        if (input->routed_count < input->count) {
            route_next_event(dispatcher, input, now_ms);
            continue;
        }
        if (input->decode_error) {
            struct occurrence_id id;
            struct dead_letter dead_letter =
                dead_letter_make_unreadable(buffer_span(&input->bytes), SPAN(""), input->decode_error, &id);
            dead_letter_queue_add(dispatcher->dead_queue, &dead_letter, on_dead_letter_stored,
                                  inbound_pack_retain(input));
        }
        dispatcher->observer.received(dispatcher->observer.context, input);
        dispatch_consumer_pop(consumer);
    }
    return true;
}

static bool is_awaiting_commit(const struct dispatcher *dispatcher)
{
    for (size_t i = 0; i < dispatcher->broker_count; i++)
        if (dispatcher->consumers[i] && dispatch_consumer_is_awaiting_commit(dispatcher->consumers[i]))
            return true;
    return false;
}

static void on_timer(void *context)
{
    struct dispatcher *dispatcher = context;
    int64_t deadline_ms = clock_get_steady_ms() + TIME_SLICE_MS;
    dispatcher->next_broker++;
    for (size_t i = 0; i < dispatcher->broker_count && !dispatcher->is_draining; i++) {
        struct dispatch_consumer *consumer =
            dispatcher->consumers[(dispatcher->next_broker + i) % dispatcher->broker_count];
        if (consumer && !route_inputs(dispatcher, consumer, deadline_ms))
            timer_ensure_started(dispatcher->timer, 0);
    }
    if (!dispatcher->drained)
        return;
    /* Inputs whose deliveries cannot be confirmed now are routed again at the next start. */
    bool is_flushing = destination_publishers_continue_flush(dispatcher->publishers) &&
                       broker_connection_can_publish(dispatcher->daemon->writer);
    if (is_flushing || is_awaiting_commit(dispatcher)) {
        timer_start(dispatcher->timer, TIME_SLICE_MS);
        return;
    }
    void (*drained)(void *) = dispatcher->drained;
    dispatcher->drained = nullptr;
    drained(dispatcher->drain_context);
}

static void schedule_routing(void *context)
{
    struct dispatcher *dispatcher = context;
    timer_ensure_started(dispatcher->timer, 0);
}

static void on_queued(void *context, struct span destination, const struct delivery *deliveries, size_t count)
{
    struct dispatcher *dispatcher = context;
    queue_role_remove_suffix(&destination);
    dispatcher->observer.queued(dispatcher->observer.context, destination, deliveries, count);
    schedule_routing(dispatcher);
}

static uint64_t on_input_released(void *context, const struct inbound_pack *input)
{
    const struct dispatcher *dispatcher = context;
    return dispatcher->is_destroying ? 0 : dispatcher->observer.released(dispatcher->observer.context, input);
}

struct dispatcher *dispatcher_create(struct daemon *daemon, const struct dispatcher_observer *observer)
{
    struct dispatcher *dispatcher = memory_new(sizeof *dispatcher);
    size_t broker_count = live_config_get_model(daemon->live_config)->broker_count;
    *dispatcher =
        (struct dispatcher){.daemon = daemon,
                            .observer = *observer,
                            .consumers = memory_new(broker_count * sizeof(struct dispatch_consumer *)),
                            .broker_count = broker_count,
                            .publishers = destination_publishers_create(
                                daemon, &(struct destination_publishers_handlers){on_queued, dispatcher}),
                            .dead_queue = dead_letter_queue_create(daemon->loop, daemon->writer, daemon->journal),
                            .timer = timer_new(daemon->loop, on_timer, dispatcher)};
    dispatcher->replays = active_replays_create(daemon, dispatcher->publishers);
    dispatcher_apply_model(dispatcher);
    return dispatcher;
}

void dispatcher_destroy(struct dispatcher *dispatcher)
{
    if (!dispatcher)
        return;
    dispatcher->is_destroying = true;
    active_replays_destroy(dispatcher->replays);
    destination_publishers_destroy(dispatcher->publishers);
    dead_letter_queue_destroy(dispatcher->dead_queue);
    for (size_t i = 0; i < dispatcher->broker_count; i++)
        dispatch_consumer_destroy(dispatcher->consumers[i]);
    free(dispatcher->consumers);
    router_destroy(dispatcher->router);
    previous_sequence_free_table(&dispatcher->previous_sequences);
    timer_free(dispatcher->timer);
    free(dispatcher);
}

void dispatcher_apply_model(struct dispatcher *dispatcher)
{
    const struct model *model = live_config_get_model(dispatcher->daemon->live_config);
    router_destroy(dispatcher->router);
    dispatcher->router = router_create(model);
    for (size_t i = 0; i < dispatcher->broker_count; i++) {
        if (dispatcher->consumers[i])
            dispatch_consumer_apply_model(dispatcher->consumers[i]);
        else if (topology_is_ingress(model, &model->brokers[i]))
            dispatcher->consumers[i] = dispatch_consumer_create(
                dispatcher->daemon, i,
                &(struct dispatch_consumer_handlers){schedule_routing, on_input_released, dispatcher});
    }
    schedule_routing(dispatcher);
}

void dispatcher_drain(struct dispatcher *dispatcher, void (*drained)(void *context), void *context)
{
    dispatcher->is_draining = true;
    dispatcher->drained = drained;
    dispatcher->drain_context = context;
    schedule_routing(dispatcher);
}

bool dispatcher_is_healthy(const struct dispatcher *dispatcher)
{
    for (size_t i = 0; i < dispatcher->broker_count; i++)
        if (dispatcher->consumers[i] && !dispatch_consumer_is_ready(dispatcher->consumers[i]))
            return false;
    return destination_publishers_are_ready(dispatcher->publishers);
}

void dispatcher_add_metrics(const struct dispatcher *dispatcher, struct buffer *out)
{
    metrics_add(out, "webr_dispatch_events_total", "Events read from the brokers.", (double)dispatcher->event_count);
    metrics_add(out, "webr_dispatch_unmatched_events_total", "Events that no subscription wanted.",
                (double)dispatcher->unmatched_count);
    metrics_add(out, "webr_dispatch_deliveries_total", "Deliveries queued for the workers.",
                (double)dispatcher->delivery_count);
    metrics_add(out, "webr_dispatch_deferred_deliveries_total", "Deliveries whose costly filter was left to a worker.",
                (double)dispatcher->deferred_count);
    metrics_add(out, "webr_dispatch_unconfirmed_deliveries", "Deliveries that the broker has yet to confirm.",
                (double)destination_publishers_count_pending(dispatcher->publishers));
    destination_publishers_add_metrics(dispatcher->publishers, out);
}

static void on_replay_released(struct inbound_pack *input)
{
    AUTO_FREE struct replay_callback *replay = input->owner;
    if (!input->is_abandoned)
        replay->queued(replay->context);
}

void dispatcher_queue_replay(struct dispatcher *dispatcher, const char *destination, const struct delivery *deliveries,
                             size_t count, void (*queued)(void *context), void *context)
{
    struct replay_callback *replay = memory_new(sizeof *replay);
    *replay = (struct replay_callback){queued, context};
    struct inbound_pack *input = inbound_pack_from_deliveries(deliveries, count);
    input->released = on_replay_released;
    input->owner = replay;
    active_replays_add(dispatcher->replays, span_of(destination));
    AUTO_FREE char *publisher_name =
        queue_role_add_suffix(span_of(destination), (struct queue_id){.role = QUEUE_ROLE_REPLAY});
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *filters =
            deliveries[i].deferred_filters.size > 0 ? span_copy(deliveries[i].deferred_filters) : nullptr;
        destination_publishers_add(
            dispatcher->publishers, input, i,
            &(struct delivery_address){span_of(publisher_name), deliveries[i].route, .deferred_filters = filters});
    }
    inbound_pack_release(input);
}

void dispatcher_resume_replay(struct dispatcher *dispatcher, struct span destination)
{
    active_replays_add(dispatcher->replays, destination);
}

void dispatcher_finish_replays(struct dispatcher *dispatcher)
{
    active_replays_finish(dispatcher->replays);
}

void dispatcher_acknowledge(struct dispatcher *dispatcher, uint64_t commit_number)
{
    for (size_t i = 0; i < dispatcher->broker_count; i++)
        if (dispatcher->consumers[i])
            dispatch_consumer_acknowledge(dispatcher->consumers[i], commit_number);
}

bool dispatcher_is_idle(const struct dispatcher *dispatcher, struct span destination)
{
    AUTO_FREE char *publisher_name = queue_role_add_suffix(destination, (struct queue_id){.role = QUEUE_ROLE_REPLAY});
    return destination_publishers_is_idle(dispatcher->publishers, destination) &&
           destination_publishers_is_idle(dispatcher->publishers, span_of(publisher_name));
}

const char *dispatcher_get_queue_failure(const struct dispatcher *dispatcher, struct span destination)
{
    AUTO_FREE char *publisher_name = queue_role_add_suffix(destination, (struct queue_id){.role = QUEUE_ROLE_REPLAY});
    const char *failure = destination_publishers_get_failure(dispatcher->publishers, destination);
    failure = failure ? failure : destination_publishers_get_failure(dispatcher->publishers, span_of(publisher_name));
    return failure;
}

void dispatcher_wake(struct dispatcher *dispatcher)
{
    schedule_routing(dispatcher);
}

bool dispatcher_has_passed_barrier(const struct dispatcher *dispatcher, uint64_t id)
{
    for (size_t i = 0; i < dispatcher->broker_count; i++)
        if (dispatcher->consumers[i] && !dispatch_consumer_has_passed_barrier(dispatcher->consumers[i], id))
            return false;
    return true;
}
