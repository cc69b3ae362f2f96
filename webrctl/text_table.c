#include "webrctl/text_table.h"

#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>
#include <wchar.h>

#include "common/lib/base/utf8.h"
#include "webrctl/api_reply.h"
#include "webrctl/printout.h"

enum { GAP = 2, MIN_LAST_COLUMN_WIDTH = 30 };

/* Consumes as many characters of `text` as fit in `max_width`, and returns their width. */
static size_t take_width(struct span *text, size_t max_width)
{
    size_t width = 0;
    while (text->size) {
        uint32_t character = 0;
        size_t size = utf8_read(*text, &character);
        int reported_width = wcwidth((wchar_t)character);
        size_t character_width = reported_width < 0 ? 1 : (size_t)reported_width;
        if (width + character_width > max_width)
            break;
        width += character_width;
        *text = span_after(*text, size);
    }
    return width;
}

static size_t get_width(struct span text)
{
    return take_width(&text, SIZE_MAX);
}

static void add_cell(struct text_table *table, size_t index, struct span text)
{
    size_t start = table->cells.size;
    printout_escape_flat(&table->cells, text.size ? text : SPAN("-"));
    size_t width = get_width(span_after(buffer_span(&table->cells), start));
    table->widths[index] = MAX(width, table->widths[index]);
    buffer_add_byte(&table->cells, '\0');
}

void text_table_add_row(struct text_table *table, struct span object)
{
    for (size_t i = 0; table->row_count == 0 && table->columns[i].title; i++)
        add_cell(table, i, span_of(table->columns[i].title));
    AUTO_BUFFER text = {};
    for (size_t i = 0; table->columns[i].title; i++) {
        const struct text_table_column *column = &table->columns[i];
        buffer_clear(&text);
        (column->add ? column->add : api_reply_add_text)(&text, object, column->path);
        add_cell(table, i, span_trim(buffer_span(&text)));
    }
    table->row_count++;
}

static void add_truncated(struct buffer *out, struct span cell, size_t max_width)
{
    if (get_width(cell) <= max_width) {
        buffer_add(out, cell);
        return;
    }
    struct span rest = cell;
    take_width(&rest, max_width - strlen("..."));
    buffer_format(out, "%.*s...", (int)(cell.size - rest.size), cell.data);
}

void text_table_finish(struct text_table *table, struct buffer *out, size_t width)
{
    for (struct span rest = buffer_span(&table->cells); rest.size;) {
        size_t used = 0;
        for (size_t i = 0; table->columns[i + 1].title; i++) {
            struct span cell = span_split(&rest, '\0');
            buffer_format(out, "%.*s%*s", SPAN_PRINT(cell), (int)(table->widths[i] + GAP - get_width(cell)), "");
            used += table->widths[i] + GAP;
        }
        size_t max_width = width > used + MIN_LAST_COLUMN_WIDTH ? width - used : MIN_LAST_COLUMN_WIDTH;
        add_truncated(out, span_split(&rest, '\0'), width ? max_width : SIZE_MAX);
        buffer_add_byte(out, '\n');
    }
    buffer_free(&table->cells);
}

void text_table_print(struct text_table *table)
{
    struct winsize terminal = {};
    AUTO_BUFFER lines = {};
    ioctl(STDOUT_FILENO, TIOCGWINSZ, &terminal);
    text_table_finish(table, &lines, terminal.ws_col);
    fputs(buffer_text(&lines), stdout);
}
