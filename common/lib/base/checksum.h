/* checksum.h: detects accidental damage to stored bytes. Values are stored, so the algorithm is fixed. */
#pragma once

#include <xxhash.h>

#include "common/lib/base/span.h"

static inline uint64_t checksum_compute(struct span bytes)
{
    return XXH3_64bits(bytes.data, bytes.size);
}
