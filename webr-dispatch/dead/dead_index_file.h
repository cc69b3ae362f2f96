/* dead_index_file.h: struct dead_index's internals: its file, transactions and repair. Private to dead_index*.c. */
#pragma once

#include "common/lib/base/expiry_clock.h"
#include "common/lib/sqlite/database.h"
#include "webr-dispatch/dead/dead_index.h"

/* SQL for the acceptance time within a rank, as 12 hexadecimal digits. */
#define RANK_ACCEPTED_TIME "substr(rank, -64, 12)"

struct dead_index {
    struct database *database;
    char *path;
    struct journal *journal;
    struct dead_index_handlers handlers;
    struct expiry_clock clock;
    uint64_t max_size, failure_count, repair_count;
    int64_t lost_since_ms, lost_until_ms; /* covers the acceptance times of all dead letters that a delivery may end */
    bool is_complete;
    bool is_new; /* the file has never been swept, and no dead letter is known to exist */
    bool is_damaged;
    bool is_sweep_intact;       /* no transaction was rolled back since dead_index_begin_sweep */
    bool has_failed, has_added; /* in this transaction */
    struct error error;
};

/* Binds `text` to ?1 and `number` to ?2, if the statement has them. `sql` must be a string literal. */
sqlite3_stmt *dead_index_prepare(struct dead_index *index, const char *sql, struct span text, int64_t number);
/* Returns false after the last row, and on a failure, which increments `failure_count` and fails the transaction. */
bool dead_index_step(struct dead_index *index, sqlite3_stmt *statement);
/* The first column of the first row, or 0. */
int64_t dead_index_fetch_number(struct dead_index *index, sqlite3_stmt *query);
int64_t dead_index_query_number(struct dead_index *index, const char *sql, struct span text);
/* Begins a transaction if none is open. */
void dead_index_execute(struct dead_index *index, const char *sql, struct span text, int64_t number);
/* Records a failure for damage that SQLite does not detect. */
void dead_index_mark_damaged(struct dead_index *index, const char *cause);

/* Whether the row's last column is the checksum of the other columns. If not, marks the index as damaged. */
bool dead_index_verify_row(struct dead_index *index, sqlite3_stmt *query);
/* Binds `columns` as text, followed by their checksum, and runs the statement. */
void dead_index_insert_row(struct dead_index *index, const char *sql, const struct span *columns, size_t count);

/* Whether a body of `size` bytes may be stored: it fits, or it was requested. */
bool dead_index_can_store_body(struct dead_index *index, struct span replay_id, size_t size);
/* The part of `max_size` that is reserved for requested bodies. */
uint64_t dead_index_get_request_size(const struct dead_index *index);
