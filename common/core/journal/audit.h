/* audit.h: the `detail` of RECORD_AUDIT and RECORD_AUDITED, which is one entry for each epoch. No I/O. */
#pragma once

#include "common/lib/base/ranges.h"
#include "common/lib/base/wire.h"

struct audit_entry {
    uint64_t epoch;
    /* In a request: the highest number queued. In a reply: no lower number is still in transit to this worker. */
    uint64_t last_number;
    struct ranges numbers;      /* in a request the open numbers; in a reply those that the worker holds */
    struct ranges acknowledged; /* only in a reply */
};

void audit_add_entry(struct buffer *out, const struct audit_entry *entry);
/* `entry` must start zeroed and is reused. Returns false at the end, having freed it, so always read to the end. */
bool audit_read_entry(struct wire_reader *reader, struct audit_entry *entry);
