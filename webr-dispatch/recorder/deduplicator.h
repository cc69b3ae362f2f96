/* deduplicator.h: detects redelivered events and journal messages, with a high-water mark for each source and writer.
 * No I/O. A zeroed deduplicator is ready for use. */
#pragma once

#include "common/core/event/event.h"
#include "common/lib/base/map.h"

struct deduplicator {
    struct map sources, writers;
    uint64_t use_count;
};

void deduplicator_free(struct deduplicator *deduplicator);

/* Whether the event is new. A source's events are ordered, so a sequence at or below its mark is a duplicate. */
bool deduplicator_add_event(struct deduplicator *deduplicator, struct event_position position);
/* Likewise for a writer's journal messages. A `message_number` of 0 is always new. */
bool deduplicator_add_batch(struct deduplicator *deduplicator, uint64_t writer, uint64_t message_number);

void deduplicator_save(struct buffer *out, const struct deduplicator *deduplicator);
/* Format version 1 has only the sources. */
void deduplicator_restore(struct wire_reader *reader, struct deduplicator *deduplicator, uint64_t format_version);
