#include "common/core/config/admin_section.h"

#include <ctype.h>
#include <libgen.h>
#include <stdlib.h>

#include "common/core/config/config_file.h"
#include "common/core/config/decoder.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/document/yaml_tree.h"

/* Returns the key of an unindented line, or an absent span for a line that continues a section. */
static struct span get_top_level_key(struct span line)
{
    bool is_top_level = line.size > 0 && !isspace((unsigned char)line.data[0]) && !strchr("#}]", line.data[0]) &&
                        !span_starts_with(line, SPAN("- "));
    return is_top_level ? span_trim(span_split(&line, ':')) : SPAN_ABSENT;
}

/* Ignoring an unindented `tls` or `listen` would send the password in clear text or to another address. */
static bool has_unindented_setting(struct span text, const struct setting_table *admin_table)
{
    while (text.data)
        if (decoder_find_setting(admin_table, get_top_level_key(span_split(&text, '\n'))))
            return true;
    return false;
}

static const struct node *parse_admin_node(struct span text, const char *path, struct arena *arena)
{
    struct error ignored;
    const struct node *documents = yaml_tree_read(text, path, arena, &ignored), *admin = nullptr;
    for (size_t i = 0; documents && !admin && i < documents->count; i++)
        admin = node_get_member(&documents->items[i], "admin");
    return admin;
}

/* Parses the lines of `admin` alone, or with those of the x-* sections, which hold anchors. */
static const struct node *parse_admin_lines(struct span text, bool includes_anchors, const char *path,
                                            struct arena *arena)
{
    AUTO_BUFFER lines = {};
    for (bool is_included = false; text.data;) {
        struct span line = span_split(&text, '\n'), key = get_top_level_key(line);
        if (key.data)
            is_included = span_equals(key, SPAN("admin")) || (includes_anchors && span_starts_with(key, SPAN("x-")));
        buffer_add(&lines, is_included ? line : SPAN(""));
        buffer_add_byte(&lines, '\n');
    }
    return parse_admin_node(buffer_span(&lines), path, arena);
}

bool admin_section_read(const char *path, struct arena *arena, struct admin_settings *admin)
{
    const struct setting_table *table = decoder_find_setting(&file_table, SPAN("admin"))->table;
    struct error ignored;
    AUTO_BUFFER text = {};
    const struct node *node = nullptr;
    if (file_read(path, CONFIG_FILE_MAX_SIZE, &text, &ignored) && !has_unindented_setting(buffer_span(&text), table)) {
        node = parse_admin_node(buffer_span(&text), path, arena);
        node = node ? node : parse_admin_lines(buffer_span(&text), false, path, arena);
        node = node ? node : parse_admin_lines(buffer_span(&text), true, path, arena);
    }
    AUTO_FREE char *directory = realpath(dirname(arena_copy(arena, span_of(path))), nullptr);
    struct parsed_file parsed = {};
    bool is_read =
        node && directory && decoder_read(&(struct setting_decoder){arena, directory, &ignored}, table, node, &parsed);
    *admin = parsed.settings.admin;
    admin->listener = parsed.admin.options;
    return is_read;
}
