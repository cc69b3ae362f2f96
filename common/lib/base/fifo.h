/* fifo.h: A typed queue in a growable ring buffer; empty when zeroed. Macros evaluate the queue pointer repeatedly. */
#pragma once

#include <assert.h>
#include <stdlib.h>

#define FIFO(type)                                                                                                     \
    struct {                                                                                                           \
        typeof(type) *items;                                                                                           \
        size_t count, first, capacity;                                                                                 \
    }

constexpr size_t FIFO_MAX_RETAINED_CAPACITY = 256;

/* For fifo_push: returns the `items` of a full queue, reallocated with twice the capacity. */
[[gnu::returns_nonnull]] void *fifo_grow(void *items, size_t item_size, size_t first, size_t *capacity);

/* For fifo_at, so that its `index` is evaluated once. */
static inline void *fifo_get_item(void *items, size_t item_size, size_t first, size_t count, size_t capacity,
                                  size_t index)
{
    return index < count ? (char *)items + ((first + index) & (capacity - 1)) * item_size : nullptr;
}

/* Leaves the queue empty and usable. */
#define fifo_free(fifo) (free((void *)(fifo)->items), (void)(*(fifo) = (typeof(*(fifo))){}))
/* Returns the new last item, for the caller to fill. Invalidates pointers to the other items. */
#define fifo_push(fifo)                                                                                                \
    ((fifo)->items = (fifo)->count < (fifo)->capacity                                                                  \
                         ? (fifo)->items                                                                               \
                         : (typeof((fifo)->items))fifo_grow((void *)(fifo)->items, sizeof *(fifo)->items,              \
                                                            (fifo)->first, &(fifo)->capacity),                         \
     &(fifo)->items[((fifo)->first + (fifo)->count++) & ((fifo)->capacity - 1)])
#define fifo_pop(fifo)                                                                                                 \
    (assert((fifo)->count > 0), (fifo)->first = ((fifo)->first + 1) & ((fifo)->capacity - 1),                          \
     --(fifo)->count == 0 && (fifo)->capacity > FIFO_MAX_RETAINED_CAPACITY ? fifo_free(fifo) : (void)0)
/* Returns NULL if `index` is past the end. */
#define fifo_at(fifo, index)                                                                                           \
    ((typeof((fifo)->items))fifo_get_item((void *)(fifo)->items, sizeof *(fifo)->items, (fifo)->first, (fifo)->count,  \
                                          (fifo)->capacity, index))
