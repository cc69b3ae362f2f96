#include "common/lib/base/bloom_filter.h"

#include "common/lib/base/checksum.h"
#include "common/lib/base/memory.h"

enum { WORD_COUNT = 1 << 17 };

struct bloom_filter {
    uint64_t words[WORD_COUNT];
};

/* A key's three bits lie in one word, so a look-up costs at most one cache miss. */
static uint64_t compute_mask(uint64_t hash)
{
    return UINT64_C(1) << (hash >> 58) | UINT64_C(1) << (hash >> 52 & 63) | UINT64_C(1) << (hash >> 46 & 63);
}

struct bloom_filter *bloom_filter_create(void)
{
    return memory_new(sizeof(struct bloom_filter));
}

void bloom_filter_add(struct bloom_filter *filter, struct span key)
{
    uint64_t hash = checksum_compute(key);
    filter->words[hash % WORD_COUNT] |= compute_mask(hash);
}

bool bloom_filter_may_contain(const struct bloom_filter *filter, struct span key)
{
    uint64_t hash = checksum_compute(key), mask = compute_mask(hash);
    return (filter->words[hash % WORD_COUNT] & mask) == mask;
}
