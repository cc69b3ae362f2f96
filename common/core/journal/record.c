#include "common/core/journal/record.h"

#include <limits.h>

#define BATCH_MAGIC "WEBRJRNL"

enum { UNNUMBERED_VERSION = 1, BATCH_VERSION = 2 };

struct record record_from_delivery(enum record_kind kind, struct span destination, const struct delivery *delivery)
{
    return (struct record){.kind = kind,
                           .destination = destination,
                           .route = delivery->route,
                           .occurrence_id = delivery->event.id,
                           .position = delivery->event.position,
                           .previous_sequence = delivery->previous_sequence,
                           .generation = delivery->replay_generation,
                           .number = delivery->number,
                           .is_keyed = delivery->event.is_keyed,
                           .is_key_unique = delivery->event.is_key_unique,
                           .accepted_ms = delivery->event.accepted_ms};
}

bool record_closes_number(const struct record *record)
{
    return record->kind == RECORD_DELIVERED || record->kind == RECORD_DEAD || record->kind == RECORD_DROPPED ||
           record->kind == RECORD_MOVED || (record->kind == RECORD_DUPLICATE && record->number.value != 0);
}

bool record_settles_for_worker(const struct record *record)
{
    return record->kind == RECORD_DELIVERED || record->kind == RECORD_DEAD || record->kind == RECORD_DROPPED ||
           (record->kind == RECORD_MOVED && record->status == 1);
}

struct record record_get_discarded_replay(const struct record *discard)
{
    return (struct record){.kind = RECORD_DROPPED,
                           .destination = discard->destination,
                           .route = discard->route,
                           .occurrence_id = discard->occurrence_id,
                           .position = discard->position,
                           .generation = (uint64_t)discard->until_ms,
                           .is_keyed = discard->is_keyed,
                           .accepted_ms = discard->accepted_ms};
}

void record_start_batch(struct buffer *batch, uint64_t writer)
{
    buffer_clear(batch);
    buffer_add(batch, SPAN(BATCH_MAGIC));
    wire_add_number(batch, BATCH_VERSION);
    wire_add_number(batch, writer);
}

void record_add(struct buffer *batch, const struct record *record)
{
    wire_add_number(batch, record->kind);
    wire_add_number(batch, (uint64_t)record->at_ms);
    wire_add_number(batch, (uint64_t)record->until_ms);
    wire_add_bytes(batch, record->destination);
    wire_add_bytes(batch, record->route);
    wire_add_bytes(batch, record->occurrence_id);
    wire_add_number(batch, record->position.source);
    wire_add_number(batch, record->position.sequence);
    wire_add_number(batch, record->previous_sequence);
    wire_add_number(batch, record->generation);
    wire_add_number(batch, record->is_key_unique ? KEY_UNIQUE : record->is_keyed);
    wire_add_number(batch, (uint64_t)record->accepted_ms);
    wire_add_number(batch, (uint64_t)record->attempt);
    wire_add_number(batch, (uint64_t)record->status);
    wire_add_number(batch, (uint64_t)record->duration_ms);
    wire_add_bytes(batch, record->member);
    wire_add_bytes(batch, record->detail);
    wire_add_number(batch, record->number.epoch);
    wire_add_number(batch, record->number.value);
}

bool record_open_batch(struct record_reader *reader, struct span batch)
{
    reader->records = (struct wire_reader){span_after(batch, SPAN(BATCH_MAGIC).size), false};
    reader->version = wire_read_number(&reader->records);
    if (!span_starts_with(batch, SPAN(BATCH_MAGIC)) || reader->version == 0 || reader->version > BATCH_VERSION)
        return false;
    reader->writer = wire_read_number(&reader->records);
    return !reader->records.has_failed;
}

static int read_small_number(struct wire_reader *fields)
{
    return (int)(wire_read_number(fields) & INT_MAX);
}

static void read_unnumbered_fields(struct wire_reader *fields, struct record *record)
{
    record->kind = (enum record_kind)read_small_number(fields);
    record->at_ms = wire_read_time(fields);
    record->until_ms = wire_read_time(fields);
    record->destination = wire_read_bytes(fields);
    record->route = wire_read_bytes(fields);
    record->occurrence_id = wire_read_bytes(fields);
    record->position.source = wire_read_number(fields);
    record->position.sequence = wire_read_number(fields);
    record->previous_sequence = wire_read_number(fields);
    record->generation = wire_read_number(fields);
    uint64_t key_kind = wire_read_number(fields);
    record->is_keyed = key_kind != KEY_NONE;
    record->is_key_unique = key_kind == KEY_UNIQUE;
    record->accepted_ms = wire_read_time(fields);
    record->attempt = read_small_number(fields);
    record->status = read_small_number(fields);
    record->duration_ms = wire_read_time(fields);
    record->member = wire_read_bytes(fields);
    record->detail = wire_read_bytes(fields);
    record->number = (struct delivery_number){};
}

static void read_delivery_number(struct wire_reader *fields, struct record *record)
{
    record->number.epoch = wire_read_number(fields);
    record->number.value = wire_read_number(fields);
}

bool record_next(struct record_reader *reader, struct record *record)
{
    read_unnumbered_fields(&reader->records, record);
    if (reader->version > UNNUMBERED_VERSION)
        read_delivery_number(&reader->records, record);
    return !reader->records.has_failed;
}

bool record_batch_is_heartbeat(struct record_reader reader)
{
    struct record record;
    return record_next(&reader, &record) && record.kind == RECORD_HEARTBEAT && reader.records.rest.size == 0;
}

bool record_decode(struct span bytes, struct record *record)
{
    struct wire_reader fields = {bytes, false};
    read_unnumbered_fields(&fields, record);
    if (fields.rest.size > 0)
        read_delivery_number(&fields, record);
    return !fields.has_failed;
}
