#include "common/lib/base/arena.h"

#include <sys/param.h>

#include "common/lib/base/memory.h"

enum { FIRST_BLOCK_SIZE = 512, MAX_BLOCK_SIZE = 64 << 10 };

struct arena_block {
    struct arena_block *older;
    size_t size, used;
    max_align_t data[];
};

void arena_free(struct arena *arena)
{
    while (arena->newest) {
        AUTO_FREE struct arena_block *block = arena->newest;
        arena->newest = block->older;
    }
}

void *arena_new(struct arena *arena, size_t size)
{
    size = (size + _Alignof(max_align_t) - 1) & ~(_Alignof(max_align_t) - 1);
    struct arena_block *block = arena->newest;
    if (!block || size > block->size - block->used) {
        size_t capacity = block ? block->size * 2 : FIRST_BLOCK_SIZE;
        capacity = MIN(capacity, MAX_BLOCK_SIZE);
        capacity = MAX(capacity, size);
        block = memory_new(sizeof *block + capacity);
        block->older = arena->newest;
        block->size = capacity;
        arena->newest = block;
    }
    block->used += size;
    return (char *)block->data + block->used - size;
}

char *arena_copy(struct arena *arena, struct span text)
{
    char *copy = arena_new(arena, text.size + 1);
    if (text.size)
        memcpy(copy, text.data, text.size);
    return copy;
}
