#include "common/lib/base/fifo.h"

#include <string.h>

#include "common/lib/base/memory.h"

constexpr size_t FIRST_CAPACITY = 4;

void *fifo_grow(void *items, size_t item_size, size_t first, size_t *capacity)
{
    size_t count = *capacity;
    *capacity = count ? count * 2 : FIRST_CAPACITY;
    char *grown = memory_resize(items, *capacity * item_size);
    /* The items that had wrapped around now follow the others. */
    memcpy(grown + count * item_size, grown, first * item_size);
    return grown;
}
