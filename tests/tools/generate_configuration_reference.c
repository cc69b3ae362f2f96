/* Prints a Markdown page with its settings tables regenerated from the loader's tables. `make docs` runs it on
 * docs/configuration.md.
 *
 * A line `<!-- settings PATH -->` marks the position of a table, where PATH is a dotted key path such as
 * `subscribers.subscriptions`, or `.` for the top level. The table that follows the marker is replaced. */
#include <stdio.h>
#include <stdlib.h>

#include "common/core/config/decoder.h"
#include "common/core/config/number_types.h"
#include "common/core/config/parsed_entries.h"
#include "common/lib/base/file.h"
#include "common/lib/document/quantity.h"

static const char MARKER_PREFIX[] = "<!-- settings ";
static const char TABLE_HEADER[] = "| Key | Value | Default | Meaning |\n|---|---|---|---|\n";

static void add_bound(struct buffer *row, const struct value_type *type, int64_t bound)
{
    if (type == &type_duration)
        quantity_add_duration(row, bound);
    else if (type == &type_size)
        quantity_add_size(row, bound);
    else
        buffer_format(row, "%lld", (long long)bound);
}

static void add_values(struct buffer *row, const struct setting *setting)
{
    const struct value_type *type = setting->type;
    for (size_t i = 0; setting->choices && setting->choices[i]; i++)
        buffer_format(row, "%s`%s`", i ? ", " : "", setting->choices[i]);
    if (!setting->choices)
        buffer_add_text(row, setting->flags & SETTING_SECRET ? "secret" : type->name);
    buffer_add_text(row, setting->flags & SETTING_LIST ? " list" : "");
    if (type == &type_integer || type == &type_duration || type == &type_size) {
        buffer_add_text(row, ", ");
        add_bound(row, type, setting->min);
        buffer_add_text(row, " to ");
        add_bound(row, type, setting->max);
    }
}

static void add_row(struct buffer *row, const struct setting *setting)
{
    buffer_format(row, "| `%s` | ", setting->name);
    add_values(row, setting);
    if (setting->default_value)
        buffer_format(row, " | `%s`", setting->default_value);
    else
        buffer_add_text(row, setting->flags & SETTING_REQUIRED ? " | required" : " |");
    buffer_format(row, " | %s%s |\n", setting->help, setting->flags & SETTING_API_ONLY ? " (API only)" : "");
}

static void add_table(struct buffer *page, const struct setting_table *table)
{
    buffer_add_text(page, TABLE_HEADER);
    for (const struct setting *setting = table->settings; setting->name; setting++)
        add_row(page, setting);
}

/* Returns nullptr unless the marker's path names a section or a list of entries. */
static const struct setting_table *find_marked_table(struct span marker)
{
    struct span rest = {marker.data + strlen(MARKER_PREFIX), marker.size - strlen(MARKER_PREFIX)};
    struct span path = span_split(&rest, ' ');
    const struct setting_table *table = &file_table;
    if (span_equals(path, SPAN(".")))
        return table;
    while (table && path.data) {
        const struct setting *setting = decoder_find_setting(table, span_split(&path, '.'));
        table = setting ? setting->table : nullptr;
    }
    return table;
}

[[nodiscard]] static bool generate_page(struct buffer *page, struct span source)
{
    bool is_in_old_table = false;
    while (source.size) {
        struct span line = span_split(&source, '\n');
        if (is_in_old_table && span_starts_with(line, SPAN("|")))
            continue;
        buffer_add(page, line);
        buffer_add_byte(page, '\n');
        is_in_old_table = span_starts_with(line, span_of(MARKER_PREFIX));
        if (!is_in_old_table)
            continue;
        const struct setting_table *table = find_marked_table(line);
        if (!table) {
            fprintf(stderr, "marker names no settings table: %.*s\n", (int)line.size, line.data);
            return false;
        }
        add_table(page, table);
    }
    return true;
}

/* Reports `table` and each nested table if `page` lacks it. A table that several keys share need appear only once. */
static int count_missing_tables(const char *page, const struct setting_table *table)
{
    AUTO_BUFFER expected = {};
    add_table(&expected, table);
    buffer_add_byte(&expected, '\n');
    int missing_count = !strstr(page, buffer_text(&expected));
    if (missing_count)
        fprintf(stderr, "the page has no marker for the settings of %s\n", table->noun);
    for (const struct setting *setting = table->settings; setting->name; setting++)
        missing_count += setting->table ? count_missing_tables(page, setting->table) : 0;
    return missing_count;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: %s PAGE\n", argv[0]);
        return 2;
    }
    AUTO_BUFFER source = {};
    AUTO_BUFFER page = {};
    struct error error = {};
    if (!file_read(argv[1], 1 << 20, &source, &error)) {
        fprintf(stderr, "%s\n", error.text);
        return EXIT_FAILURE;
    }
    if (!generate_page(&page, buffer_span(&source)) || count_missing_tables(buffer_text(&page), &file_table) > 0)
        return EXIT_FAILURE;
    return fputs(buffer_text(&page), stdout) >= 0 && fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
