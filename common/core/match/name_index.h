/* name_index.h: A model's active subscriptions, grouped by the event name or pattern that they subscribe to. */
#pragma once

#include "common/core/config/model.h"
#include "common/core/filter/filter_index.h"

/* The subscriptions to one name or pattern. */
struct name_bucket {
    struct filter_index *filter_index; /* its ids are indexes into model->subscriptions */
    bool needs_envelope;
};

struct name_index;

/* `entries` is parallel to model->subscriptions. Borrows the model and the filters. */
struct name_index *name_index_create(const struct model *model, const struct filter_index_entry *entries);
void name_index_destroy(struct name_index *index);
/* Returns the matching buckets, NULL-terminated, valid until the next call. A subscription may be in several. */
struct name_bucket *const *name_index_find_buckets(struct name_index *index, struct span name);
