/* heap.h: A Duktape heap with a memory limit, which can be restored to a snapshot with one memcpy. Small blocks come
 * from one region, with a free list for each size; large blocks come from malloc. */
#pragma once

#include <duktape.h>

struct script_heap;

/* `limit` is in bytes, and is raised to the minimum that the interpreter needs. */
struct script_heap *heap_create(size_t limit, void *owner);
void heap_destroy(struct script_heap *heap);

duk_context *heap_get_context(const struct script_heap *heap);
void *heap_get_owner(duk_context *context);
/* Whether an allocation has failed since the last restore. */
bool heap_has_hit_limit(const struct script_heap *heap);

/* Bytes that the heap has taken from the system. */
size_t heap_get_footprint(const struct script_heap *heap);
/* `before_growth` is called with the new footprint before the heap takes more from the system. It may block. */
void heap_set_growth_handler(struct script_heap *heap, void (*before_growth)(void *context, size_t footprint),
                             void *context);

/* Takes the snapshot; call it once. No script may be running during heap_save or heap_restore. */
void heap_save(struct script_heap *heap);
void heap_restore(struct script_heap *heap);
