#include "webr-worker/consumer/commands.h"

#include "common/lib/base/clock.h"
#include "webr-worker/consumer/stuck_batches.h"

static void write_reply(struct journal *journal, enum record_kind kind, const struct record *request,
                        enum command_status status, struct span stuck_list)
{
    journal_write(journal,
                  &(struct record){kind, .destination = request->destination,
                                   .position = {journal_get_writer_id(journal), (uint64_t)clock_get_steady_ms()},
                                   .generation = request->generation, .status = (int)status, .detail = stuck_list});
    journal_flush(journal);
}

static bool has_delayed_member(const struct scheduler_parts *parts)
{
    const struct destination_config *config = parts->config;
    for (size_t i = 0; config->is_group && i < config->member_count; i++)
        if (balancer_get_delay(&parts->planner->balancer, config->members[i])->deadline_ms > clock_get_steady_ms() ||
            (config->members[i]->is_active &&
             endpoint_validator_block_reason(parts->planner->validator, config->members[i])))
            return true;
    return false;
}

static enum command_status list_stuck(const struct scheduler_parts *parts, struct buffer *list)
{
    if (parts->config->is_paused)
        return COMMAND_PAUSED;
    size_t count = stuck_batches_list(parts->batches, parts->planner, SIZE_MAX, list);
    return count > 0 || has_delayed_member(parts) ? COMMAND_OK : COMMAND_NOT_STUCK;
}

static enum command_status retry_stuck(struct scheduler *scheduler, struct buffer *retried)
{
    struct scheduler_parts parts = scheduler_get_parts(scheduler);
    enum command_status result = list_stuck(&parts, retried);
    if (result == COMMAND_OK) {
        scheduler_retry_now(scheduler);
        endpoint_validator_retry(parts.planner->validator);
    }
    return result;
}

static enum command_status skip_stuck(struct scheduler *scheduler, struct span selected, struct buffer *skipped)
{
    struct scheduler_parts parts = scheduler_get_parts(scheduler);
    if (parts.config->is_paused)
        return COMMAND_PAUSED;
    struct delivery_batch *batch;
    TAILQ_FOREACH (batch, parts.batches, entries) {
        if (!delivery_batch_is_stuck(batch, parts.planner))
            continue;
        struct stuck_delivery stuck = delivery_batch_describe_stuck(batch, parts.planner);
        if (!stuck_list_contains(selected, &stuck))
            continue;
        stuck_add(skipped, &stuck);
        delivery_batch_skip(batch);
    }
    scheduler_wake(scheduler);
    return skipped->size > 0 ? COMMAND_OK : COMMAND_NOT_STUCK;
}

static void run_command(struct journal *journal, struct scheduler *scheduler, const struct record *command)
{
    AUTO_BUFFER affected = {};
    enum command_status result = COMMAND_EXPIRED;
    if (scheduler && scheduler_get_parts(scheduler).is_delivering &&
        (uint64_t)clock_get_steady_ms() - command->position.sequence <= COMMAND_LEASE_MS)
        result = command->kind == RECORD_SKIP ? skip_stuck(scheduler, command->detail, &affected)
                                              : retry_stuck(scheduler, &affected);
    write_reply(journal, RECORD_COMMAND_REPLY, command, result, buffer_span(&affected));
}

static void answer_query(struct journal *journal, struct scheduler *scheduler, const struct record *query)
{
    struct scheduler_parts parts = scheduler_get_parts(scheduler);
    if (!parts.is_delivering || parts.is_loading)
        return;
    AUTO_BUFFER list = {};
    enum command_status result = list_stuck(&parts, &list);
    write_reply(journal, RECORD_STUCK_REPLY, query, result, buffer_span(&list));
}

/* Every worker records the replay as settled, so that it is deduplicated at any position in the queue. */
static void cancel_replay(struct worker_context *worker, struct scheduler *scheduler, const struct record *discard)
{
    struct record replay = record_get_discarded_replay(discard);
    bool is_settled = ledger_contains(worker->ledger, &replay);
    if (!is_settled)
        ledger_add(worker->ledger, &replay, clock_get_wall_ms());
    if (!scheduler)
        return;
    struct scheduler_parts parts = scheduler_get_parts(scheduler);
    struct occurrence_id id = delivery_get_webhook_id(replay.occurrence_id, replay.route, replay.generation);
    struct delivery_job *job = map_get(&parts.recorder->in_progress, occurrence_id_span(&id));
    if (job ? scheduler_discard_job(scheduler, job) : !(is_settled && parts.is_delivering))
        return;
    replay.kind = RECORD_DISCARD_TOO_LATE;
    journal_write(worker->daemon->journal, &replay);
}

void commands_apply_record(struct worker_context *worker, struct scheduler *scheduler, const struct record *record)
{
    struct journal *journal = worker->daemon->journal;
    bool is_command = record->kind == RECORD_SKIP || record->kind == RECORD_RETRY_NOW;
    if (is_command && record->position.source == journal_get_writer_id(journal))
        run_command(journal, scheduler, record);
    else if (record->kind == RECORD_STUCK_QUERY && scheduler)
        answer_query(journal, scheduler, record);
    else if (record->kind == RECORD_DISCARDED && record->destination.size > 0)
        cancel_replay(worker, scheduler, record);
}
