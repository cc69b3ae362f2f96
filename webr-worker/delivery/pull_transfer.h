/* pull_transfer.h: Numbers the jobs that one attempt publishes to a pull queue, and journals each move. A job may enter
 * the ledger only after its move is journalled; otherwise a kill would leave it in no backlog. */
#pragma once

#include "webr-worker/delivery/delivery_job.h"

/* Set `worker` and `subscription`, and zero the rest. */
struct pull_transfer {
    struct worker_context *worker;
    const struct subscription *subscription;
    struct delivery_number next_number; /* of the first job that awaits a confirm */
    uint64_t batch_number;              /* the journal batch that has the last move */
    struct buffer headers, body;
};

void pull_transfer_free(struct pull_transfer *transfer);

/* The message is valid until the next call. All jobs must be encoded within one callback. */
struct message pull_transfer_encode_job(struct pull_transfer *transfer, const struct delivery_job *job,
                                        struct span cloud_event);
/* Call for each encoded job, in order. */
void pull_transfer_confirm_job(struct pull_transfer *transfer, const struct delivery_job *job, int attempt,
                               bool is_confirmed);
/* Flushes the journal if the last move has yet to be sent. True also if no job was moved. */
bool pull_transfer_is_journaled(struct pull_transfer *transfer);
