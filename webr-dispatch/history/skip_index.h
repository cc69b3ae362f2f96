/* skip_index.h: a Bloom filter and value ranges for a run of stored items, so that a search can skip the run unread. No
 * I/O. It has no false negatives, and few false positives. A zeroed skip index is empty and ready to use. */
#pragma once

#include "common/lib/base/buffer.h"

enum { SKIP_INDEX_FILTER_SIZE = 4096 };

/* The field that a key comes from: equal text in two facets gives two keys. These values are stored. */
enum facet { FACET_ID, FACET_DIGEST, FACET_PUBLISHER, FACET_DESTINATION, FACET_KIND, FACET_UNMATCHED };

struct extent {
    int64_t min, max;
};

#define EXTENT_ALL ((struct extent){0, INT64_MAX})

static inline bool extent_contains(struct extent extent, int64_t value)
{
    return extent.min <= value && value <= extent.max;
}

static inline void extent_extend(struct extent *extent, int64_t value, bool is_first)
{
    extent->min = is_first || value < extent->min ? value : extent->min;
    extent->max = is_first || value > extent->max ? value : extent->max;
}

struct skip_index {
    size_t item_count, key_count;
    struct extent times, sequences;
    unsigned char filter[SKIP_INDEX_FILTER_SIZE]; /* a Bloom filter */
    struct buffer names; /* each distinct event name, since a pattern cannot be tested against `filter` */
};

/* Leaves `skip_index` empty and ready to use. */
void skip_index_free(struct skip_index *skip_index);

void skip_index_add_item(struct skip_index *skip_index, int64_t time_ms, int64_t sequence);
void skip_index_add_key(struct skip_index *skip_index, enum facet facet, struct span key);
void skip_index_add_name(struct skip_index *skip_index, struct span name);
/* Whether more keys would raise the false positive rate too far. */
bool skip_index_is_full(const struct skip_index *skip_index);

bool skip_index_may_have(const struct skip_index *skip_index, enum facet facet, struct span key);
bool skip_index_has_name(const struct skip_index *skip_index, struct span pattern);

void skip_index_encode(struct buffer *out, const struct skip_index *skip_index);
/* Restores all but the counts and `times`, which are stored in searchable columns. */
bool skip_index_decode(struct skip_index *skip_index, struct span bytes);
