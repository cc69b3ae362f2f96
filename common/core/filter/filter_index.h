/* filter_index.h: Indexes many filters by the equalities (= and IN with constants) that each requires in order to be
 * true. Finds the few candidates worth evaluating on an event, reading each compared value once. */
#pragma once

#include "common/core/filter/filter.h"
#include "common/lib/base/vector.h"

enum { FILTERS_PER_ENTRY = 3 };

struct filter_index_entry {
    size_t id;
    const struct filter *filters[FILTERS_PER_ENTRY]; /* all must be true; any may be NULL */
};

struct filter_index;

/* Borrows the filters. */
struct filter_index *filter_index_create(const struct filter_index_entry *entries, size_t count);
/* Accepts NULL. */
void filter_index_destroy(struct filter_index *index);

typedef VECTOR(size_t) filter_id_vector;

/* Appends to `ids`, unordered, a superset of the ids of the entries that can match. Each compared value
 * is evaluated with its own quota; on return, `input` has no quota. */
void filter_index_add_candidates(struct filter_index *index, struct filter_input *input, filter_id_vector *ids);
/* Whether an equality that `filter` requires is false or NULL, regardless of the filter's other parts. */
bool filter_index_excludes_input(const struct filter *filter, struct filter_input *input);
