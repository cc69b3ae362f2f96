#include "common/core/script/heap.h"

#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

enum {
    ALIGNMENT = 8,
    MAX_SMALL_SIZE = 2048,
    MIN_LIMIT = 1 << 20,
    RETAINED_BYTES = 1 << 20, /* memory beyond this returns to the system after a run */
};

struct heap_block {
    size_t size; /* with this header */
    char bytes[];
};

struct free_block {
    size_t size;
    struct free_block *next;
};

struct large_block {
    LIST_ENTRY(large_block) link; /* a block follows */
};

/* The allocator's state is at the start of the region, so that it is saved and restored with the blocks. */
struct heap_region {
    size_t top, live_size;
    struct free_block *free_lists[MAX_SMALL_SIZE / ALIGNMENT + 1];
};

struct script_heap {
    struct heap_region *region;
    struct heap_region *saved;
    size_t limit, large_peak, large_size;
    void (*before_growth)(void *context, size_t footprint);
    void *growth_context;
    LIST_HEAD(, large_block) large_blocks;
    bool has_hit_limit;
    duk_context *context;
    void *owner;
};

static struct heap_block *get_block(void *bytes)
{
    return (struct heap_block *)bytes - 1;
}

size_t heap_get_footprint(const struct script_heap *heap)
{
    return heap->region->top + heap->large_size;
}

void heap_set_growth_handler(struct script_heap *heap, void (*before_growth)(void *context, size_t footprint),
                             void *context)
{
    heap->before_growth = before_growth;
    heap->growth_context = context;
}

static void report_growth(const struct script_heap *heap, size_t size)
{
    if (heap->before_growth)
        heap->before_growth(heap->growth_context, heap_get_footprint(heap) + size);
}

static struct heap_block *allocate_from_region(struct script_heap *heap, size_t size)
{
    struct heap_region *region = heap->region;
    if (size <= MAX_SMALL_SIZE && region->free_lists[size / ALIGNMENT]) {
        struct free_block *free_block = region->free_lists[size / ALIGNMENT];
        region->free_lists[size / ALIGNMENT] = free_block->next;
        return (struct heap_block *)free_block;
    }
    if (size > heap->limit - region->top)
        return nullptr;
    report_growth(heap, size);
    region->top += size;
    return (struct heap_block *)((char *)region + region->top - size);
}

static struct heap_block *allocate_large_block(struct script_heap *heap, size_t size)
{
    report_growth(heap, size);
    struct large_block *large = malloc(sizeof *large + size);
    if (!large)
        return nullptr;
    LIST_INSERT_HEAD(&heap->large_blocks, large, link);
    heap->large_size += size;
    heap->large_peak = MAX(heap->large_peak, heap->region->live_size + size);
    return (struct heap_block *)(large + 1);
}

static void *allocate_block(void *context, size_t requested)
{
    struct script_heap *heap = context;
    if (requested == 0)
        return nullptr;
    size_t size = sizeof(struct heap_block) + (requested + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    struct heap_block *block = nullptr;
    /* Until the snapshot is taken, every block must be in the region. */
    if (requested < heap->limit && heap->region->live_size + size <= heap->limit)
        block =
            size > MAX_SMALL_SIZE && heap->saved ? allocate_large_block(heap, size) : allocate_from_region(heap, size);
    if (!block) {
        heap->has_hit_limit = true;
        return nullptr;
    }
    block->size = size;
    heap->region->live_size += size;
    return block->bytes;
}

static void release_block(void *context, void *bytes)
{
    struct script_heap *heap = context;
    if (!bytes)
        return;
    struct heap_block *block = get_block(bytes);
    heap->region->live_size -= block->size;
    if (block->size <= MAX_SMALL_SIZE) {
        struct free_block *free_block = (struct free_block *)block;
        free_block->next = heap->region->free_lists[free_block->size / ALIGNMENT];
        heap->region->free_lists[free_block->size / ALIGNMENT] = free_block;
    } else if ((uintptr_t)block - (uintptr_t)heap->region >= heap->limit) {
        struct large_block *large = (struct large_block *)block - 1;
        LIST_REMOVE(large, link);
        heap->large_size -= block->size;
        free(large); /* AUTO_FREE would make ASan scan its fake stack on each call after a longjmp */
    }
}

static void *reallocate_block(void *context, void *bytes, size_t requested)
{
    size_t capacity = bytes ? get_block(bytes)->size - sizeof(struct heap_block) : 0;
    if (requested <= capacity && requested > capacity / 2)
        return bytes;
    void *moved = allocate_block(context, requested);
    if (moved && bytes)
        memcpy(moved, bytes, MIN(capacity, requested));
    if (moved || requested == 0)
        release_block(context, bytes);
    return moved;
}

static void on_fatal_error(void *, const char *cause)
{
    log_error("fatal error in the script interpreter: %s", cause);
    abort();
}

struct script_heap *heap_create(size_t limit, void *owner)
{
    struct script_heap *heap = memory_new(sizeof *heap);
    heap->limit = MAX(limit, MIN_LIMIT);
    heap->owner = owner;
    heap->region =
        mmap(nullptr, heap->limit, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (heap->region == MAP_FAILED)
        on_fatal_error(heap, "out of memory");
    heap->region->top = sizeof *heap->region;
    heap->context = duk_create_heap(allocate_block, reallocate_block, release_block, heap, on_fatal_error);
    return heap;
}

static void free_large_blocks(struct script_heap *heap)
{
    LIST_FOREACH_SAFE (large, &heap->large_blocks, link)
        free(large);
    LIST_INIT(&heap->large_blocks);
    heap->large_size = 0;
}

void heap_destroy(struct script_heap *heap)
{
    free_large_blocks(heap);
    munmap(heap->region, heap->limit);
    free(heap->saved);
    free(heap);
}

duk_context *heap_get_context(const struct script_heap *heap)
{
    return heap->context;
}

void *heap_get_owner(duk_context *context)
{
    duk_memory_functions functions;
    duk_get_memory_functions(context, &functions);
    return ((struct script_heap *)functions.udata)->owner;
}

bool heap_has_hit_limit(const struct script_heap *heap)
{
    return heap->has_hit_limit;
}

void heap_save(struct script_heap *heap)
{
    duk_gc(heap->context, 0); /* also postpones the next collection until a run has made much garbage */
    heap->saved = memcpy(memory_new(heap->region->top), heap->region, heap->region->top);
}

void heap_restore(struct script_heap *heap)
{
    free_large_blocks(heap);
    if (heap->large_peak > RETAINED_BYTES)
        malloc_trim(RETAINED_BYTES);
    if (heap->region->top > RETAINED_BYTES)
        madvise((char *)heap->region + RETAINED_BYTES, heap->region->top - RETAINED_BYTES, MADV_DONTNEED);
    memcpy(heap->region, heap->saved, heap->saved->top);
    heap->large_peak = 0;
    heap->has_hit_limit = false;
}
