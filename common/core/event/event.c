#include "common/core/event/event.h"

#include <endian.h>

#include "common/lib/base/crypto.h"

void event_encode(struct buffer *out, const struct event *event)
{
    wire_add_bytes(out, event->id);
    wire_add_bytes(out, event->digest);
    wire_add_number(out, event->position.source);
    wire_add_number(out, event->position.sequence);
    wire_add_number(out, event->is_key_unique ? KEY_UNIQUE : event->is_keyed);
    wire_add_number(out, (uint64_t)event->accepted_ms);
    wire_add_bytes(out, event->name);
    wire_add_bytes(out, event->publisher);
    wire_add_bytes(out, event->content_type);
    wire_add_bytes(out, event->headers);
    wire_add_bytes(out, event->body);
    wire_add_bytes(out, event->callback_url);
}

void event_decode(struct wire_reader *reader, struct event *event)
{
    event->id = wire_read_bytes(reader);
    event->digest = wire_read_bytes(reader);
    event->position.source = wire_read_number(reader);
    event->position.sequence = wire_read_number(reader);
    uint64_t key_kind = wire_read_number(reader);
    event->is_keyed = key_kind != KEY_NONE;
    event->is_key_unique = key_kind == KEY_UNIQUE;
    event->accepted_ms = wire_read_time(reader);
    event->name = wire_read_bytes(reader);
    event->publisher = wire_read_bytes(reader);
    event->content_type = wire_read_bytes(reader);
    event->headers = wire_read_bytes(reader);
    event->body = wire_read_bytes(reader);
    event->callback_url = wire_read_bytes(reader);
}

struct occurrence_id occurrence_id_from_position(struct event_position position)
{
    struct occurrence_id id;
    const uint64_t numbers[] = {htobe64(position.source), htobe64(position.sequence)};
    crypto_write_hex(id.text, (struct span){(const char *)numbers, sizeof numbers});
    return id;
}

struct occurrence_id occurrence_id_from_key(const struct span *fields, size_t count)
{
    struct occurrence_id id;
    struct sha256 digest = crypto_sha256_fields(fields, count);
    crypto_write_hex(id.text, span_head(sha256_span(&digest), OCCURRENCE_ID_SIZE / 2));
    return id;
}
