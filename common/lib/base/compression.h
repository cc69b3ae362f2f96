/* compression.h: LZ4 for batches of events, which are similar enough that compressing costs less than writing. */
#pragma once

#include "common/lib/base/buffer.h"

/* Appends the size of `bytes`, which must be below 2 GB, and then their LZ4 block. */
void compression_add(struct buffer *out, struct span bytes);
/* Appends the decompressed bytes. Returns false, appending nothing, if the input is corrupt or expands past `limit`. */
bool compression_decompress(struct buffer *out, struct span compressed, size_t limit);
