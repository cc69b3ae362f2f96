#include "webr-worker/delivery/retry_state.h"

#include <sys/param.h>

#include "common/lib/base/clock.h"

struct retry_state_entry {
    struct retry_state state;
    int64_t accepted_ms;
    int64_t destination;    /* from ledger_get_destination_id; 0 in an entry that ends after `accepted_ms` */
    int64_t retry_after_ms; /* wall time; only in such a short entry, which has no `wait` */
};

static struct retry_state_entry read_entry(const struct worker_state_db *state_db, struct span id)
{
    struct wire_reader reader = {worker_state_get(state_db, STATE_ATTEMPTS, id), false};
    struct retry_state_entry entry = {};
    if (reader.rest.size == 0)
        return entry;
    struct retry_state *state = &entry.state;
    state->history.attempts = (int)wire_read_number(&reader);
    state->history.fault_count = (int)wire_read_number(&reader);
    entry.retry_after_ms = wire_read_time(&reader);
    state->batch_count = wire_read_number(&reader);
    state->last_status = (int)wire_read_number(&reader);
    state->dead_letter_reason = wire_read_bytes(&reader);
    entry.accepted_ms = wire_read_time(&reader);
    entry.destination = (int64_t)wire_read_number(&reader);
    state->wait = retry_wait_decode(&reader);
    state->has_retry_after = wire_read_number(&reader) != 0;
    state->is_holding = wire_read_number(&reader) != 0;
    state->is_endpoint_down = wire_read_number(&reader) != 0;
    state->last_failure = wire_read_bytes(&reader);
    return entry;
}

static void write_entry(struct worker_state_db *state_db, struct span id, const struct retry_state_entry *entry)
{
    const struct retry_state *state = &entry->state;
    AUTO_BUFFER value = {};
    wire_add_number(&value, (uint64_t)state->history.attempts);
    wire_add_number(&value, (uint64_t)state->history.fault_count);
    wire_add_number(&value, (uint64_t)entry->retry_after_ms);
    wire_add_number(&value, state->batch_count);
    wire_add_number(&value, (uint64_t)state->last_status);
    wire_add_bytes(&value, state->dead_letter_reason);
    wire_add_number(&value, (uint64_t)entry->accepted_ms);
    wire_add_number(&value, (uint64_t)entry->destination);
    retry_wait_encode(&value, &state->wait);
    wire_add_number(&value, state->has_retry_after);
    wire_add_number(&value, state->is_holding);
    wire_add_number(&value, state->is_endpoint_down);
    wire_add_bytes(&value, state->last_failure);
    worker_state_set(state_db, STATE_ATTEMPTS, id, buffer_span(&value));
}

struct retry_state retry_state_load(const struct outcome_recorder *recorder, const struct delivery_job *job)
{
    struct retry_state_entry entry = read_entry(recorder->worker->state_db, occurrence_id_span(&job->id));
    struct retry_state *state = &entry.state;
    /* A key that is reused after 24 hours gives a different event the same webhook-id. */
    if (entry.accepted_ms != job->delivery.event.accepted_ms)
        return (struct retry_state){};
    const struct subscription *subscription =
        model_find_subscription(worker_context_get_model(recorder->worker), job->delivery.route);
    if (entry.retry_after_ms > 0) {
        state->wait = retry_wait_start(subscription, entry.retry_after_ms - clock_get_wall_ms());
        state->has_retry_after = true;
        state->last_failure = SPAN("the endpoint asked for a pause, with Retry-After");
    }
    if (!retry_wait_applies_to(&state->wait, subscription))
        state->wait = (struct retry_wait){};
    return *state;
}

void retry_state_save(struct outcome_recorder *recorder, const struct delivery_job *job,
                      const struct retry_state *state)
{
    write_entry(recorder->worker->state_db, occurrence_id_span(&job->id),
                &(struct retry_state_entry){*state, job->delivery.event.accepted_ms,
                                            .destination = ledger_get_destination_id(recorder->destination)});
}

void retry_state_clear_delays(struct outcome_recorder *recorder, bool includes_retry_after)
{
    struct worker_state_db *state_db = recorder->worker->state_db;
    int64_t destination = ledger_get_destination_id(recorder->destination);
    /* Copy the ids first, because writing an entry invalidates the cursor. */
    AUTO_BUFFER ids = {};
    for (struct map_cursor cursor = {}; worker_state_next(state_db, STATE_ATTEMPTS, &cursor);)
        wire_add_bytes(&ids, cursor.key);
    for (struct wire_reader reader = {buffer_span(&ids), false}; reader.rest.size > 0;) {
        struct span id = wire_read_bytes(&reader);
        struct retry_state_entry entry = read_entry(state_db, id);
        if (entry.destination != destination || (entry.state.has_retry_after && !includes_retry_after))
            continue;
        entry.state.wait = (struct retry_wait){};
        write_entry(state_db, id, &entry);
    }
}

static uint64_t get_hold_threshold(const struct worker_context *worker, struct span route)
{
    const struct subscription *subscription = model_find_subscription(worker_context_get_model(worker), route);
    return subscription ? (uint64_t)subscription->retry.hold_after : 0;
}

static bool is_route_holding(const struct worker_context *worker, struct span route)
{
    uint64_t threshold = get_hold_threshold(worker, route);
    return threshold > 0 && worker_state_get_number(worker->state_db, STATE_STREAK, route) >= threshold;
}

void retry_state_apply_hold(struct worker_context *worker, const struct record *record)
{
    worker_state_set_number(worker->state_db, STATE_STREAK, record->route, get_hold_threshold(worker, record->route));
    struct occurrence_id id = delivery_get_webhook_id(record->occurrence_id, record->route, record->generation);
    struct retry_state_entry entry = read_entry(worker->state_db, occurrence_id_span(&id));
    if (entry.state.history.attempts == 0 || entry.state.is_holding)
        return;
    entry.state.is_holding = entry.state.is_endpoint_down = true;
    write_entry(worker->state_db, occurrence_id_span(&id), &entry);
}

void retry_state_apply_record(struct worker_context *worker, const struct record *record, bool is_live)
{
    struct occurrence_id id = delivery_get_webhook_id(record->occurrence_id, record->route, record->generation);
    if (record->kind != RECORD_FAILED) {
        if (record->kind == RECORD_DELIVERED || span_starts_with(record->detail, SPAN(SKIP_REASON)))
            worker_state_set_number(worker->state_db, STATE_STREAK, record->route, 0);
        worker_state_set(worker->state_db, STATE_ATTEMPTS, occurrence_id_span(&id), SPAN_ABSENT);
        return;
    }
    /* Both times come from the writer's clock. The local clock is needed only to estimate the age of an old record. */
    int64_t delay_ms = record->until_ms - record->at_ms;
    if (!is_live)
        delay_ms = MIN(delay_ms, record->until_ms - clock_get_wall_ms());
    if (delay_ms <= 0)
        return;
    struct retry_state_entry entry = read_entry(worker->state_db, occurrence_id_span(&id));
    if (entry.accepted_ms != record->accepted_ms)
        entry = (struct retry_state_entry){.accepted_ms = record->accepted_ms};
    if (record->attempt <= entry.state.history.attempts)
        return;
    AUTO_BUFFER failure = {};
    outcome_describe(&(struct outcome){.status = record->status, .detail = record->detail}, &failure);
    entry.destination = ledger_get_destination_id(record->destination);
    entry.retry_after_ms = 0;
    entry.state.history.attempts = record->attempt;
    entry.state.last_status = record->status;
    entry.state.is_holding = entry.state.is_endpoint_down = is_route_holding(worker, record->route);
    entry.state.last_failure = buffer_span(&failure);
    entry.state.wait =
        retry_wait_start(model_find_subscription(worker_context_get_model(worker), record->route), delay_ms);
    write_entry(worker->state_db, occurrence_id_span(&id), &entry);
}
