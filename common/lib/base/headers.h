/* headers.h: A list of names and values in one byte string, the form shared by HTTP, AMQP, packs and scripts. */
#pragma once

#include "common/lib/base/buffer.h"

struct header {
    struct span name, value;
};

void headers_add(struct buffer *headers, struct span name, struct span value);
/* Reads the next header and advances `rest`. Returns false at the end. */
bool headers_next(struct span *rest, struct header *header);
/* Returns the first value with this case-insensitive name, or an absent span. */
struct span headers_get(struct span headers, struct span name);
