#include "webr-worker/delivery/pull_transfer.h"

#include "common/core/delivery/pull_queue.h"
#include "common/core/journal/side_queue.h"
#include "common/lib/base/clock.h"

void pull_transfer_free(struct pull_transfer *transfer)
{
    buffer_free(&transfer->headers);
    buffer_free(&transfer->body);
}

struct message pull_transfer_encode_job(struct pull_transfer *transfer, const struct delivery_job *job,
                                        struct span cloud_event)
{
    const struct subscription *subscription = transfer->subscription;
    struct pull_message pulled = {job->delivery,
                                  cloud_event,
                                  pull_queue_get_destination(subscription, &job->delivery),
                                  span_of(subscription->label),
                                  (uint64_t)subscription->identity.created_ms,
                                  worker_context_get_model(transfer->worker)->registry_version};
    pulled.delivery.number =
        side_numbers_allocate(&transfer->worker->side_numbers, subscription->queue, clock_get_wall_ms());
    if (transfer->next_number.epoch == 0)
        transfer->next_number = pulled.delivery.number;
    struct message message = pull_queue_encode(&pulled, &transfer->headers, &transfer->body);
    message.message_id = occurrence_id_span(&job->id);
    return message;
}

void pull_transfer_confirm_job(struct pull_transfer *transfer, const struct delivery_job *job, int attempt,
                               bool is_confirmed)
{
    struct delivery_number number = transfer->next_number;
    transfer->next_number.value++;
    if (!is_confirmed)
        return;
    struct journal *journal = transfer->worker->daemon->journal;
    struct record record =
        side_queue_make_record(pull_queue_get_destination(transfer->subscription, &job->delivery),
                               transfer->subscription->queue, &job->delivery, number, &transfer->body);
    record.status = 1;
    record.attempt = attempt;
    journal_write(journal, &record);
    transfer->batch_number = journal_get_batch_number(journal);
}

bool pull_transfer_is_journaled(struct pull_transfer *transfer)
{
    struct journal *journal = transfer->worker->daemon->journal;
    if (journal_is_confirmed_or_stalled(journal, transfer->batch_number))
        return true;
    if (transfer->batch_number == journal_get_batch_number(journal))
        journal_flush(journal);
    return false;
}
