/* dead_index_row.h: one dead letter as dead.db stores it. Private to dead_index*.c. */
#pragma once

#include "webr-dispatch/dead/dead_index_file.h"

#define LETTER_COLUMNS "heir, rank, id, event_id, destination, headers, body, copy, size, checksum"

/* Values of the column `copy`. */
#define COPY_WHOLE "whole"
#define COPY_DERIVED "derived"       /* whole, but its headers come from the journal and not from the broker */
#define COPY_BODILESS "bodiless"     /* beyond the size limit */
#define COPY_UNVERIFIED "unverified" /* whole, from format version 1, with no checksum */

/* Owns its bytes, and must not be moved. A zeroed row is ready to use. */
struct dead_index_row {
    struct buffer replay_id, rank, copy, headers, body;
    struct message message;
    struct dead_letter letter;
    struct occurrence_id id_storage;
    bool is_announced_only; /* the row is from the table `announcements` */
};

void dead_index_row_free(struct dead_index_row *row);
/* Reads the current row of a query for LETTER_COLUMNS or all `announcements` columns. Returns false if damaged. */
bool dead_index_row_read(struct dead_index *index, sqlite3_stmt *query, struct dead_index_row *row);
/* Searches `letters`, then `announcements`. Returns false if no row has `replay_id`, and after a failure. */
bool dead_index_row_find(struct dead_index *index, struct span replay_id, struct dead_index_row *row);
bool dead_index_row_has_verified_body(const struct dead_index_row *row);
bool dead_index_row_has_copy_kind(const struct dead_index_row *row, const char *copy);

/* Inserts or replaces the dead letter. COPY_BODILESS omits the event's body. */
void dead_index_row_write(struct dead_index *index, const struct message *message, struct span rank, const char *copy);

/* Never fails: another client's message decodes as an unreadable dead letter, so it can be listed and discarded. */
void dead_index_row_decode_message(const struct message *message, struct dead_letter *letter,
                                   struct occurrence_id *id_storage);
/* Appends the dead letter's sort key. Its last 64 characters start with the acceptance time. */
void dead_index_row_format_rank(struct buffer *rank, const struct dead_letter *letter, struct span replay_id);
