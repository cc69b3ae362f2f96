#include "webr-dispatch/dead/restorer.h"

#include <sys/param.h>

#include "common/core/broker/topology.h"
#include "common/lib/amqp/confirmed_publisher.h"
#include "common/lib/base/arena.h"
#include "common/lib/base/backoff.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "webr-dispatch/dead/history_lookup.h"

enum { BATCH_COUNT = 256, BATCH_SIZE = 4 << 20 };
enum { CONFIRM_TIMEOUT_MS = 10000 };
/* How many sweeps, at least a second apart, another dispatcher gets to restore a dead letter before it is lost. */
enum { CONFIRMATIONS_BEFORE_LOSS = 4 };

static constexpr struct backoff restore_backoff = {.first_ms = SECOND_MS, .max_ms = 10 * MINUTE_MS};

struct batch_letter {
    struct span replay_id;
    struct message message;
    bool is_announced_only, is_overdue, is_sent;
};

struct dead_letter_loss {
    uint64_t count;
    int64_t since_ms, until_ms;
};

struct restorer {
    struct daemon *daemon;
    struct dead_index *index;
    struct history *history;
    void (*needs_sweep)(void *context);
    void *context;
    struct confirmed_publisher *publisher; /* created on first use */
    struct timer *start_timer, *step_timer;
    bool is_running, has_next_pass;
    int64_t published_ms, backoff_ms;

    /* The current pass. Unless `may_publish`, it only rebuilds announced dead letters, so that they are listed. */
    bool may_publish;
    struct buffer after_rank;
    uint64_t restored_count;
    struct dead_letter_loss loss;

    /* State of the current batch. */
    struct arena bytes;
    struct batch_letter letters[BATCH_COUNT];
    struct lookup_item items[BATCH_COUNT];
    struct history_lookup lookup;
    size_t size, unconfirmed_count;
};

static void clear_batch(struct restorer *restorer)
{
    for (size_t i = 0; i < restorer->lookup.item_count; i++)
        buffer_free(&restorer->items[i].event);
    arena_free(&restorer->bytes);
    restorer->lookup.item_count = restorer->size = 0;
}

static void on_confirmed(void *context, bool is_confirmed)
{
    struct restorer *restorer = context;
    restorer->restored_count += is_confirmed;
    if (--restorer->unconfirmed_count == 0)
        timer_start(restorer->step_timer, 0);
}

static void publish_letter(struct restorer *restorer, struct batch_letter *letter, const struct message *stored)
{
    if (!restorer->may_publish)
        return;
    if (!restorer->publisher)
        restorer->publisher =
            confirmed_publisher_create(restorer->daemon->loop, restorer->daemon->writer, &topology_dead);
    /* The broker's own headers, such as x-delivery-count, describe the message that was lost, and are not copied. */
    AUTO_BUFFER headers = {};
    struct span rest = stored->headers;
    for (struct header header; headers_next(&rest, &header);)
        if (!span_starts_with(header.name, SPAN("x-")) && !span_equals(header.name, SPAN(RESTORED_HEADER)))
            headers_add(&headers, header.name, header.value);
    headers_add(&headers, SPAN(RESTORED_HEADER), SPAN("true"));
    struct message message = {.headers = buffer_span(&headers), .body = stored->body};
    struct dead_letter decoded;
    struct occurrence_id id;
    if (dead_letter_decode(stored, &decoded)) {
        id = delivery_get_webhook_id(decoded.delivery.event.id, decoded.delivery.route,
                                     decoded.delivery.replay_generation);
        message.message_id = occurrence_id_span(&id);
        message.content_type = SPAN(PACK_CONTENT_TYPE);
    }
    confirmed_publisher_send(restorer->publisher, &message, on_confirmed, restorer);
    restorer->unconfirmed_count++;
    letter->is_sent = true;
}

static bool add_to_batch(void *context, const struct missing_dead_letter *missing)
{
    struct restorer *restorer = context;
    size_t i = restorer->lookup.item_count++;
    struct batch_letter *letter = &restorer->letters[i];
    *letter = (struct batch_letter){.replay_id = arena_copy_span(&restorer->bytes, missing->replay_id),
                                    .is_announced_only = missing->is_announced_only,
                                    .is_overdue = missing->confirmation_count >= CONFIRMATIONS_BEFORE_LOSS};
    restorer->items[i] = (struct lookup_item){.state = LOOKUP_DONE};
    if (missing->has_body) {
        publish_letter(restorer, letter, &missing->message);
    } else {
        letter->message = (struct message){.headers = arena_copy_span(&restorer->bytes, missing->message.headers),
                                           .body = arena_copy_span(&restorer->bytes, missing->message.body)};
        struct dead_letter decoded;
        dead_letter_decode(&letter->message, &decoded);
        /* The history omits callback URLs, so a callback's dead letter can be rebuilt only if a sweep has copied it. */
        bool is_rebuildable =
            !history_get_disabled_reason(restorer->history) &&
            !(missing->is_announced_only && span_starts_with(decoded.destination, SPAN(CALLBACKS_PREFIX)));
        restorer->items[i] = (struct lookup_item){decoded.delivery.event.id, decoded.delivery.event.accepted_ms,
                                                  .state = is_rebuildable ? LOOKUP_PENDING : LOOKUP_ABSENT};
    }
    buffer_set(&restorer->after_rank, missing->rank);
    restorer->size += missing->message.body.size;
    return restorer->lookup.item_count < BATCH_COUNT && restorer->size < BATCH_SIZE;
}

static void rebuild_letter(struct restorer *restorer, struct batch_letter *letter, struct span encoded_event)
{
    struct dead_letter decoded;
    dead_letter_decode(&letter->message, &decoded);
    struct event event;
    event_decode(&(struct wire_reader){encoded_event, false}, &event);
    if (letter->is_announced_only) {
        event.position = decoded.delivery.event.position;
        decoded.delivery.event = event;
    }
    decoded.delivery.event.body = event.body;
    AUTO_BUFFER storage = {};
    struct message message;
    dead_letter_encode(&decoded, &storage, &message);
    if (dead_index_add_rebuilt(restorer->index, &message))
        publish_letter(restorer, letter, &message);
}

static void record_absence(struct restorer *restorer, const struct batch_letter *letter, int64_t accepted_ms)
{
    if (!letter->is_overdue) {
        restorer->needs_sweep(restorer->context);
        return;
    }
    if (!dead_index_remove_missing(restorer->index, letter->replay_id))
        return;
    struct dead_letter_loss *loss = &restorer->loss;
    loss->since_ms = loss->count == 0 || accepted_ms < loss->since_ms ? accepted_ms : loss->since_ms;
    loss->until_ms = MAX(accepted_ms, loss->until_ms);
    loss->count++;
}

/* Returns whether any lookup is still pending. */
static bool apply_lookups(struct restorer *restorer)
{
    bool has_pending = false;
    for (size_t i = 0; i < restorer->lookup.item_count; i++) {
        struct lookup_item *item = &restorer->items[i];
        if (item->state == LOOKUP_FOUND)
            rebuild_letter(restorer, &restorer->letters[i], buffer_span(&item->event));
        else if (item->state == LOOKUP_ABSENT)
            record_absence(restorer, &restorer->letters[i], item->accepted_ms);
        has_pending |= item->state == LOOKUP_PENDING;
        item->state = item->state == LOOKUP_PENDING ? LOOKUP_PENDING : LOOKUP_DONE;
        buffer_free(&item->event);
    }
    return has_pending;
}

static void report_loss(struct restorer *restorer)
{
    struct dead_letter_loss loss = restorer->loss;
    if (loss.count == 0)
        return;
    AUTO_FREE char *detail =
        memory_format("%ju dead letters vanished from " TOPOLOGY_DEAD " without a replay or a discard, and "
                      "neither dead.db nor the history has their events",
                      (uintmax_t)loss.count);
    log_error("%s", detail);
    journal_write(restorer->daemon->journal,
                  &(struct record){RECORD_LOST, .destination = SPAN(TOPOLOGY_DEAD), .generation = loss.count,
                                   .accepted_ms = loss.since_ms, .until_ms = loss.until_ms, .detail = span_of(detail)});
    journal_flush(restorer->daemon->journal);
    restorer->loss = (struct dead_letter_loss){};
}

static void increase_backoff(struct restorer *restorer)
{
    restorer->published_ms = clock_get_steady_ms();
    restorer->backoff_ms = backoff_get_next_ms(restore_backoff, restorer->backoff_ms);
}

static int64_t get_remaining_backoff_ms(const struct restorer *restorer)
{
    return restorer->backoff_ms ? restorer->published_ms + restorer->backoff_ms - clock_get_steady_ms() : 0;
}

static void finish_pass(struct restorer *restorer)
{
    report_loss(restorer);
    restorer->is_running = false;
    if (restorer->restored_count > 0) {
        log_warning("restored %ju dead letters to " TOPOLOGY_DEAD ", where they were missing without a replay or "
                    "a discard; if this repeats, look for a policy on that queue",
                    (uintmax_t)restorer->restored_count);
        increase_backoff(restorer);
        restorer->needs_sweep(restorer->context);
    }
    if (restorer->has_next_pass)
        timer_start(restorer->start_timer, 0);
    else if (!restorer->may_publish)
        timer_start(restorer->start_timer, get_remaining_backoff_ms(restorer));
}

static bool run_lookup(void *context, struct history_db *db, int64_t deadline_ms)
{
    history_lookup_run(&((struct restorer *)context)->lookup, db, deadline_ms);
    return true;
}

static void on_lookup_done(void *context, bool is_complete)
{
    struct restorer *restorer = context;
    if (!is_complete && !history_get_failure(restorer->history))
        return;
    /* A read error is not evidence of a loss, so these dead letters are left to a later pass. */
    for (size_t i = 0; !is_complete && i < restorer->lookup.item_count; i++)
        restorer->items[i].state = LOOKUP_DONE;
    if (!is_complete)
        restorer->needs_sweep(restorer->context);
    timer_start(restorer->step_timer, 0);
}

static void cancel_unconfirmed(struct restorer *restorer)
{
    log_warning("the broker has not confirmed %zu dead letters that were restored to " TOPOLOGY_DEAD "; will retry",
                restorer->unconfirmed_count);
    confirmed_publisher_destroy(restorer->publisher);
    restorer->publisher = nullptr;
    restorer->unconfirmed_count = 0;
    restorer->may_publish = false;
    increase_backoff(restorer);
    for (size_t i = 0; i < restorer->lookup.item_count; i++)
        restorer->letters[i].is_sent = false;
}

/* Runs when a lookup completes, when all publishes are confirmed, and when the confirms time out. */
static void run_step(void *context)
{
    struct restorer *restorer = context;
    if (restorer->unconfirmed_count > 0)
        cancel_unconfirmed(restorer);
    bool has_pending = apply_lookups(restorer);
    if (!has_pending && restorer->unconfirmed_count == 0) {
        for (size_t i = 0; i < restorer->lookup.item_count; i++)
            if (restorer->letters[i].is_sent)
                dead_index_mark_restored(restorer->index, restorer->letters[i].replay_id);
        clear_batch(restorer);
        struct span after_rank = arena_copy_span(&restorer->bytes, buffer_span(&restorer->after_rank));
        dead_index_visit_missing(restorer->index, after_rank, !restorer->may_publish, add_to_batch, restorer);
    }
    dead_index_commit(restorer->index);
    if (restorer->unconfirmed_count > 0)
        timer_start(restorer->step_timer, CONFIRM_TIMEOUT_MS);
    else if (has_pending)
        history_run_query(restorer->history, &(struct history_query){run_lookup, on_lookup_done, restorer});
    else if (restorer->lookup.item_count > 0)
        timer_start(restorer->step_timer, 0);
    else
        finish_pass(restorer);
}

static void start_pass(void *context)
{
    struct restorer *restorer = context;
    restorer->has_next_pass = restorer->is_running;
    if (restorer->is_running)
        return;
    if (clock_get_steady_ms() - restorer->published_ms > MINUTE_MS + 2 * restorer->backoff_ms)
        restorer->backoff_ms = 0;
    restorer->is_running = true;
    restorer->may_publish = get_remaining_backoff_ms(restorer) <= 0;
    restorer->restored_count = 0;
    buffer_clear(&restorer->after_rank);
    run_step(restorer);
}

struct restorer *restorer_create(struct daemon *daemon, struct dead_index *index, struct history *history,
                                 void (*needs_sweep)(void *context), void *context)
{
    struct restorer *restorer = memory_new(sizeof *restorer);
    restorer->daemon = daemon;
    restorer->index = index;
    restorer->history = history;
    restorer->needs_sweep = needs_sweep;
    restorer->context = context;
    restorer->start_timer = timer_new(daemon->loop, start_pass, restorer);
    restorer->step_timer = timer_new(daemon->loop, run_step, restorer);
    restorer->lookup.items = restorer->items;
    return restorer;
}

void restorer_destroy(struct restorer *restorer)
{
    report_loss(restorer);
    confirmed_publisher_destroy(restorer->publisher);
    timer_free(restorer->start_timer);
    timer_free(restorer->step_timer);
    clear_batch(restorer);
    buffer_free(&restorer->after_rank);
    free(restorer);
}

void restorer_start(struct restorer *restorer)
{
    timer_start(restorer->start_timer, 0);
}
