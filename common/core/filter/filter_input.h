/* filter_input.h: struct filter_input's internals: lazily built JSON, a path lookup cache and working memory. */
#pragma once

#include "common/core/filter/expression.h"
#include "common/core/filter/filter.h"

/* Returns the value of OP_DOCUMENT, OP_HEADERS, OP_BODY or OP_ENVELOPE. Header names are in lower case. */
struct span filter_input_get_part(struct filter_input *input, enum filter_operation part);

/* Returns false if `path` has not been evaluated for this event, or has been evicted. */
bool filter_input_find_cached(const struct filter_input *input, const struct expression *path, struct span *value);
void filter_input_cache_path(struct filter_input *input, const struct expression *path, struct span value);

/* A stack of buffers. A pushed one is empty; its address is valid until the next push, its bytes until its pop. */
struct buffer *filter_input_push_scratch(struct filter_input *input);
size_t filter_input_get_scratch_depth(const struct filter_input *input);
void filter_input_pop_scratch(struct filter_input *input, size_t depth);

/* The remaining work, for work_budget.h. */
int64_t *filter_input_get_quota(struct filter_input *input);
/* Subtracts `work` from the quota. Returns false if the quota is exceeded or `input` was interrupted. */
bool filter_input_charge_work(struct filter_input *input, size_t work);

struct regexp_searcher *filter_input_get_searcher(struct filter_input *input);
