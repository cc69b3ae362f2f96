#include "common/lib/base/compression.h"

#include <lz4.h>
#include <stdlib.h>

#include "common/lib/base/wire.h"

void compression_add(struct buffer *out, struct span bytes)
{
    if (bytes.size > LZ4_MAX_INPUT_SIZE)
        abort();
    wire_add_number(out, bytes.size);
    int capacity = LZ4_compressBound((int)bytes.size);
    char *block = buffer_reserve(out, (size_t)capacity);
    out->size += (size_t)LZ4_compress_default(bytes.data, block, (int)bytes.size, capacity);
}

bool compression_decompress(struct buffer *out, struct span compressed, size_t limit)
{
    struct wire_reader reader = {compressed, false};
    uint64_t size = wire_read_number(&reader);
    if (reader.has_failed || size > limit || size > LZ4_MAX_INPUT_SIZE)
        return false;
    char *output = buffer_reserve(out, size);
    bool is_complete = LZ4_decompress_safe(reader.rest.data, output, (int)reader.rest.size, (int)size) == (int)size;
    out->size += is_complete ? size : 0;
    return is_complete;
}
