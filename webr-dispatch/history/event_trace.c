#include "webr-dispatch/history/event_trace.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"

enum { MAX_REPEATS = 100, MAX_OTHERS = 20, WEBHOOK_SEARCH_MS = 40 };

struct outcome_join {
    const event_outcome_fifo *outcomes;
    struct map by_occurrence;
    struct buffer key;
};

static struct span make_occurrence_key(struct outcome_join *join, struct span id, struct event_position position,
                                       int64_t accepted_ms)
{
    join->key.size = 0;
    buffer_add(&join->key, MAP_KEY(position));
    buffer_add(&join->key, MAP_KEY(accepted_ms));
    buffer_add(&join->key, id);
    return buffer_span(&join->key);
}

static bool may_have_any_event(void *context, const struct skip_index *skip_index)
{
    const struct outcome_join *join = context;
    struct event_outcome *const *outcome;
    for (size_t i = 0; (outcome = fifo_at(join->outcomes, i)); i++)
        if (extent_contains(skip_index->times, (*outcome)->event.accepted_ms) &&
            skip_index_may_have(skip_index, FACET_ID, (*outcome)->event.id))
            return true;
    return false;
}

static bool apply_to_outcome(void *context, int64_t, struct span item)
{
    struct outcome_join *join = context;
    struct record record;
    record_decode(item, &record);
    struct event_outcome *outcome = map_get(
        &join->by_occurrence, make_occurrence_key(join, record.occurrence_id, record.position, record.accepted_ms));
    if (outcome)
        event_outcome_apply_record(outcome, &record);
    return true;
}

void event_trace_join_records(struct history_db *db, const event_outcome_fifo *outcomes)
{
    struct outcome_join join = {.outcomes = outcomes};
    struct extent times = {};
    struct event_outcome *const *outcome;
    for (size_t i = 0; (outcome = fifo_at(outcomes, i)); i++) {
        const struct event *event = &(*outcome)->event;
        map_put(&join.by_occurrence, make_occurrence_key(&join, event->id, event->position, event->accepted_ms),
                *outcome);
        extent_extend(&times, event->accepted_ms, i == 0);
    }
    history_db_scan(db, &(struct history_scan){SERIES_RECORDS, .times = times, .may_match = may_have_any_event,
                                               .visit = apply_to_outcome, .context = &join});
    map_free(&join.by_occurrence, nullptr);
    buffer_free(&join.key);
}

struct trace_lookup {
    struct event_trace *trace;
    struct history_db *db;
    struct span name;
    int64_t number; /* set if `name` is a number */
    struct buffer id;
    struct extent times; /* of the occurrences */
};

static void search_events(struct trace_lookup *lookup, struct history_search search)
{
    search.criteria.times = EXTENT_ALL;
    if (search.criteria.sequences.max == 0)
        search.criteria.sequences = EXTENT_ALL;
    search.context = lookup;
    history_search_run(&search, lookup->db, 0);
}

static bool store_id(void *context, int64_t, const struct stored_event *stored)
{
    buffer_add(&((struct trace_lookup *)context)->id, stored->event.id);
    return false;
}

static bool store_id_at_number(void *context, int64_t number, const struct stored_event *stored)
{
    struct trace_lookup *lookup = context;
    return number == lookup->number && store_id(context, number, stored);
}

/* A `number` beyond the history's item numbers is the sequence that was returned to the publisher. */
static void resolve_number(struct trace_lookup *lookup, int64_t number)
{
    lookup->number = number;
    if (number < history_db_get_end(lookup->db, SERIES_EVENTS))
        search_events(lookup, (struct history_search){.position = number, .found = store_id_at_number});
    else
        search_events(lookup,
                      (struct history_search){{.sequences = {number, number}}, true, INT64_MAX, .found = store_id});
}

static bool store_id_of_webhook(void *context, int64_t, struct span item)
{
    struct trace_lookup *lookup = context;
    struct record record;
    record_decode(item, &record);
    struct occurrence_id id = delivery_get_webhook_id(record.occurrence_id, record.route, record.generation);
    if (!span_equals(occurrence_id_span(&id), lookup->name))
        return true;
    buffer_add(&lookup->id, record.occurrence_id);
    return false;
}

/* Resolves `name` as a digest, a webhook-id or a number, after it has matched no occurrence id. */
static void resolve_name(struct trace_lookup *lookup)
{
    uint64_t number;
    if (lookup->name.size == EVENT_DIGEST_SIZE)
        search_events(lookup, (struct history_search){{.digest = lookup->name}, true, INT64_MAX, .found = store_id});
    else if (lookup->name.size == OCCURRENCE_ID_SIZE)
        history_db_scan(lookup->db, &(struct history_scan){SERIES_RECORDS, true, INT64_MAX, EXTENT_ALL,
                                                           clock_get_steady_ms() + WEBHOOK_SEARCH_MS,
                                                           .visit = store_id_of_webhook, .context = lookup});
    else if (span_to_unsigned(lookup->name, &number) && number <= INT64_MAX)
        resolve_number(lookup, (int64_t)number);
}

static bool add_occurrence(void *context, int64_t number, const struct stored_event *stored)
{
    struct trace_lookup *lookup = context;
    struct event_trace *trace = lookup->trace;
    int64_t accepted_ms = stored->event.accepted_ms;
    extent_extend(&lookup->times, accepted_ms, !trace->outcome);
    if (trace->outcome)
        *fifo_push(&trace->repeats) = accepted_ms;
    else
        trace->outcome = event_outcome_create(number, stored, true);
    return trace->repeats.count < MAX_REPEATS;
}

static bool add_other_event(void *context, int64_t, const struct stored_event *stored)
{
    struct event_trace *trace = ((struct trace_lookup *)context)->trace;
    if (stored->event.id.size == OCCURRENCE_ID_SIZE && !span_equals(stored->event.id, trace->outcome->event.id))
        memcpy(fifo_push(&trace->others), stored->event.id.data, OCCURRENCE_ID_SIZE);
    return trace->others.count < MAX_OTHERS;
}

static bool may_have_event(void *outcome, const struct skip_index *skip_index)
{
    return skip_index_may_have(skip_index, FACET_ID, ((struct event_outcome *)outcome)->event.id);
}

static bool apply_record(void *context, int64_t, struct span item)
{
    struct event_outcome *outcome = context;
    struct record record;
    if (record_decode(item, &record) && span_equals(record.occurrence_id, outcome->event.id))
        event_outcome_apply_record(outcome, &record);
    return true;
}

void event_trace_find(struct event_trace *trace, struct history_db *db, struct span name)
{
    *trace = (struct event_trace){nullptr, {}, {}};
    struct trace_lookup lookup = {trace, db, .name = name};
    if (name.size == OCCURRENCE_ID_SIZE)
        search_events(&lookup, (struct history_search){{.id = name}, .found = add_occurrence});
    if (!trace->outcome)
        resolve_name(&lookup);
    if (lookup.id.size > 0)
        search_events(&lookup, (struct history_search){{.id = buffer_span(&lookup.id)}, .found = add_occurrence});
    buffer_free(&lookup.id);
    if (!trace->outcome)
        return;
    search_events(&lookup, (struct history_search){
                               {.digest = trace->outcome->event.digest}, true, INT64_MAX, .found = add_other_event});
    history_db_scan(db, &(struct history_scan){SERIES_RECORDS, .times = lookup.times, .may_match = may_have_event,
                                               .visit = apply_record, .context = trace->outcome});
}

void event_trace_free(struct event_trace *trace)
{
    event_outcome_destroy(trace->outcome);
    fifo_free(&trace->repeats);
    fifo_free(&trace->others);
}
