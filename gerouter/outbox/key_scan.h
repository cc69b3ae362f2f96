/* key_scan.h: iterates over the keys of a damaged SQLite table, past the pages that cannot be read. */
#pragma once

#include <sqlite3.h>
#include <stdint.h>

/* `query` selects, in order, the integer keys above its parameter. Advances `key` to the next that is readable, or
 * returns false. Sets `has_skipped` if an unreadable part was passed. */
bool key_scan_find_next(sqlite3_stmt *query, int64_t *key, bool *has_skipped);
