#include "webr-dispatch/history/skip_index.h"

#include <endian.h>

#include "common/core/event/pattern.h"
#include "common/lib/base/wire.h"

/* These values give about one false positive in ten thousand. */
enum { BITS_PER_KEY = 8, MAX_KEYS = 1500, FILTER_BITS = SKIP_INDEX_FILTER_SIZE * 8 };

void skip_index_free(struct skip_index *skip_index)
{
    buffer_free(&skip_index->names);
    memset(skip_index, 0, sizeof *skip_index);
}

static uint64_t mix_hash(uint64_t hash)
{
    hash *= UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ (hash >> 29);
}

/* Part of the stored format. */
static uint64_t hash_key(enum facet facet, struct span key)
{
    uint64_t hash = mix_hash(key.size << 8 | facet);
    for (size_t offset = 0; offset < key.size; offset += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, key.data + offset, key.size - offset < sizeof word ? key.size - offset : sizeof word);
        hash = mix_hash(hash ^ le64toh(word));
    }
    return hash;
}

static size_t get_next_bit(uint64_t *hash)
{
    *hash = mix_hash(*hash + 1);
    return (*hash >> 32) % FILTER_BITS;
}

void skip_index_add_item(struct skip_index *skip_index, int64_t time_ms, int64_t sequence)
{
    extent_extend(&skip_index->times, time_ms, skip_index->item_count == 0);
    extent_extend(&skip_index->sequences, sequence, skip_index->item_count == 0);
    skip_index->item_count++;
}

void skip_index_add_key(struct skip_index *skip_index, enum facet facet, struct span key)
{
    uint64_t hash = hash_key(facet, key);
    bool is_new = false;
    for (int i = 0; i < BITS_PER_KEY; i++) {
        size_t bit = get_next_bit(&hash);
        is_new |= !(skip_index->filter[bit / 8] & 1U << bit % 8);
        skip_index->filter[bit / 8] |= 1U << bit % 8;
    }
    skip_index->key_count += is_new;
}

bool skip_index_may_have(const struct skip_index *skip_index, enum facet facet, struct span key)
{
    uint64_t hash = hash_key(facet, key);
    for (int i = 0; i < BITS_PER_KEY; i++) {
        size_t bit = get_next_bit(&hash);
        if (!(skip_index->filter[bit / 8] & 1U << bit % 8))
            return false;
    }
    return true;
}

static bool has_matching_name(const struct skip_index *skip_index,
                              bool (*matches)(struct span pattern, struct span name), struct span pattern)
{
    for (struct wire_reader names = {buffer_span(&skip_index->names), false}; names.rest.size > 0;)
        if (matches(pattern, wire_read_bytes(&names)))
            return true;
    return false;
}

void skip_index_add_name(struct skip_index *skip_index, struct span name)
{
    if (!has_matching_name(skip_index, span_equals, name))
        wire_add_bytes(&skip_index->names, name);
}

bool skip_index_has_name(const struct skip_index *skip_index, struct span pattern)
{
    return has_matching_name(skip_index, pattern_matches, pattern);
}

bool skip_index_is_full(const struct skip_index *skip_index)
{
    return skip_index->key_count >= MAX_KEYS || skip_index->names.size >= SKIP_INDEX_FILTER_SIZE;
}

void skip_index_encode(struct buffer *out, const struct skip_index *skip_index)
{
    wire_add_number(out, (uint64_t)skip_index->sequences.min);
    wire_add_number(out, (uint64_t)skip_index->sequences.max);
    wire_add_bytes(out, (struct span){(const char *)skip_index->filter, sizeof skip_index->filter});
    wire_add_bytes(out, buffer_span(&skip_index->names));
}

bool skip_index_decode(struct skip_index *skip_index, struct span bytes)
{
    struct wire_reader reader = {bytes, false};
    skip_index->sequences.min = (int64_t)wire_read_number(&reader);
    skip_index->sequences.max = (int64_t)wire_read_number(&reader);
    struct span filter = wire_read_bytes(&reader);
    if (filter.size != sizeof skip_index->filter)
        return false;
    memcpy(skip_index->filter, filter.data, filter.size);
    buffer_set(&skip_index->names, wire_read_bytes(&reader));
    return !reader.has_failed;
}
