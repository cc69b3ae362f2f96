#include "gerouter/outbox/outbox_batch.h"

#include "common/core/event/pack.h"
#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"

struct outbox_batch *outbox_batch_create(int64_t number)
{
    struct outbox_batch *batch = memory_new(sizeof *batch);
    batch->number = number;
    return batch;
}

struct outbox_batch *outbox_batch_copy(const struct outbox_batch *batch)
{
    struct outbox_batch *copy = outbox_batch_create(batch->number);
    copy->last_sequence = batch->last_sequence;
    copy->count = batch->count;
    buffer_add(&copy->records, buffer_span(&batch->records));
    return copy;
}

void outbox_batch_destroy(struct outbox_batch *batch)
{
    if (!batch)
        return;
    buffer_free(&batch->records);
    free(batch);
}

void outbox_batches_clear(struct outbox_batches *batches)
{
    TAILQ_FOREACH_SAFE (batch, batches, link)
        outbox_batch_destroy(batch);
    TAILQ_INIT(batches);
}

void outbox_batch_add(struct outbox_batch *batch, const struct submission *submission)
{
    struct buffer *out = &batch->records;
    wire_add_bytes(out, submission->exchange);
    wire_add_bytes(out, submission->routing_key);
    wire_add_bytes(out, submission->app_id);
    wire_add_bytes(out, submission->public_headers);
    wire_add_bytes(out, submission->stamp);
    wire_add_number(out, submission->stamp_at);
    event_encode(out, &submission->event);
    batch->count++;
}

bool outbox_batch_is_full(const struct outbox_batch *batch)
{
    return batch->records.size >= PACK_FULL_SIZE;
}

bool outbox_batch_next(struct span *records, struct submission *submission)
{
    struct wire_reader reader = {*records, false};
    submission->exchange = wire_read_bytes(&reader);
    submission->routing_key = wire_read_bytes(&reader);
    submission->app_id = wire_read_bytes(&reader);
    submission->public_headers = wire_read_bytes(&reader);
    submission->stamp = wire_read_bytes(&reader);
    submission->stamp_at = wire_read_number(&reader);
    event_decode(&reader, &submission->event);
    if (reader.has_failed || submission->stamp_at > submission->event.body.size)
        return false;
    *records = reader.rest;
    return true;
}

size_t outbox_batch_skip_events(struct span *records)
{
    size_t event_count = 0;
    for (struct submission submission; outbox_batch_next(records, &submission);)
        event_count++;
    return event_count;
}

size_t outbox_batch_remove_events(struct outbox_batch *batch, size_t offset, submission_predicate *matches,
                                  void *context)
{
    struct span rest = span_after(buffer_span(&batch->records), offset);
    struct submission submission;
    for (const char *start = rest.data; outbox_batch_next(&rest, &submission); start = rest.data) {
        if (matches(context, &submission)) {
            batch->count--;
            continue;
        }
        memmove(batch->records.data + offset, start, (size_t)(rest.data - start));
        offset += (size_t)(rest.data - start);
    }
    size_t removed_size = batch->records.size - offset;
    batch->records.size = offset;
    return removed_size;
}
