/* vector.h: A typed, growable array; empty when zeroed. The macros evaluate the vector pointer more than once. */
#pragma once

#include "common/lib/base/memory.h"

/* `items` comes first, so that AUTO_FREE works on a local vector. */
#define VECTOR(type)                                                                                                   \
    struct {                                                                                                           \
        typeof(type) *items;                                                                                           \
        size_t count, capacity;                                                                                        \
    }

/* Returns `items`, reallocated if `*capacity` is below `min_capacity`. */
static inline void *vector_grow(void *items, size_t *capacity, size_t min_capacity, size_t item_size)
{
    if (min_capacity <= *capacity)
        return items;
    *capacity = min_capacity + *capacity / 2 + 7;
    return memory_resize(items, *capacity * item_size);
}

#define vector_reserve(vector, extra_count)                                                                            \
    ((vector)->items = (typeof((vector)->items))vector_grow((void *)(vector)->items, &(vector)->capacity,              \
                                                            (vector)->count + (extra_count), sizeof *(vector)->items))
/* Evaluates to the item, which must not refer to the vector. */
#define vector_push(vector, ...) (vector_reserve(vector, 1), (vector)->items[(vector)->count++] = (__VA_ARGS__))
#define vector_push_all(vector, source)                                                                                \
    for (size_t source_index = 0; source_index < (source)->count; source_index++)                                      \
    vector_push(vector, (source)->items[source_index])
/* Leaves the vector empty and usable. */
#define vector_free(vector) (free((void *)(vector)->items), *(vector) = (typeof(*(vector))){})
/* Empties the vector for reuse, and frees its memory if that exceeds 1 MiB. */
#define vector_clear(vector)                                                                                           \
    ((vector)->capacity * sizeof *(vector)->items > 1 << 20 ? (void)vector_free(vector) : (void)((vector)->count = 0))
