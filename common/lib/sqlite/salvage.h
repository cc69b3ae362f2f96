/* salvage.h: reads a damaged SQLite file's leaf pages, needing no header, root or interior page. Rows are unordered,
 * lack their table's name, and may be deleted ones: the caller checks their shape and checksum. */
#pragma once

#include "common/lib/base/error.h"
#include "common/lib/base/span.h"

enum { SALVAGE_MAX_COLUMNS = 8 };

struct salvaged_row {
    int64_t rowid;
    /* A letter per column: n for NULL (which an INTEGER PRIMARY KEY is), i for integer, b for blob, t for text. */
    char types[SALVAGE_MAX_COLUMNS + 1];
    int64_t integers[SALVAGE_MAX_COLUMNS];
    struct span bytes[SALVAGE_MAX_COLUMNS]; /* valid during the callback */
};

/* Checkpoints the write-ahead log first, so no transaction may be open. The page size must be SQLite's default. */
[[nodiscard]] bool salvage_read_rows(const char *path, void (*visit)(void *context, const struct salvaged_row *row),
                                     void *context, struct error *error);
