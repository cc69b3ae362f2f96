/* memory.h: Allocation that never returns NULL. Memory exhaustion aborts the process, losing no accepted data. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Precedes the declaration of a local pointer whose target is freed when the pointer goes out of scope. */
#define AUTO_FREE [[gnu::cleanup(memory_free_target)]]

static inline void memory_free_target(void *pointer_address)
{
    free(*(void **)pointer_address);
}

/* Returns zeroed memory. */
[[gnu::returns_nonnull]] void *memory_new(size_t size);
[[gnu::returns_nonnull]] void *memory_resize(void *block, size_t size);
/* Returns a heap copy of a struct, typically a compound literal. The argument is evaluated once. */
#define MEMORY_COPY(...)                                                                                               \
    ((typeof(__VA_ARGS__) *)memcpy(memory_new(sizeof(__VA_ARGS__)), &(__VA_ARGS__), sizeof(__VA_ARGS__)))
/* Returns NULL if `text` is NULL. */
char *memory_copy_text(const char *text);
[[gnu::format(printf, 1, 2), gnu::returns_nonnull]] char *memory_format(const char *format, ...);
