#include "webr-dispatch/history/event_outcome.h"

#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/history/preview.h"

enum { MAX_ATTEMPTS = 300 };

const char *delivery_state_get_name(enum delivery_state state)
{
    static const char *const names[] = {"unmatched", "duplicate", "dropped",  "delivered",
                                        "unknown",   "waiting",   "retrying", "dead"};
    return names[state];
}

static struct delivery_outcome *add_delivery(struct event_outcome *outcome, struct span route, struct span destination,
                                             uint64_t generation)
{
    struct delivery_outcome *delivery = fifo_push(&outcome->deliveries);
    *delivery = (struct delivery_outcome){arena_copy_span(&outcome->arena, route),
                                          arena_copy_span(&outcome->arena, destination), generation,
                                          .state = DELIVERY_STATE_WAITING};
    return delivery;
}

struct event_outcome *event_outcome_create(int64_t number, const struct stored_event *stored, bool is_detailed)
{
    struct event_outcome *outcome = memory_new(sizeof *outcome);
    *outcome = (struct event_outcome){number, stored->event, stored->event.body.size, .is_detailed = is_detailed};
    struct event *event = &outcome->event;
    AUTO_BUFFER scratch = {};
    outcome->preview = arena_copy_span(&outcome->arena, preview_format(event, &scratch));
    if (!is_detailed)
        event->headers = event->body = SPAN("");
    struct span *texts[] = {&event->id,           &event->digest,  &event->name, &event->publisher,
                            &event->content_type, &event->headers, &event->body, &event->callback_url};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_copy_span(&outcome->arena, *texts[i]);
    struct span matches = stored->matches;
    for (struct header match; headers_next(&matches, &match); outcome->match_count++)
        add_delivery(outcome, match.name, match.value, 0);
    return outcome;
}

void event_outcome_destroy(struct event_outcome *outcome)
{
    if (!outcome)
        return;
    struct delivery_outcome *delivery;
    for (size_t i = 0; (delivery = fifo_at(&outcome->deliveries, i)); i++)
        fifo_free(&delivery->attempts);
    fifo_free(&outcome->deliveries);
    arena_free(&outcome->arena);
    free(outcome);
}

static struct delivery_outcome *get_or_add_delivery(struct event_outcome *outcome, const struct record *record,
                                                    uint64_t generation)
{
    struct delivery_outcome *delivery, *previous = nullptr;
    for (size_t i = 0; (delivery = fifo_at(&outcome->deliveries, i)); i++) {
        if (!span_equals(delivery->route, record->route))
            continue;
        if (delivery->generation == generation)
            return delivery;
        previous = delivery;
    }
    if (previous)
        previous->is_superseded = true;
    return add_delivery(outcome, record->route, record->destination, generation);
}

static enum delivery_state get_next_state(enum delivery_state state, const struct record *record)
{
    enum record_kind kind = record->kind;
    bool is_open =
        state == DELIVERY_STATE_WAITING || state == DELIVERY_STATE_RETRYING || state == DELIVERY_STATE_DUPLICATE;
    /* A pulled event is delivered to its queue, and may then be rejected. */
    if (kind == RECORD_DEAD)
        return DELIVERY_STATE_DEAD;
    /* With status 1 the delivery is settled, though the journal may lack the outcome of its last attempt. */
    if (kind == RECORD_DUPLICATE)
        return state == DELIVERY_STATE_WAITING || (state == DELIVERY_STATE_RETRYING && record->status == 1)
                   ? DELIVERY_STATE_DUPLICATE
                   : state;
    if (!is_open)
        return state;
    return kind == RECORD_DELIVERED ? DELIVERY_STATE_DELIVERED
           : kind == RECORD_DROPPED ? DELIVERY_STATE_DROPPED
                                    : DELIVERY_STATE_RETRYING;
}

static void add_attempt(struct event_outcome *outcome, struct delivery_outcome *delivery, const struct record *record)
{
    const struct record *known;
    for (size_t i = 0; (known = fifo_at(&delivery->attempts, i)); i++)
        if (known->kind == record->kind && known->at_ms == record->at_ms && known->attempt == record->attempt)
            return;
    if (delivery->attempts.count == MAX_ATTEMPTS)
        fifo_pop(&delivery->attempts);
    struct record *copy = fifo_push(&delivery->attempts);
    *copy = *record;
    copy->destination = delivery->destination;
    copy->route = delivery->route;
    copy->occurrence_id = outcome->event.id;
    copy->member = arena_copy_span(&outcome->arena, record->member);
    copy->detail = arena_copy_span(&outcome->arena, record->detail);
}

void event_outcome_apply_record(struct event_outcome *outcome, const struct record *record)
{
    if (record->kind == RECORD_REPLAYED)
        get_or_add_delivery(outcome, record, (uint64_t)record->until_ms);
    if (record->kind == RECORD_SCRIPT_TRACE) {
        struct delivery_outcome *traced = get_or_add_delivery(outcome, record, record->generation);
        traced->refused_call_count = record->status;
        if (outcome->is_detailed)
            add_attempt(outcome, traced, record);
    }
    if (record->kind > RECORD_DUPLICATE)
        return;
    struct delivery_outcome *delivery = get_or_add_delivery(outcome, record, record->generation);
    delivery->state = get_next_state(delivery->state, record);
    if (outcome->is_detailed)
        add_attempt(outcome, delivery, record);
}

void event_outcome_select_destination(struct event_outcome *outcome, struct span destination)
{
    outcome->selected_destination = arena_copy_span(&outcome->arena, destination);
}

static bool is_selected(const struct event_outcome *outcome, const struct delivery_outcome *delivery)
{
    return !outcome->selected_destination.data || span_equals(delivery->destination, outcome->selected_destination);
}

enum delivery_state event_outcome_get_state(const struct event_outcome *outcome)
{
    enum delivery_state worst = DELIVERY_STATE_UNMATCHED;
    const struct delivery_outcome *delivery;
    for (size_t i = 0; (delivery = fifo_at(&outcome->deliveries, i)); i++)
        if (!delivery->is_superseded && delivery->state > worst && is_selected(outcome, delivery))
            worst = delivery->state;
    return worst;
}

int event_outcome_count_refused_calls(const struct event_outcome *outcome)
{
    int count = 0;
    const struct delivery_outcome *delivery;
    for (size_t i = 0; (delivery = fifo_at(&outcome->deliveries, i)); i++)
        count += delivery->is_superseded ? 0 : delivery->refused_call_count;
    return count;
}
