/* chunk.h: encodes the history's items (events and records), and the chunks that store them, one per row. No I/O. */
#pragma once

#include "common/core/journal/record.h"
#include "common/core/match/router.h"
#include "webr-dispatch/history/skip_index.h"

/* Each series numbers its items from 1. These values are stored. */
enum series { SERIES_EVENTS, SERIES_RECORDS, SERIES_COUNT };

/* A zeroed chunk is empty and ready to use. */
struct chunk {
    struct buffer bytes;
    size_t count;
};

/* Redacts the event's callback URL. */
void chunk_add_event(struct chunk *chunk, const struct event *event, const struct route_match *matches, size_t count);
/* The item is read back with record_decode. */
void chunk_add_record(struct chunk *chunk, const struct record *record);
/* Copies an item as chunk_read_next_item returned it. */
void chunk_add_item(struct chunk *chunk, struct span item);
bool chunk_is_full(const struct chunk *chunk);

/* Removes the next item from `rest`, a chunk's bytes. Returns false at the end. */
bool chunk_read_next_item(struct span *rest, struct span *item);
/* Adds the chunk's items to `skip_index`. An item's time is its event's acceptance time, which joins the two series
 * regardless of clock skew between machines. */
void chunk_summarize(enum series series, struct span bytes, struct skip_index *skip_index);

/* An event and the routes that matched it. Borrows from its item. */
struct stored_event {
    struct event event;
    struct span matches; /* see headers.h: each name is a route, and its value the destination */
};

bool chunk_read_event(struct span item, struct stored_event *stored);
/* The only header of an erased event, and the detail of its records. No HTTP header can have this name. */
#define CHUNK_ERASED "(erased)"
void chunk_add_erased_event(struct chunk *chunk, const struct stored_event *stored);
/* An erased event must never be delivered. */
bool chunk_is_erased(const struct event *event);
/* Returns a record kind's key for FACET_KIND. The key borrows from `storage`. */
struct span chunk_make_kind_key(enum record_kind kind, char *storage);
