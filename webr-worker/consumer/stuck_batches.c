#include "webr-worker/consumer/stuck_batches.h"
#include "common/lib/base/checksum.h"

/* A list may have thousands of entries, and must fit in one message. */
enum { MAX_DETAIL_SIZE = 300 };
/* RECORD_STATE is rewritten after each failure, so its list is short. RECORD_STUCK_QUERY returns the full list. */
enum { MAX_LISTED_COUNT = 10 };

static bool is_blocked(const struct delivery_batch *batch, const struct attempt_planner *planner)
{
    return planner->block_reason && batch->state == BATCH_DUE;
}

bool delivery_batch_is_stuck(const struct delivery_batch *batch, const struct attempt_planner *planner)
{
    return delivery_batch_get_first(batch) && (batch->last_failure.size > 0 || is_blocked(batch, planner));
}

struct stuck_delivery delivery_batch_describe_stuck(const struct delivery_batch *batch,
                                                    const struct attempt_planner *planner)
{
    const struct delivery *first = delivery_batch_get_first(batch);
    struct span detail =
        is_blocked(batch, planner) ? span_of(planner->block_reason) : buffer_span(&batch->last_failure);
    struct stuck_delivery stuck = {.occurrence_id = first->event.id,
                                   .route = first->route,
                                   .replay_generation = first->replay_generation,
                                   .accepted_ms = first->event.accepted_ms,
                                   .next_attempt_ms = batch->next_attempt_ms,
                                   .attempt_count = (uint64_t)batch->retry.history.attempts,
                                   .detail = span_head(detail, MAX_DETAIL_SIZE)};
    for (const struct delivery_job *job = STAILQ_FIRST(&batch->jobs); job; job = STAILQ_NEXT(job, entries))
        stuck.batch_size++;
    return stuck;
}

size_t stuck_batches_list(const struct delivery_batch_list *batches, const struct attempt_planner *planner,
                          size_t max_count, struct buffer *list)
{
    size_t count = 0;
    const struct delivery_batch *batch;
    TAILQ_FOREACH (batch, batches, entries) {
        if (!delivery_batch_is_stuck(batch, planner) || ++count > max_count)
            continue;
        struct stuck_delivery stuck = delivery_batch_describe_stuck(batch, planner);
        stuck_add(list, &stuck);
    }
    return count;
}

static enum destination_state get_stuck_state(const struct delivery_batch *stuck, const struct attempt_planner *planner)
{
    if (is_blocked(stuck, planner))
        return planner->needs_reload ? DESTINATION_NEEDS_RELOAD : DESTINATION_VALIDATING;
    return stuck->retry.is_holding ? DESTINATION_HOLDING : DESTINATION_RETRYING;
}

void state_reporter_update(struct state_reporter *reporter, const struct outcome_recorder *recorder,
                           const struct delivery_batch_list *batches, bool is_paused,
                           const struct attempt_planner *planner)
{
    const struct delivery_batch *stuck = batches ? TAILQ_FIRST(batches) : nullptr;
    while (stuck && !delivery_batch_is_stuck(stuck, planner))
        stuck = TAILQ_NEXT(stuck, entries);
    struct state_reporter current = {.has_reported = true,
                                     .state = is_paused ? DESTINATION_PAUSED : DESTINATION_FLOWING};
    struct record record = {.kind = RECORD_STATE, .destination = recorder->destination};
    AUTO_BUFFER list = {};
    if (stuck) {
        if (!is_paused)
            current.state = get_stuck_state(stuck, planner);
        record = record_from_delivery(RECORD_STATE, recorder->destination, delivery_batch_get_first(stuck));
        record.attempt = stuck->retry.history.attempts;
        record.until_ms = stuck->next_attempt_ms;
        record.detail = delivery_batch_describe_stuck(stuck, planner).detail;
        record.duration_ms = (int64_t)stuck_batches_list(batches, planner, MAX_LISTED_COUNT, &list);
        record.member = buffer_span(&list);
        current.stuck_checksum = checksum_compute(record.member) + (uint64_t)record.duration_ms;
    }
    if (!reporter->has_reported || current.state != reporter->state ||
        current.stuck_checksum != reporter->stuck_checksum) {
        *reporter = current;
        record.status = (int)current.state;
        journal_write(recorder->worker->daemon->journal, &record);
    }
}
