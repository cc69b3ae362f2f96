/* catch_up_db_salvage.h: copies the intact rows of a damaged or unlinked catch-up database into a new file. */
#pragma once

#include "common/lib/sqlite/database.h"
#include "gerouter/outbox/damage.h"

/* Whether the query's column `index` matches the checksum in the next column. Rows of format version 1 have none. */
bool catch_up_db_is_row_intact(sqlite3_stmt *query, int index);
/* Checks a row of (bytes, checksum) of a waiting event. Also rejects a version 1 row whose text has zeroed bytes. */
bool catch_up_db_is_waiting_row_intact(sqlite3_stmt *query);

/* Waiting events have the serials above `released`, up to at least `last_waiting`. They are renumbered densely, and the
 * missing ones are counted in `damage`. `source` is NULL if it cannot be opened. */
[[nodiscard]] bool catch_up_db_copy_rows(sqlite3 *source, struct database *target, int64_t released,
                                         int64_t last_waiting, struct damage *damage, struct error *error);
