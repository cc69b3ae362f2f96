#include "common/lib/base/headers.h"

#include "common/lib/base/wire.h"

void headers_add(struct buffer *headers, struct span name, struct span value)
{
    wire_add_bytes(headers, name);
    wire_add_bytes(headers, value);
}

bool headers_next(struct span *rest, struct header *header)
{
    struct wire_reader reader = {*rest, false};
    header->name = wire_read_bytes(&reader);
    header->value = wire_read_bytes(&reader);
    *rest = reader.rest;
    return !reader.has_failed;
}

struct span headers_get(struct span headers, struct span name)
{
    for (struct header header; headers_next(&headers, &header);)
        if (span_equals_any_case(header.name, name))
            return header.value;
    return SPAN_ABSENT;
}
