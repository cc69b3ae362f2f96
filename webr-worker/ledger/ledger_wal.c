#include "webr-worker/ledger/ledger_wal.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/lib/base/checksum.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/file.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

enum { UNCHECKED_VERSION = 1, LEDGER_WAL_VERSION = 2 };
/* The other bits of a stored entry's `kind` are its checksum. */
enum { KIND_MASK = 3 };

/* In this machine's byte order. */
struct ledger_wal_file {
    uint32_t version;                 /* 0 until the log is first cleared */
    _Atomic uint32_t unchecked_count; /* read only in version 1 */
    uint64_t padding_word;
    _Atomic uint64_t checked_count; /* the count, with its complement in the upper half */
    char unused[40];
    struct ledger_entry entries[LEDGER_WAL_CAPACITY];
};

static_assert(sizeof(struct ledger_entry) == 64 && sizeof(struct ledger_wal_file) == 512 << 10,
              "the stored layout is fixed");

struct ledger_wal {
    struct ledger_wal_file *file;
    uint32_t count, staged_count;
    enum ledger_wal_origin origin;
};

static uint64_t encode_count(uint32_t count)
{
    return (uint64_t)~count << 32 | count;
}

static uint32_t encode_kind(const struct ledger_entry *entry)
{
    return ((uint32_t)checksum_compute(MAP_KEY(*entry)) & ~(uint32_t)KIND_MASK) | entry->kind;
}

bool ledger_wal_read_entry(const struct ledger_wal *wal, size_t index, struct ledger_entry *entry)
{
    *entry = wal->file->entries[index];
    uint32_t stored_kind = entry->kind;
    entry->kind &= KIND_MASK;
    return entry->kind != ENTRY_NONE && (wal->file->version == UNCHECKED_VERSION || stored_kind == encode_kind(entry));
}

static enum ledger_wal_origin verify_file(struct ledger_wal *wal)
{
    const struct ledger_wal_file *file = wal->file;
    if (file->version == 0 && file->checked_count == 0 && file->entries[0].kind == ENTRY_NONE)
        return LEDGER_WAL_NEW;
    bool is_unchecked = file->version == UNCHECKED_VERSION;
    wal->count = is_unchecked ? file->unchecked_count : (uint32_t)file->checked_count;
    if (wal->count > LEDGER_WAL_CAPACITY || (!is_unchecked && file->checked_count != encode_count(wal->count))) {
        /* Any entry with a valid checksum is a settled delivery, even one that is already in the database. */
        wal->count = LEDGER_WAL_CAPACITY;
        return LEDGER_WAL_DAMAGED;
    }
    struct ledger_entry entry;
    for (size_t i = 0; i < wal->count; i++)
        if (!ledger_wal_read_entry(wal, i, &entry))
            return LEDGER_WAL_DAMAGED;
    return file->version == LEDGER_WAL_VERSION ? LEDGER_WAL_CURRENT : LEDGER_WAL_UPGRADED;
}

static void save_damaged_copy(const struct ledger_wal *wal, const char *path)
{
    struct error error;
    AUTO_FREE char *copy_path = memory_format("%s.damaged-%08x", path, (unsigned)crypto_get_random_number());
    if (!file_replace(copy_path, MAP_KEY(*wal->file), &error))
        log_warning("cannot keep a copy of the damaged file: %s", error.text);
}

struct ledger_wal *ledger_wal_open(const char *path, struct error *error)
{
    struct ledger_wal_file *file = MAP_FAILED;
    int descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    /* Preallocate, because on a full disk a write to a sparse mapping would raise SIGBUS. */
    if (descriptor >= 0 && (errno = posix_fallocate(descriptor, 0, sizeof *file)) == 0)
        file = mmap(nullptr, sizeof *file, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (file == MAP_FAILED)
        error_set(error, "cannot open %s: %m", path);
    if (descriptor >= 0)
        close(descriptor);
    if (file == MAP_FAILED)
        return nullptr;
    /* A version above UINT8_MAX is treated as damage. */
    if (file->version > LEDGER_WAL_VERSION && file->version <= UINT8_MAX) {
        error_set(error, "%s has ledger format version %u, and this release reads up to %d: use a later release", path,
                  file->version, LEDGER_WAL_VERSION);
        munmap(file, sizeof *file);
        return nullptr;
    }
    struct ledger_wal *wal = memory_new(sizeof *wal);
    wal->file = file;
    wal->origin = verify_file(wal);
    if (wal->origin == LEDGER_WAL_DAMAGED)
        save_damaged_copy(wal, path);
    return wal;
}

void ledger_wal_close(struct ledger_wal *wal)
{
    if (wal)
        munmap(wal->file, sizeof *wal->file);
    free(wal);
}

enum ledger_wal_origin ledger_wal_get_origin(const struct ledger_wal *wal)
{
    return wal->origin;
}

size_t ledger_wal_get_count(const struct ledger_wal *wal)
{
    return wal->count;
}

void ledger_wal_stage(struct ledger_wal *wal, const struct ledger_entry *entry)
{
    if (wal->count + wal->staged_count == LEDGER_WAL_CAPACITY)
        return;
    struct ledger_entry *stored = &wal->file->entries[wal->count + wal->staged_count++];
    *stored = *entry;
    stored->kind = encode_kind(entry);
}

void ledger_wal_commit(struct ledger_wal *wal)
{
    wal->count += wal->staged_count;
    wal->staged_count = 0;
    atomic_store_explicit(&wal->file->checked_count, encode_count(wal->count), memory_order_release);
    atomic_store_explicit(&wal->file->unchecked_count, wal->count, memory_order_release);
}

void ledger_wal_clear(struct ledger_wal *wal)
{
    wal->count = wal->staged_count = 0;
    ledger_wal_commit(wal);
    wal->file->version = LEDGER_WAL_VERSION;
}
