#include "webr-worker/consumer/destination_consumer.h"

#include <sys/param.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

enum consumer_state {
    CONSUMER_STANDBY,     /* nothing has arrived since the channel opened */
    CONSUMER_CATCHING_UP, /* reading the previous owner's outcomes from the journal */
    CONSUMER_DELIVERING,
    CONSUMER_HALTING,  /* waiting for requests in flight before a requeue */
    CONSUMER_FLUSHING, /* writing outcomes to the journal for the next owner */
    CONSUMER_DRAINING,
};

struct destination_consumer {
    struct consumer_services services;
    char *name;
    struct queue_consumer *main_queue;
    struct side_queues side_queues;
    struct scheduler *scheduler;
    enum consumer_state state;
    bool has_orphans; /* requests from a previous channel are still in flight */
    bool is_owner;
    struct timer *requeue_timer;
    int64_t active_ms;
    void (*drained)(void *context);
    void *drain_context;
};

/* Half of the broker's consumer timeout leaves time for a slow request to finish. */
static int64_t get_max_hold_ms(const struct destination_consumer *consumer)
{
    return worker_context_get_model(consumer->services.worker)->settings.worker.consumer_timeout_ms / 2;
}

static void on_caught_up(void *context)
{
    struct destination_consumer *consumer = context;
    consumer->state = CONSUMER_DELIVERING;
    consumer->is_owner = true;
    timer_start(consumer->requeue_timer, 0);
    scheduler_resume(consumer->scheduler);
    side_queues_take_ownership(&consumer->side_queues);
}

static void catch_up_if_due(struct destination_consumer *consumer)
{
    if (consumer->state == CONSUMER_CATCHING_UP && !consumer->has_orphans)
        journal_reader_catch_up(consumer->services.journal_reader, on_caught_up, consumer);
}

static void drop_ownership(struct destination_consumer *consumer)
{
    journal_reader_cancel(consumer->services.journal_reader, consumer);
    timer_stop(consumer->requeue_timer);
    consumer->state = consumer->state == CONSUMER_DRAINING ? CONSUMER_DRAINING : CONSUMER_STANDBY;
    consumer->is_owner = false;
    consumer->has_orphans = true;
    side_queues_drop_ownership(&consumer->side_queues);
    scheduler_halt(consumer->scheduler);
}

static void on_journal_flushed(void *context)
{
    struct destination_consumer *consumer = context;
    log_debug("%s: requeuing its messages at the broker", consumer->name);
    drop_ownership(consumer);
    queue_consumer_restart(consumer->main_queue);
}

static void on_halted(void *context)
{
    struct destination_consumer *consumer = context;
    consumer->has_orphans = false;
    catch_up_if_due(consumer);
    if (consumer->state == CONSUMER_HALTING) {
        consumer->state = CONSUMER_FLUSHING;
        journal_reader_catch_up(consumer->services.journal_reader, on_journal_flushed, consumer);
    } else if (consumer->drained) {
        void (*drained)(void *) = consumer->drained;
        consumer->drained = nullptr;
        if (consumer->is_owner)
            journal_write(consumer->services.worker->daemon->journal,
                          &(struct record){RECORD_RELEASED, .destination = span_of(consumer->name)});
        drained(consumer->drain_context);
    }
}

static void start_requeue(struct destination_consumer *consumer)
{
    consumer->state = CONSUMER_HALTING;
    scheduler_halt(consumer->scheduler);
}

static void on_requeue_timer(void *context)
{
    struct destination_consumer *consumer = context;
    int64_t remaining_ms = INT64_MAX;
    const struct queue_consumer *queue;
    TAILQ_FOREACH (queue, &consumer->side_queues.consumers, entries) {
        const struct held_pack *oldest = queue_consumer_get_oldest_pack(queue);
        if (oldest)
            remaining_ms = MIN(remaining_ms, oldest->received_ms + get_max_hold_ms(consumer) - clock_get_steady_ms());
        else if (queue->has_overflowed)
            remaining_ms = 0;
    }
    if (consumer->state != CONSUMER_DELIVERING || remaining_ms == INT64_MAX)
        return;
    if (remaining_ms > 0)
        timer_start(consumer->requeue_timer, remaining_ms);
    else
        start_requeue(consumer);
}

static void handle_overflow(void *context)
{
    struct destination_consumer *consumer = context;
    timer_start(consumer->requeue_timer, 0);
}

static void handle_window_change(void *context)
{
    struct destination_consumer *consumer = context;
    consumer->active_ms = clock_get_steady_ms();
    timer_ensure_started(consumer->requeue_timer, get_max_hold_ms(consumer));
    scheduler_continue(consumer->scheduler);
}

static void on_message(void *context, struct queue_consumer *)
{
    struct destination_consumer *consumer = context;
    handle_window_change(consumer);
    if (consumer->state == CONSUMER_STANDBY) {
        consumer->state = CONSUMER_CATCHING_UP;
        catch_up_if_due(consumer);
    }
}

static void handle_consumer_change(void *context, struct queue_consumer *queue)
{
    struct destination_consumer *consumer = context;
    if (queue->has_overflowed)
        handle_overflow(consumer);
    if (consumer->state == CONSUMER_STANDBY)
        side_queues_probe_ownership(&consumer->side_queues);
}

static void start_consuming(void *context)
{
    struct destination_consumer *consumer = context;
    consumer->active_ms = clock_get_steady_ms();
    queue_consumer_start(consumer->main_queue);
}

static void on_prepare(void *context, struct queue_consumer *)
{
    struct destination_consumer *consumer = context;
    /* A worker that is far behind in the journal must not take a queue that another worker could serve immediately. */
    if (journal_reader_has_caught_up(consumer->services.journal_reader))
        start_consuming(consumer);
    else
        journal_reader_catch_up(consumer->services.journal_reader, start_consuming, consumer);
}

static void on_lost(void *context, struct queue_consumer *)
{
    drop_ownership(context);
}

static bool is_owner(void *context)
{
    struct destination_consumer *consumer = context;
    return consumer->is_owner && broker_connection_is_alive(consumer->services.worker->daemon->reader);
}

void destination_consumer_track_side_queue(struct destination_consumer *consumer, const struct record *record)
{
    side_queues_apply_record(&consumer->side_queues, record);
    if (record->kind == RECORD_REPLAYING && record->status == REPLAY_STARTED)
        scheduler_retry_now(consumer->scheduler);
}

void destination_consumer_reply_to_audit(struct destination_consumer *consumer, const struct record *request)
{
    /* Audits occur only while delivery numbers are open, so the consumer must not be closed as idle. */
    consumer->active_ms = clock_get_steady_ms();
    struct queue_consumer *queue = request->member.size > 0
                                       ? side_queues_find_consumer(&consumer->side_queues, request->member)
                                       : consumer->main_queue;
    if (!is_owner(consumer) || !queue)
        return;
    queue_consumer_reply_to_audit(queue, request);
    if (request->kind == RECORD_AUDIT)
        scheduler_report_state(consumer->scheduler);
}

struct destination_consumer *destination_consumer_create(const struct consumer_services *services,
                                                         struct span destination)
{
    static const struct queue_consumer_handlers consumer_handlers = {on_prepare, handle_consumer_change, on_message,
                                                                     on_lost};
    static const struct side_queue_handlers side_queue_handlers = {handle_window_change, handle_overflow};
    static const struct scheduler_handlers scheduler_handlers = {is_owner, on_halted};
    struct destination_consumer *consumer = memory_new(sizeof *consumer);
    *consumer = (struct destination_consumer){
        .services = *services,
        .name = span_copy(destination),
        .requeue_timer = timer_new(services->worker->daemon->loop, on_requeue_timer, consumer)};
    consumer->main_queue =
        queue_consumer_create(services->worker, span_of(consumer->name), (struct queue_id){.role = QUEUE_ROLE_MAIN},
                              &consumer_handlers, consumer);
    side_queues_init(&consumer->side_queues, consumer->main_queue, &side_queue_handlers, consumer);
    consumer->scheduler = scheduler_create(&consumer->side_queues, services->validator, &scheduler_handlers, consumer);
    return consumer;
}

void destination_consumer_destroy(struct destination_consumer *consumer)
{
    journal_reader_cancel(consumer->services.journal_reader, consumer);
    side_queues_drop_ownership(&consumer->side_queues);
    queue_consumer_close(consumer->main_queue);
    scheduler_destroy(consumer->scheduler);
    side_queues_free(&consumer->side_queues);
    timer_free(consumer->requeue_timer);
    free(consumer->name);
    free(consumer);
}

void destination_consumer_update_model(struct destination_consumer *consumer)
{
    if (!scheduler_update_model(consumer->scheduler))
        start_requeue(consumer);
}

bool destination_consumer_release(struct destination_consumer *consumer)
{
    if (consumer->state != CONSUMER_DELIVERING)
        return false;
    start_requeue(consumer);
    return true;
}

void destination_consumer_drain(struct destination_consumer *consumer, void (*drained)(void *context), void *context)
{
    journal_reader_cancel(consumer->services.journal_reader, consumer);
    consumer->state = CONSUMER_DRAINING;
    consumer->drained = drained;
    consumer->drain_context = context;
    scheduler_halt(consumer->scheduler);
}

const char *destination_consumer_get_name(const struct destination_consumer *consumer)
{
    return consumer->name;
}

struct scheduler *destination_consumer_get_scheduler(const struct destination_consumer *consumer)
{
    return consumer->scheduler;
}

bool destination_consumer_is_ready(const struct destination_consumer *consumer)
{
    return queue_consumer_is_ready(consumer->main_queue);
}

int64_t destination_consumer_get_idle_ms(const struct destination_consumer *consumer)
{
    return destination_consumer_is_ready(consumer) && scheduler_get_status(consumer->scheduler).pack_count == 0 &&
                   consumer->side_queues.known.count == 0
               ? clock_get_steady_ms() - consumer->active_ms
               : 0;
}
