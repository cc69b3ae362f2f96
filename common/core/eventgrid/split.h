/* split.h: Validates a request to a topic and splits it into its events, accepting all or none. No I/O. */
#pragma once

#include "common/core/eventgrid/schema.h"
#include "common/lib/base/arena.h"

enum { GRID_MAX_EVENTS = 5000 };

struct grid_element {
    struct span body; /* the publisher's bytes; for a binary CloudEvent, its structured form */
    /* The deduplication key: the event's id, plus a CloudEvent's source. Absent on a custom topic, where a mapped id
     * may identify an order or a user rather than the event. */
    struct span key;
};

/* Initialize with zeros. Borrows from the request. */
struct grid_split {
    struct grid_element *elements;
    size_t count;
    struct span content_type; /* of each element */
    struct arena arena;
};

enum grid_split_status { GRID_ACCEPTED = 200, GRID_MALFORMED = 400, GRID_TOO_MANY = 413 };

[[nodiscard]] enum grid_split_status grid_split_request(struct grid_split *split, enum schema schema,
                                                        struct span headers, struct span body, struct error *error);
void grid_split_free(struct grid_split *split);
