#include "common/core/match/name_index.h"

#include "common/core/event/pattern.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/vector.h"

/* Event names are untrusted input, so the cache is bounded. */
enum { MAX_CACHED_NAMES = 1024, MAX_CACHED_NAME_SIZE = 255 };

struct name_bucket_builder {
    struct name_bucket bucket;
    VECTOR(struct filter_index_entry) entries; /* until the filter index is built */
};

struct name_index {
    struct map by_name, by_pattern; /* lower-case key -> name_bucket_builder */
    struct map cache;               /* name as received -> NULL-terminated array of buckets */
    struct buffer lower_name;
    VECTOR(struct name_bucket *) found;
};

static struct span to_lower_case(struct name_index *index, struct span name)
{
    buffer_clear(&index->lower_name);
    buffer_add_lower_case(&index->lower_name, name);
    return buffer_span(&index->lower_name);
}

static void add_subscription(struct name_index *index, struct span pattern, const struct subscription *subscription,
                             const struct filter_index_entry *entry)
{
    struct map *map = pattern_has_wildcard(pattern) ? &index->by_pattern : &index->by_name;
    pattern = to_lower_case(index, pattern);
    struct name_bucket_builder *builder = map_get_or_create(map, pattern, sizeof *builder);
    vector_push(&builder->entries, *entry);
    builder->bucket.needs_envelope |= subscription->grid_filter != nullptr;
}

static void build_filter_indexes(const struct map *builders)
{
    MAP_FOREACH (struct name_bucket_builder, builder, builders) {
        builder->bucket.filter_index = filter_index_create(builder->entries.items, builder->entries.count);
        vector_free(&builder->entries);
    }
}

struct name_index *name_index_create(const struct model *model, const struct filter_index_entry *entries)
{
    struct name_index *index = memory_new(sizeof *index);
    for (size_t i = 0; i < model->subscription_count; i++) {
        const struct subscription *subscription = &model->subscriptions[i];
        for (size_t j = 0; subscription->is_active && j < subscription->events.count; j++)
            add_subscription(index, span_of(subscription->events.items[j]), subscription, &entries[i]);
    }
    build_filter_indexes(&index->by_name);
    build_filter_indexes(&index->by_pattern);
    return index;
}

static void destroy_bucket(void *value)
{
    AUTO_FREE struct name_bucket_builder *builder = value;
    filter_index_destroy(builder->bucket.filter_index);
}

void name_index_destroy(struct name_index *index)
{
    map_free(&index->by_name, destroy_bucket);
    map_free(&index->by_pattern, destroy_bucket);
    map_free(&index->cache, free);
    buffer_free(&index->lower_name);
    vector_free(&index->found);
    free(index);
}

static void collect_buckets(struct name_index *index, struct span name)
{
    vector_clear(&index->found);
    struct name_bucket_builder *builder = map_get(&index->by_name, to_lower_case(index, name));
    if (builder)
        vector_push(&index->found, &builder->bucket);
    for (struct map_cursor cursor = {}; (builder = map_next(&index->by_pattern, &cursor));)
        if (pattern_matches(cursor.key, name))
            vector_push(&index->found, &builder->bucket);
    vector_push(&index->found, nullptr);
}

struct name_bucket *const *name_index_find_buckets(struct name_index *index, struct span name)
{
    struct name_bucket *const *found = map_get(&index->cache, name);
    if (found)
        return found;
    collect_buckets(index, name);
    if (index->cache.count == MAX_CACHED_NAMES)
        map_free(&index->cache, free);
    if (name.size <= MAX_CACHED_NAME_SIZE)
        map_put(&index->cache, name,
                span_copy((struct span){(const char *)index->found.items,
                                        index->found.count * sizeof(struct name_bucket *)}));
    return index->found.items;
}
