#include "webr-worker/delivery/outcome_recorder.h"

#include "common/lib/base/clock.h"

static struct record make_record(const struct outcome_recorder *recorder, const struct delivery_job *job,
                                 enum record_kind kind, const struct attempt_report *report)
{
    struct record record = record_from_delivery(kind, recorder->destination, &job->delivery);
    if (report) {
        record.attempt = report->attempt;
        record.status = report->outcome->status;
        record.detail = report->outcome->detail;
        record.duration_ms = report->duration_ms;
        record.member = report->member;
    }
    return record;
}

bool outcome_recorder_is_duplicate(const struct outcome_recorder *recorder, const struct delivery_job *job)
{
    struct record record = make_record(recorder, job, RECORD_DUPLICATE, nullptr);
    return map_get(&recorder->in_progress, occurrence_id_span(&job->id)) ||
           ledger_contains(recorder->worker->ledger, &record);
}

bool outcome_recorder_begin(struct outcome_recorder *recorder, struct delivery_job *job)
{
    if (!outcome_recorder_is_duplicate(recorder, job)) {
        map_put(&recorder->in_progress, occurrence_id_span(&job->id), job);
        return true;
    }
    /* If the original is still in progress, its pack stays unacknowledged until it is settled. */
    struct record record = make_record(recorder, job, RECORD_DUPLICATE, nullptr);
    const struct delivery_job *original = map_get(&recorder->in_progress, occurrence_id_span(&job->id));
    record.status = !original;
    /* A pack that the dispatcher sent twice has the same numbers, which stay open. */
    if (original && span_equals(MAP_KEY(original->delivery.number), MAP_KEY(record.number)))
        record.number.value = 0;
    journal_write(recorder->worker->daemon->journal, &record);
    recorder->duplicates++;
    delivery_job_release(job->ref, true);
    return false;
}

static void record_settlement(struct outcome_recorder *recorder, struct delivery_job *job, enum record_kind kind,
                              const struct attempt_report *report, bool is_last)
{
    struct worker_context *worker = recorder->worker;
    struct record record = make_record(recorder, job, kind, report);
    record.at_ms = clock_get_wall_ms();
    (is_last ? ledger_add : ledger_stage)(worker->ledger, &record, record.at_ms);
    if (kind != RECORD_DEAD && kind != RECORD_MOVED)
        journal_write(worker->daemon->journal, &record);
    recorder->delivered += kind == RECORD_DELIVERED;
    recorder->dropped += kind == RECORD_DROPPED;
    recorder->dead += kind == RECORD_DEAD;
}

static void release_job(struct outcome_recorder *recorder, struct delivery_job *job)
{
    worker_state_set(recorder->worker->state_db, STATE_ATTEMPTS, occurrence_id_span(&job->id), SPAN_ABSENT);
    map_remove(&recorder->in_progress, occurrence_id_span(&job->id));
    delivery_job_release(job->ref, true);
}

void outcome_recorder_settle(struct outcome_recorder *recorder, struct delivery_job *job, enum record_kind kind,
                             const struct attempt_report *report)
{
    record_settlement(recorder, job, kind, report, true);
    release_job(recorder, job);
}

void outcome_recorder_settle_delivered(struct outcome_recorder *recorder, struct delivery_job_list *jobs,
                                       const struct attempt_report *report)
{
    struct delivery_job *job;
    STAILQ_FOREACH (job, jobs, entries)
        record_settlement(recorder, job, report->outcome->is_moved ? RECORD_MOVED : RECORD_DELIVERED, report,
                          !STAILQ_NEXT(job, entries));
    while ((job = delivery_job_list_pop(jobs)))
        release_job(recorder, job);
}

void outcome_recorder_abandon(struct outcome_recorder *recorder, struct delivery_job *job)
{
    map_remove(&recorder->in_progress, occurrence_id_span(&job->id));
    delivery_job_release(job->ref, false);
}

void outcome_recorder_add_failure(struct outcome_recorder *recorder, const struct delivery_job *job,
                                  const struct attempt_report *report, int64_t next_ms)
{
    struct record record = make_record(recorder, job, RECORD_FAILED, report);
    record.until_ms = next_ms;
    journal_write(recorder->worker->daemon->journal, &record);
    recorder->failed_attempts++;
}
