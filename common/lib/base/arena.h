/* arena.h: many allocations that are freed together. A zeroed arena is empty and ready. */
#pragma once

#include "common/lib/base/span.h"

struct arena {
    struct arena_block *newest;
};

void arena_free(struct arena *arena);
/* Returns zeroed memory that is aligned for any type. */
[[gnu::returns_nonnull]] void *arena_new(struct arena *arena, size_t size);
/* The copy is NUL-terminated. */
[[gnu::returns_nonnull]] char *arena_copy(struct arena *arena, struct span text);

static inline struct span arena_copy_span(struct arena *arena, struct span bytes)
{
    return (struct span){arena_copy(arena, bytes), bytes.size};
}
