/* ledger_wal.h: ledger.recent, the ledger's mmapped write-ahead log. Entries survive kill -9 with no system call. */
#pragma once

#include "common/lib/base/error.h"
#include "common/lib/base/ranges.h"

enum { LEDGER_WAL_CAPACITY = 8191 };

enum ledger_entry_kind : uint32_t { ENTRY_NONE, ENTRY_RANGE, ENTRY_ID };

/* The event comes first, so that one event's deliveries share a page of the database. */
struct ledger_key {
    unsigned char event[12]; /* the event's source, or the digest of its id */
    unsigned char route[8];
};

/* The size is a power of two, so that a power failure cannot tear an entry across sectors. */
struct ledger_entry {
    uint32_t kind;
    struct ledger_key key;
    int64_t destination;
    int64_t accepted_ms, settled_ms;
    struct range range;
};

struct ledger_wal;

/* The file's state when it was opened. A damaged file is copied to PATH.damaged-RANDOM. */
enum ledger_wal_origin { LEDGER_WAL_NEW, LEDGER_WAL_UPGRADED, LEDGER_WAL_CURRENT, LEDGER_WAL_DAMAGED };

[[nodiscard]] struct ledger_wal *ledger_wal_open(const char *path, struct error *error);
/* Accepts NULL. */
void ledger_wal_close(struct ledger_wal *wal);

enum ledger_wal_origin ledger_wal_get_origin(const struct ledger_wal *wal);
size_t ledger_wal_get_count(const struct ledger_wal *wal);
/* False if the entry is damaged. */
bool ledger_wal_read_entry(const struct ledger_wal *wal, size_t index, struct ledger_entry *entry);
/* Does nothing if the log is full. Staged entries take effect atomically at the next commit. */
void ledger_wal_stage(struct ledger_wal *wal, const struct ledger_entry *entry);
void ledger_wal_commit(struct ledger_wal *wal);
void ledger_wal_clear(struct ledger_wal *wal);
