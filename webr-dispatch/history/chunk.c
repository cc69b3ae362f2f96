#include "webr-dispatch/history/chunk.h"

#include <endian.h>

#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"

enum { FULL_SIZE = 192 << 10, FULL_COUNT = 256 };

/* Reserves the item's size field, which close_item fills in. */
static size_t open_item(struct chunk *chunk)
{
    buffer_add(&chunk->bytes, SPAN("size"));
    return chunk->bytes.size;
}

static void close_item(struct chunk *chunk, size_t start)
{
    uint32_t size = htole32((uint32_t)(chunk->bytes.size - start));
    memcpy(chunk->bytes.data + start - sizeof size, &size, sizeof size);
    chunk->count++;
}

void chunk_add_event(struct chunk *chunk, const struct event *event, const struct route_match *matches, size_t count)
{
    size_t start = open_item(chunk);
    struct event copy = *event;
    copy.callback_url = event->callback_url.size > 0 ? SPAN(HIDDEN_VALUE) : SPAN_ABSENT;
    event_encode(&chunk->bytes, &copy);
    for (size_t i = 0; i < count; i++)
        if (matches[i].destination)
            headers_add(&chunk->bytes, matches[i].route, span_of(matches[i].destination->name));
    close_item(chunk, start);
}

void chunk_add_record(struct chunk *chunk, const struct record *record)
{
    size_t start = open_item(chunk);
    record_add(&chunk->bytes, record);
    close_item(chunk, start);
}

void chunk_add_item(struct chunk *chunk, struct span item)
{
    size_t start = open_item(chunk);
    buffer_add(&chunk->bytes, item);
    close_item(chunk, start);
}

void chunk_add_erased_event(struct chunk *chunk, const struct stored_event *stored)
{
    AUTO_BUFFER headers = {};
    headers_add(&headers, SPAN(CHUNK_ERASED), SPAN("true"));
    struct event erased = stored->event;
    erased.headers = buffer_span(&headers);
    erased.body = SPAN("");
    size_t start = open_item(chunk);
    event_encode(&chunk->bytes, &erased);
    buffer_add(&chunk->bytes, stored->matches);
    close_item(chunk, start);
}

bool chunk_is_erased(const struct event *event)
{
    return event->body.size == 0 && headers_get(event->headers, SPAN(CHUNK_ERASED)).data;
}

bool chunk_is_full(const struct chunk *chunk)
{
    return chunk->bytes.size >= FULL_SIZE || chunk->count >= FULL_COUNT;
}

bool chunk_read_next_item(struct span *rest, struct span *item)
{
    uint32_t size;
    if (rest->size < sizeof size)
        return false;
    memcpy(&size, rest->data, sizeof size);
    *item = span_head(span_after(*rest, sizeof size), le32toh(size));
    *rest = span_after(*rest, sizeof size + item->size);
    return true;
}

bool chunk_read_event(struct span item, struct stored_event *stored)
{
    struct wire_reader reader = {item, false};
    event_decode(&reader, &stored->event);
    stored->matches = reader.rest;
    return !reader.has_failed;
}

struct span chunk_make_kind_key(enum record_kind kind, char *storage)
{
    *storage = (char)kind;
    return (struct span){storage, 1};
}

static void summarize_event(struct span item, struct skip_index *skip_index)
{
    struct stored_event stored;
    chunk_read_event(item, &stored);
    skip_index_add_item(skip_index, stored.event.accepted_ms, (int64_t)stored.event.position.sequence);
    skip_index_add_key(skip_index, FACET_ID, stored.event.id);
    skip_index_add_key(skip_index, FACET_DIGEST, stored.event.digest);
    skip_index_add_key(skip_index, FACET_PUBLISHER, stored.event.publisher);
    skip_index_add_name(skip_index, stored.event.name);
    if (stored.matches.size == 0)
        skip_index_add_key(skip_index, FACET_UNMATCHED, SPAN(""));
    for (struct header match; headers_next(&stored.matches, &match);)
        skip_index_add_key(skip_index, FACET_DESTINATION, match.value);
}

static void summarize_record(struct span item, struct skip_index *skip_index)
{
    struct record record;
    char kind;
    record_decode(item, &record);
    skip_index_add_item(skip_index, record.accepted_ms ? record.accepted_ms : record.at_ms, 0);
    skip_index_add_key(skip_index, FACET_ID, record.occurrence_id);
    skip_index_add_key(skip_index, FACET_DESTINATION, record.destination);
    skip_index_add_key(skip_index, FACET_KIND, chunk_make_kind_key(record.kind, &kind));
}

void chunk_summarize(enum series series, struct span bytes, struct skip_index *skip_index)
{
    for (struct span item; chunk_read_next_item(&bytes, &item);)
        (series == SERIES_EVENTS ? summarize_event : summarize_record)(item, skip_index);
}
