#include "webr-worker/backlog/pack_store.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "common/lib/base/checksum.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/error.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

/* Spilled packs are block-aligned, so that freeing a pack frees whole blocks. */
enum { BLOCK_SIZE = 4096 };
/* Disk space left free. On a full disk the ledger could record no delivery, so no pack would ever be freed. */
enum { DISK_RESERVE = 64 << 20 };
/* Memory that a store may use beyond the budget when it cannot spill, so that other stores cannot block it. */
enum { GUARANTEED_MEMORY = 256 << 10 };
/* The budget for bodies in flight is the memory budget, but at least four maximum-size messages. */
enum { MIN_LOADED_LIMIT = 64 << 20 };

constexpr int64_t SPILL_PAUSE_MS = MINUTE_MS;

void pack_store_init(struct pack_store *store, struct pack_store_budget *budget,
                     void (*finished)(void *context, uint64_t tag), void *context)
{
    *store = (struct pack_store){.budget = budget, .finished = finished, .context = context, .file = -1};
    TAILQ_INIT(&store->packs);
}

static int64_t round_up_to_blocks(size_t size)
{
    return (int64_t)((size + BLOCK_SIZE - 1) / BLOCK_SIZE * BLOCK_SIZE);
}

static void close_unused_file(struct pack_store *store)
{
    if (store->spilled_count > 0 || store->file < 0)
        return;
    close(store->file);
    store->file = -1;
    store->file_size = 0;
}

static int open_unlinked_file(const char *directory)
{
    AUTO_FREE char *path = memory_format("%s/spill.XXXXXX", directory);
    int file = mkostemp(path, O_CLOEXEC);
    if (file >= 0)
        unlink(path);
    return file;
}

static bool has_free_disk_space(int file)
{
    struct statvfs disk;
    return fstatvfs(file, &disk) == 0 && disk.f_bavail * disk.f_frsize >= DISK_RESERVE;
}

static uint64_t compute_block_checksum(struct span bytes, size_t offset)
{
    return checksum_compute(span_head(span_after(bytes, offset), BLOCK_SIZE));
}

static bool spill_to_disk(struct pack_store *store, struct held_pack *pack, struct span bytes)
{
    if (clock_get_steady_ms() < store->budget->spill_resume_ms)
        return false;
    errno = ENOSPC; /* reported for a short write and for low disk space */
    if (store->file < 0)
        store->file = open_unlinked_file(store->budget->directory);
    bool is_written = store->file >= 0 && has_free_disk_space(store->file) &&
                      pwrite(store->file, bytes.data, bytes.size, store->file_size) == (ssize_t)bytes.size;
    if (!is_written && !store->budget->is_disk_failing)
        log_error("cannot spill held packs to %s (%m); backlogs will be fetched from the broker in small parts, which "
                  "is slower",
                  store->budget->directory);
    store->budget->is_disk_failing = !is_written;
    if (is_written) {
        pack->file_offset = store->file_size;
        store->file_size += round_up_to_blocks(bytes.size);
        store->spilled_count++;
        pack->block_checksums = memory_new((bytes.size / BLOCK_SIZE + 1) * sizeof *pack->block_checksums);
        for (size_t offset = 0; offset < bytes.size; offset += BLOCK_SIZE)
            pack->block_checksums[offset / BLOCK_SIZE] = compute_block_checksum(bytes, offset);
    }
    close_unused_file(store);
    return is_written;
}

static bool fits_in_memory(const struct pack_store *store, size_t size)
{
    return store->budget->used + size <= store->budget->limit && store->memory_size < store->budget->limit / 4;
}

/* If the budget is exhausted and spilling fails, stores `bytes` only if `is_required`. */
static bool store_bytes(struct pack_store *store, struct held_pack *pack, struct span bytes, bool is_required)
{
    pack->size = bytes.size;
    if (!fits_in_memory(store, bytes.size)) {
        if (spill_to_disk(store, pack, bytes))
            return true;
        if (!is_required)
            return false;
    }
    pack->bytes = span_copy(bytes);
    store->memory_size += bytes.size;
    store->budget->used += bytes.size;
    return true;
}

static void free_bytes(struct held_pack *pack)
{
    struct pack_store *store = pack->store;
    if (pack->bytes) {
        store->memory_size -= pack->size;
        store->budget->used -= pack->size;
        free(pack->bytes);
        pack->bytes = nullptr;
    } else {
        fallocate(store->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, pack->file_offset,
                  round_up_to_blocks(pack->size));
        free(pack->block_checksums);
        pack->block_checksums = nullptr;
        store->spilled_count--;
        close_unused_file(store);
    }
}

struct held_pack *pack_store_add(struct pack_store *store, struct span bytes, uint64_t tag)
{
    struct held_pack *pack = memory_new(sizeof *pack);
    *pack = (struct held_pack){.store = store, .tag = tag, .reference_count = 1};
    if (!store_bytes(store, pack, bytes, store->memory_size < GUARANTEED_MEMORY)) {
        free(pack);
        return nullptr;
    }
    TAILQ_INSERT_TAIL(&store->packs, pack, entries);
    store->count++;
    return pack;
}

void pack_store_replace(struct held_pack *pack, struct span bytes)
{
    free_bytes(pack);
    store_bytes(pack->store, pack, bytes, true);
}

bool pack_store_is_full(const struct pack_store *store)
{
    return store->budget->is_disk_failing && store->memory_size >= GUARANTEED_MEMORY && !fits_in_memory(store, 0);
}

void pack_store_cancel_acks(struct pack_store *store)
{
    struct held_pack *pack;
    TAILQ_FOREACH (pack, &store->packs, entries)
        pack->tag = 0;
}

struct held_pack *pack_store_add_blob(struct pack_store *store, struct span bytes)
{
    struct held_pack *blob = memory_new(sizeof *blob);
    blob->store = store;
    store_bytes(store, blob, bytes, true);
    return blob;
}

void pack_store_free_blob(struct held_pack *blob)
{
    if (blob)
        free_bytes(blob);
    free(blob);
}

bool pack_store_can_load(const struct pack_store *store, size_t size, bool is_retry)
{
    if (size == 0 || store->loaded_size + size <= GUARANTEED_MEMORY)
        return true;
    size_t limit = MAX(store->budget->limit, MIN_LOADED_LIMIT), store_limit = limit / 4;
    size = MIN(size, store_limit);
    size_t total_size = store->budget->loaded_size + size;
    /* The upper half of the limit is reserved for first attempts of stores with no large body in flight. Each must
     * leave another `size` bytes free, so that larger bodies cannot block smaller ones. */
    if (store->loaded_size > GUARANTEED_MEMORY)
        return store->loaded_size + size <= store_limit && total_size <= limit / 2;
    return is_retry ? total_size <= limit / 2 : total_size + size <= limit;
}

void pack_store_set_loaded_size(struct pack_store *store, size_t size)
{
    store->budget->loaded_size += MAX(size, GUARANTEED_MEMORY) - MAX(store->loaded_size, GUARANTEED_MEMORY);
    store->loaded_size = size;
}

static bool report_damage(struct pack_store *store, const char *cause)
{
    struct pack_store_budget *budget = store->budget;
    struct error error;
    error_set(&error, "cannot read a spilled pack back from %s: %s", budget->directory, cause);
    budget->is_disk_failing = true;
    budget->spill_resume_ms = clock_get_steady_ms() + SPILL_PAUSE_MS;
    if (!store->is_damaged && budget->damaged)
        budget->damaged(budget->damage_context, error.text);
    store->is_damaged = true;
    return false;
}

bool pack_store_try_read(const struct held_pack *pack, size_t offset, size_t size, struct buffer *storage,
                         struct span *bytes)
{
    if (pack->bytes) {
        *bytes = (struct span){pack->bytes + offset, size};
        return true;
    }
    size_t start = offset / BLOCK_SIZE * BLOCK_SIZE, end = MIN((size_t)round_up_to_blocks(offset + size), pack->size);
    char *blocks = buffer_reserve(storage, end - start);
    ssize_t read_size = pread(pack->store->file, blocks, end - start, pack->file_offset + (int64_t)start);
    if (read_size != (ssize_t)(end - start))
        return report_damage(pack->store, read_size < 0 ? strerror(errno) : "the file is truncated");
    for (size_t block = start; block < end; block += BLOCK_SIZE)
        if (compute_block_checksum((struct span){blocks, end - start}, block - start) !=
            pack->block_checksums[block / BLOCK_SIZE])
            return report_damage(pack->store, "a block does not match its checksum");
    *bytes = (struct span){blocks + (offset - start), size};
    return true;
}

void pack_store_release(struct held_pack *pack, bool is_settled)
{
    struct pack_store *store = pack->store;
    pack->tag = is_settled ? pack->tag : 0;
    if (--pack->reference_count > 0)
        return;
    free_bytes(pack);
    TAILQ_REMOVE(&store->packs, pack, entries);
    store->count--;
    if (pack->tag)
        store->finished(store->context, pack->tag);
    free(pack);
}
