/* gerrit_stamp.h: The server metadata that gerouter adds to Gerrit events: headers and `provider` (the stamp). */
#pragma once

#include "common/core/config/brokers.h"
#include "common/lib/base/buffer.h"

/* Fills two empty buffers. `version` may be empty. `digest` ends `headers`, and `stamp` apart from a closing "}. */
void gerrit_stamp_make(struct buffer *headers, struct buffer *stamp, const struct gerrit *gerrit, struct span version,
                       struct span digest);
/* Appends the JSON `object`, which must have no surrounding white space, with `stamp` as its last member. */
void gerrit_stamp_splice(struct buffer *out, struct span object, struct span stamp);
