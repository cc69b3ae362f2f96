#include "webr-dispatch/accounting/lost_batch.h"

#include <stdlib.h>

#include "common/core/journal/manifest.h"
#include "common/lib/base/clock.h"

enum { MAX_BODY_BYTES = 4 << 20 };

static struct occurrence_id get_block_id(uint64_t epoch, uint64_t number)
{
    return occurrence_id_from_position((struct event_position){epoch, number / MANIFEST_BLOCK_SIZE});
}

void lost_batch_store_manifests(struct history *history, struct span destination, const struct delivery *deliveries,
                                size_t count)
{
    AUTO_BUFFER manifest = {};
    for (size_t i = 0; i < count; manifest.size = 0) {
        const struct delivery *first = &deliveries[i];
        struct manifest_cursor cursor = {};
        do
            manifest_add(&manifest, &cursor, &deliveries[i++]);
        while (i < count && deliveries[i].number.value % MANIFEST_BLOCK_SIZE != 0);
        struct occurrence_id block_id = get_block_id(first->number.epoch, first->number.value);
        history_add_record(history,
                           &(struct record){RECORD_QUEUED, .at_ms = clock_get_wall_ms(), .destination = destination,
                                            .occurrence_id = occurrence_id_span(&block_id), .number = first->number,
                                            .detail = buffer_span(&manifest)});
    }
}

void lost_batch_free(struct lost_batch *batch)
{
    ranges_free(&batch->numbers);
    fifo_free(&batch->deliveries);
    arena_free(&batch->texts);
    arena_free(&batch->bodies);
}

static bool run_scan(struct lost_batch *batch, struct history_db *db, struct history_scan scan)
{
    scan.position = batch->position;
    scan.context = batch;
    bool is_at_end = history_db_scan(db, &scan);
    batch->position = scan.position;
    return is_at_end;
}

static bool may_have_manifest(void *context, const struct skip_index *skip_index)
{
    const struct lost_batch *batch = context;
    struct occurrence_id block_id = get_block_id(batch->epoch, ranges_get_last(&batch->numbers));
    return skip_index_may_have(skip_index, FACET_ID, occurrence_id_span(&block_id));
}

static bool has_all_manifests(const struct lost_batch *batch)
{
    return batch->deliveries.count >= ranges_count_numbers(&batch->numbers);
}

static bool visit_manifest(void *context, int64_t, struct span item)
{
    struct lost_batch *batch = context;
    struct record record;
    if (!record_decode(item, &record) || record.kind != RECORD_QUEUED || record.number.epoch != batch->epoch)
        return true;
    struct wire_reader manifest = {record.detail, false};
    for (struct manifest_cursor cursor = {}; manifest_read(&manifest, batch->epoch, &cursor);) {
        if (!ranges_contain(&batch->numbers, cursor.delivery.number.value))
            continue;
        struct lost_delivery *lost = fifo_push(&batch->deliveries);
        *lost = (struct lost_delivery){.delivery = cursor.delivery};
        lost->delivery.route = arena_copy_span(&batch->texts, cursor.delivery.route);
        lost->delivery.deferred_filters = arena_copy_span(&batch->texts, cursor.delivery.deferred_filters);
        lost->delivery.event.id = arena_copy_span(&batch->texts, cursor.delivery.event.id);
        lost->delivery.event.callback_url = arena_copy_span(&batch->texts, cursor.delivery.event.callback_url);
    }
    return !has_all_manifests(batch);
}

bool lost_batch_read_manifests(struct lost_batch *batch, struct history_db *db, int64_t deadline_ms)
{
    struct history_scan scan = {SERIES_RECORDS, .times = EXTENT_ALL, .deadline_ms = deadline_ms,
                                .may_match = may_have_manifest, .visit = visit_manifest};
    return run_scan(batch, db, scan) || has_all_manifests(batch);
}

static bool may_have_event(void *context, const struct skip_index *skip_index)
{
    const struct lost_batch *batch = context;
    const struct lost_delivery *lost;
    for (size_t i = 0; (lost = fifo_at(&batch->deliveries, i)); i++)
        if (!lost->is_done && skip_index_may_have(skip_index, FACET_ID, lost->delivery.event.id))
            return true;
    return false;
}

static struct extent get_time_range(const struct lost_batch *batch, int64_t key_margin_ms)
{
    struct extent times = {};
    const struct lost_delivery *lost;
    for (size_t i = 0; (lost = fifo_at(&batch->deliveries, i)); i++) {
        int64_t margin_ms = lost->delivery.event.is_keyed ? key_margin_ms : 0;
        extent_extend(&times, lost->delivery.event.accepted_ms - margin_ms, i == 0);
        extent_extend(&times, lost->delivery.event.accepted_ms + margin_ms, false);
    }
    return times;
}

static bool visit_outcome(void *context, int64_t, struct span item)
{
    struct lost_batch *batch = context;
    struct record record;
    if (!record_decode(item, &record) || record.kind > RECORD_DROPPED)
        return true;
    struct lost_delivery *lost;
    for (size_t i = 0; (lost = fifo_at(&batch->deliveries, i)); i++)
        lost->was_settled |= span_equals(record.occurrence_id, lost->delivery.event.id) &&
                             span_equals(record.route, lost->delivery.route) &&
                             record.generation == lost->delivery.replay_generation &&
                             llabs(record.accepted_ms - lost->delivery.event.accepted_ms) <= KEY_LIFETIME_MS;
    return true;
}

bool lost_batch_find_settled(struct lost_batch *batch, struct history_db *db, int64_t deadline_ms)
{
    return run_scan(batch, db,
                    (struct history_scan){SERIES_RECORDS, .times = get_time_range(batch, KEY_LIFETIME_MS),
                                          .deadline_ms = deadline_ms, .may_match = may_have_event,
                                          .visit = visit_outcome});
}

void lost_batch_set_event(struct lost_batch *batch, struct lost_delivery *lost, const struct event *event)
{
    struct event *copy = &lost->delivery.event;
    copy->digest = arena_copy_span(&batch->bodies, event->digest);
    copy->name = arena_copy_span(&batch->bodies, event->name);
    copy->publisher = arena_copy_span(&batch->bodies, event->publisher);
    copy->content_type = arena_copy_span(&batch->bodies, event->content_type);
    copy->headers = arena_copy_span(&batch->bodies, event->headers);
    copy->body = arena_copy_span(&batch->bodies, event->body);
    batch->body_size += event->body.size;
    lost->has_body = lost->is_done = true;
}

static bool visit_event(void *context, int64_t, struct span item)
{
    struct lost_batch *batch = context;
    struct stored_event stored;
    if (!chunk_read_event(item, &stored) || chunk_is_erased(&stored.event))
        return true;
    struct lost_delivery *lost;
    for (size_t i = 0; (lost = fifo_at(&batch->deliveries, i)); i++)
        if (!lost->is_done && lost->delivery.event.accepted_ms == stored.event.accepted_ms &&
            span_equals(lost->delivery.event.id, stored.event.id))
            lost_batch_set_event(batch, lost, &stored.event);
    return batch->body_size < MAX_BODY_BYTES;
}

bool lost_batch_read_bodies(struct lost_batch *batch, struct history_db *db, int64_t deadline_ms)
{
    batch->has_read_all_bodies =
        run_scan(batch, db,
                 (struct history_scan){SERIES_EVENTS, .times = get_time_range(batch, 0), .deadline_ms = deadline_ms,
                                       .may_match = may_have_event, .visit = visit_event});
    return batch->has_read_all_bodies || batch->body_size >= MAX_BODY_BYTES;
}
