/* ledger_table.h: ledger.db. Every row has a checksum, and every row that is read is verified. */
#pragma once

#include "webr-worker/ledger/ledger_wal.h"

struct ledger_table;

struct ledger_row {
    struct ledger_entry latest; /* its `range` is not stored */
    struct ranges ranges;       /* empty for ENTRY_ID */
};

struct ledger_state {
    int64_t expiry_time_ms; /* see expiry_clock.h; 0 in a file that has no state yet */
    bool is_incomplete;     /* rows were lost, and the journal has not been read again since */
};

/* Verifies the first rows and reads `state`. Succeeds for a damaged file, which ledger_table_get_damage reports. */
[[nodiscard]] struct ledger_table *ledger_table_open(const char *path, struct ledger_state *state, struct error *error);
/* Accepts NULL. */
void ledger_table_close(struct ledger_table *table);

/* Returns the cause of damage, or NULL. While the table is damaged, reads find nothing and writes fail. */
const char *ledger_table_get_damage(const struct ledger_table *table);
/* Quarantines the damaged file, and copies its intact rows to a new one. May be called again after a failure. */
[[nodiscard]] bool ledger_table_repair(struct ledger_table *table, struct error *error);

/* Adds the stored ranges to `row`, and sets its `latest`. False if there is no such row, or the table is damaged. */
bool ledger_table_read(struct ledger_table *table, const struct ledger_key *key, struct ledger_row *row);

[[nodiscard]] bool ledger_table_begin(struct ledger_table *table, struct error *error);
[[nodiscard]] bool ledger_table_write(struct ledger_table *table, const struct ledger_row *row, struct error *error);
/* Commits with `state` if `is_ok`, otherwise rolls back. Returns whether it committed. */
[[nodiscard]] bool ledger_table_end(struct ledger_table *table, bool is_ok, struct ledger_state state,
                                    struct error *error);

/* Verifies the next few thousand rows and deletes the expired ones. Returns false after the last row. */
bool ledger_table_prune(struct ledger_table *table, bool (*is_expired)(void *context, const struct ledger_entry *entry),
                        void *context);
