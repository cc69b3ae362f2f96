/* bloom_filter.h: a set of keys that has false positives and no false negatives. Its size is fixed at 1 MiB: about 3%
 * of absent keys match after a million additions, and more after that. */
#pragma once

#include "common/lib/base/span.h"

struct bloom_filter;

/* Release it with free(). */
struct bloom_filter *bloom_filter_create(void);
void bloom_filter_add(struct bloom_filter *filter, struct span key);
bool bloom_filter_may_contain(const struct bloom_filter *filter, struct span key);
