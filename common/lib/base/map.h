/* map.h: a hash table from bytes to pointers. It copies keys and does not own values. A zeroed map is empty and ready.
 * Each map has a random seed, so that senders cannot choose keys that collide. */
#pragma once

#include "common/lib/base/span.h"

struct map {
    struct map_entry **buckets;
    size_t bucket_count;
    size_t count;
    uint64_t seed;
};

/* Zero-initialize a cursor to start iterating. */
struct map_cursor {
    size_t bucket;
    struct map_entry *next;
    struct span key; /* of the value last returned */
};

/* The bytes of a number or a padding-free struct, as a key. */
#define MAP_KEY(object) ((struct span){(const char *)&(object), sizeof(object)})

/* `free_value` may be NULL. */
void map_free(struct map *map, void (*free_value)(void *));
void *map_get(const struct map *map, struct span key);
/* Returns the key's value, after adding `size` zeroed bytes as its value if it has none. */
[[gnu::returns_nonnull]] void *map_get_or_create(struct map *map, struct span key, size_t size);
/* `value` must not be NULL. Both functions return the key's previous value, or NULL. */
void *map_put(struct map *map, struct span key, void *value);
void *map_remove(struct map *map, struct span key);
/* Returns each value in any order, then NULL. Meanwhile add nothing, and remove only the value last returned. */
void *map_next(const struct map *map, struct map_cursor *cursor);

/* Declares `type *value` and iterates as map_next does. The outer loop only declares the cursor, so `break` works. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `type` and `value` form a declaration. */
#define MAP_FOREACH(type, value, map)                                                                                  \
    for (struct map_cursor value##_cursor = {}, *value##_once = &value##_cursor; value##_once; value##_once = nullptr) \
        for (type * value; (value = map_next(map, &value##_cursor));)
/* NOLINTEND(bugprone-macro-parentheses) */
/* Inside MAP_FOREACH, the key of `value`. */
#define MAP_KEY_OF(value) (value##_cursor.key)
