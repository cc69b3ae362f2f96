/* text_table.h: aligns JSON objects in columns. Cells are escaped as in printout.h, and an empty cell is a dash. */
#pragma once

#include "common/lib/base/buffer.h"

enum { TEXT_TABLE_MAX_COLUMNS = 8 };

struct text_table_column {
    const char *title, *path;
    void (*add)(struct buffer *out, struct span object, const char *path); /* NULL for api_reply_add_text */
};

/* Set `columns`, which ends with a zeroed element, and zero the rest. */
struct text_table {
    const struct text_table_column *columns;
    size_t widths[TEXT_TABLE_MAX_COLUMNS];
    struct buffer cells; /* each ended by a NUL */
    size_t row_count;
};

void text_table_add_row(struct text_table *table, struct span object);
/* Appends the lines (none without rows) and frees the cells. A nonzero `width` truncates the last column to fit. */
void text_table_finish(struct text_table *table, struct buffer *out, size_t width);
/* Like text_table_finish, on standard output. Lines are truncated only on a terminal. */
void text_table_print(struct text_table *table);
