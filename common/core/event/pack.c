#include "common/core/event/pack.h"

#include <assert.h>

#include "common/lib/base/compression.h"

#define PACK_MAGIC "WEBRPACK"
#define COMPRESSED_MAGIC "WEBRPLZ4"

enum { UNNUMBERED_VERSION = 1, NUMBERED_VERSION = 2 };
/* Smaller packs gain nothing from compression. The maximum bounds a reader's allocation for a small message. */
enum { MIN_COMPRESSIBLE_SIZE = 4 << 10, MAX_COMPRESSIBLE_SIZE = 16 << 20 };

struct occurrence_id delivery_get_webhook_id(struct span occurrence_id, struct span route, uint64_t replay_generation)
{
    struct occurrence_id encoded = occurrence_id_from_position((struct event_position){0, replay_generation});
    return occurrence_id_from_key((struct span[]){occurrence_id, route, occurrence_id_span(&encoded)}, 3);
}

void pack_start_numbered(struct buffer *pack, uint64_t registry_version, struct delivery_number first)
{
    buffer_clear(pack);
    buffer_add(pack, SPAN(PACK_MAGIC));
    wire_add_number(pack, first.epoch ? NUMBERED_VERSION : UNNUMBERED_VERSION);
    wire_add_number(pack, registry_version);
    if (first.epoch) {
        wire_add_number(pack, first.epoch);
        wire_add_number(pack, first.value);
    }
}

void pack_start(struct buffer *pack, uint64_t registry_version)
{
    pack_start_numbered(pack, registry_version, (struct delivery_number){});
}

void pack_add(struct buffer *pack, const struct delivery *delivery)
{
    wire_add_bytes(pack, delivery->route);
    wire_add_number(pack, delivery->previous_sequence);
    wire_add_number(pack, delivery->replay_generation);
    wire_add_bytes(pack, delivery->failure);
    wire_add_bytes(pack, delivery->deferred_filters);
    event_encode(pack, &delivery->event);
}

struct span pack_compress(struct span pack, struct buffer *storage)
{
    if (pack.size < MIN_COMPRESSIBLE_SIZE || pack.size > MAX_COMPRESSIBLE_SIZE)
        return pack;
    assert(pack.data != storage->data);
    buffer_clear(storage);
    buffer_add(storage, SPAN(COMPRESSED_MAGIC));
    compression_add(storage, pack);
    return storage->size < pack.size ? buffer_span(storage) : pack;
}

struct span pack_decompress(struct span message, struct buffer *storage)
{
    assert(message.size == 0 || message.data != storage->data);
    buffer_clear(storage);
    bool is_decompressed =
        span_starts_with(message, SPAN(COMPRESSED_MAGIC)) &&
        compression_decompress(storage, span_after(message, SPAN(COMPRESSED_MAGIC).size), MAX_COMPRESSIBLE_SIZE);
    return is_decompressed ? buffer_span(storage) : message;
}

static bool read_delivery(struct wire_reader *reader, struct delivery *delivery)
{
    delivery->route = wire_read_bytes(reader);
    delivery->previous_sequence = wire_read_number(reader);
    delivery->replay_generation = wire_read_number(reader);
    delivery->failure = wire_read_bytes(reader);
    delivery->deferred_filters = wire_read_bytes(reader);
    event_decode(reader, &delivery->event);
    delivery->number = (struct delivery_number){};
    return !reader->has_failed;
}

bool pack_open(struct pack_reader *reader, struct span pack, struct error *error)
{
    if (!span_starts_with(pack, SPAN(PACK_MAGIC)))
        return error_set(error, "the message is not a pack");
    *reader = (struct pack_reader){.records = {span_after(pack, SPAN(PACK_MAGIC).size), false}};
    uint64_t version = wire_read_number(&reader->records);
    if (version != UNNUMBERED_VERSION && version != NUMBERED_VERSION)
        return error_set(error, "the pack has format version %ju, and this release reads up to %d", (uintmax_t)version,
                         NUMBERED_VERSION);
    reader->registry_version = wire_read_number(&reader->records);
    if (version == NUMBERED_VERSION) {
        reader->next.epoch = wire_read_number(&reader->records);
        reader->next.value = wire_read_number(&reader->records);
    }
    struct wire_reader lookahead = reader->records;
    for (struct delivery delivery; lookahead.rest.size > 0 && read_delivery(&lookahead, &delivery);)
        reader->count++;
    return !lookahead.has_failed || error_set(error, "the pack is cut short after %zu events", reader->count);
}

bool pack_next(struct pack_reader *reader, struct delivery *delivery, struct span *record)
{
    const char *start = reader->records.rest.data;
    if (reader->records.rest.size == 0 || !read_delivery(&reader->records, delivery))
        return false;
    delivery->number = reader->next;
    reader->next.value += reader->next.epoch != 0;
    if (record)
        *record = span_between(start, reader->records.rest.data);
    return true;
}

bool pack_read_record(struct span record, struct delivery *delivery)
{
    return read_delivery(&(struct wire_reader){record, false}, delivery);
}
