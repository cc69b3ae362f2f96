/* manifest.h: Maps each number of one epoch to its delivery, in a few bytes per entry. An entry has every field of the
 * delivery except those that the history stores with the event. No I/O. */
#pragma once

#include "common/core/event/pack.h"

/* Each entry is delta-encoded against the previous entry. */
struct manifest_cursor {
    struct delivery delivery; /* borrows from the manifest, or from the last delivery added */
    struct occurrence_id id;  /* of an event with no key */
};

/* The cursor starts zeroed. */
void manifest_add(struct buffer *manifest, struct manifest_cursor *cursor, const struct delivery *delivery);
/* Reads the next entry into the cursor; false at the end. */
bool manifest_read(struct wire_reader *manifest, uint64_t epoch, struct manifest_cursor *cursor);
