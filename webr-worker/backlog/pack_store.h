/* pack_store.h: One destination's unacknowledged packs: in memory within a budget, and spilled to a file beyond it. */
#pragma once

#include <sys/queue.h>

#include "common/core/event/pack.h"
#include "common/lib/base/buffer.h"

/* Shared by all stores. Each store may use a quarter of `limit`. */
struct pack_store_budget {
    size_t used, limit;
    const char *directory; /* for the spill files, which are unlinked */
    bool is_disk_failing;
    int64_t spill_resume_ms; /* steady time; spilling pauses after damage */
    size_t loaded_size;      /* of bodies in flight, beyond each store's guaranteed memory */
    /* Called when a store becomes damaged. Must not call the store. May be NULL. */
    void (*damaged)(void *context, const char *cause);
    void *damage_context;
};

struct held_pack {
    struct pack_store *store;
    uint64_t tag; /* 0 if the pack must not be acknowledged */
    int64_t received_ms, accepted_ms;
    uint64_t registry_version;
    struct delivery_number first;
    size_t size, reference_count;
    char *bytes; /* NULL if spilled */
    int64_t file_offset;
    uint64_t *block_checksums; /* only if spilled */
    TAILQ_ENTRY(held_pack) entries;
};

struct pack_store {
    struct pack_store_budget *budget;
    void (*finished)(void *context, uint64_t tag);
    void *context;
    TAILQ_HEAD(, held_pack) packs; /* oldest first */
    size_t count, memory_size, spilled_count;
    size_t loaded_size; /* of bodies in flight */
    bool is_damaged;    /* a spilled pack was unreadable, so the broker must redeliver all packs */
    int file;
    int64_t file_size;
};

/* An empty store owns no resources, so there is no destroy function. */
void pack_store_init(struct pack_store *store, struct pack_store_budget *budget,
                     void (*finished)(void *context, uint64_t tag), void *context);

/* Copies `bytes` into a pack with one reference. Returns NULL if both the memory budget and the disk are full. */
struct held_pack *pack_store_add(struct pack_store *store, struct span bytes, uint64_t tag);
/* Replaces the pack's bytes with a copy of `bytes`, exceeding the memory budget if the disk is full. */
void pack_store_replace(struct held_pack *pack, struct span bytes);
/* Whether the store has used up its memory and cannot spill. */
bool pack_store_is_full(const struct pack_store *store);
/* Prevents the `finished` callback for every pack that is now in the store. */
void pack_store_cancel_acks(struct pack_store *store);

/* Stores a copy of `bytes`, which are not a pack, in the same memory and spill file. The result is read like a pack. */
struct held_pack *pack_store_add_blob(struct pack_store *store, struct span bytes);
/* Frees the result of pack_store_add_blob. Accepts NULL. */
void pack_store_free_blob(struct held_pack *blob);

/* Whether `size` more bytes may be in flight. Within its guaranteed memory, a store is independent of the others. */
bool pack_store_can_load(const struct pack_store *store, size_t size, bool is_retry);
void pack_store_set_loaded_size(struct pack_store *store, size_t size);

/* Sets `bytes` to part of a pack. If spilled, reads and verifies it in `storage`; failure marks the store damaged. */
bool pack_store_try_read(const struct held_pack *pack, size_t offset, size_t size, struct buffer *storage,
                         struct span *bytes);
/* Drops a reference. The last release frees the pack, and calls `finished` if every release had `is_settled`. */
void pack_store_release(struct held_pack *pack, bool is_settled);
