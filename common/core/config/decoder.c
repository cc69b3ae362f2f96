#include "common/core/config/decoder.h"

#include "common/lib/document/expansion.h"
#include "common/lib/document/spelling_suggestion.h"
#include "common/lib/json/json.h"
#include "common/lib/json/writer.h"

const char *decoder_move_to_arena(const struct setting_decoder *decoder, struct buffer *buffer)
{
    const char *copy = arena_copy(decoder->arena, buffer_span(buffer));
    buffer_free(buffer);
    return copy;
}

const char *decoder_expand(const struct setting_decoder *decoder, const struct node *node, bool is_url)
{
    if (!decoder->directory || !strstr(node->text, "${"))
        return node->text;
    struct buffer text = {};
    struct error cause;
    if (expansion_add(&text, node->text, decoder->directory, is_url, &cause))
        return decoder_move_to_arena(decoder, &text);
    buffer_free(&text);
    node_fail(node, decoder->error, "%s", cause.text);
    return nullptr;
}

static bool is_unset(const struct node *node)
{
    return !node || node->kind == NODE_NULL || (node->kind == NODE_TEXT && !span_trim(span_of(node->text)).size);
}

static bool is_setting_allowed(const struct setting_decoder *decoder, const struct setting *setting)
{
    return !(setting->flags & (decoder->directory ? SETTING_API_ONLY : SETTING_FILE_ONLY));
}

const struct setting *decoder_find_setting(const struct setting_table *table, struct span name)
{
    for (const struct setting *setting = table->settings; setting->name; setting++)
        if (span_equals(span_of(setting->name), name))
            return setting;
    return nullptr;
}

static bool fail_unknown_key(const struct setting_decoder *decoder, const struct setting_table *table,
                             const struct node *member)
{
    struct spelling_suggestion suggestion = {.written = member->key};
    AUTO_BUFFER names = {};
    for (const struct setting *setting = table->settings; setting->name; setting++)
        if (is_setting_allowed(decoder, setting)) {
            spelling_suggestion_add_candidate(&suggestion, setting->name);
            buffer_format(&names, "%s%s", names.size ? ", " : "", setting->name);
        }
    /* YAML parses `{password:secret}`, with no space, as a single key; do not quote the secret. */
    int size = (int)strcspn(member->key, ":=");
    if (member->key[size])
        node_fail_key(member, decoder->error, "unknown key \"%.*s...\" in %s; write \"KEY: VALUE\", with the space",
                      size, member->key, table->noun);
    else if (suggestion.name)
        node_fail_key(member, decoder->error, "unknown key \"%s\" in %s; did you mean \"%s\"?", member->key,
                      table->noun, suggestion.name);
    else
        node_fail_key(member, decoder->error, "unknown key \"%s\" in %s; use one of %s", member->key, table->noun,
                      buffer_text(&names));
    return false;
}

static bool check_keys(const struct setting_decoder *decoder, const struct setting_table *table, const struct node *map)
{
    for (size_t i = 0; i < map->count; i++) {
        const struct node *member = &map->items[i];
        const struct setting *setting = decoder_find_setting(table, span_of(member->key));
        if (setting && !decoder->directory && !is_setting_allowed(decoder, setting))
            return node_fail(member, decoder->error, "only the configuration file may set this; leave it out");
        if (!setting || !is_setting_allowed(decoder, setting))
            return fail_unknown_key(decoder, table, member);
    }
    return true;
}

static bool read_value(struct setting_value value)
{
    const struct value_type *type = value.setting->type;
    const struct setting_decoder *decoder = value.decoder;
    if (value.node->kind == NODE_TEXT) {
        value.text = type->is_verbatim ? value.node->text : decoder_expand(decoder, value.node, type->is_url);
        return value.text && type->read(&value);
    }
    if (!type->is_structure)
        return node_fail(value.node, decoder->error,
                         "expected one %s, not a %s; put quotes around text that starts with a bracket", type->name,
                         value.node->kind == NODE_MAP ? "map" : "list");
    return type->read(&value);
}

static bool read_list(struct setting_value value)
{
    const struct setting *setting = value.setting;
    const struct node *node = value.node;
    value.size = setting->table ? setting->table->entry_size : setting->type->item_size;
    struct setting_list list = {.count = node->kind == NODE_LIST ? node->count : 1};
    list.items = arena_new(value.decoder->arena, list.count * value.size);
    memcpy(value.field, &list, sizeof list);
    for (size_t i = 0; i < list.count; i++) {
        value.node = node_get_item(node, i);
        value.field = (char *)list.items + i * value.size;
        if (is_unset(value.node))
            return node_fail(value.node, value.decoder->error,
                             "an item is empty; remove it, or put quotes around one that starts with #");
        if (!read_value(value))
            return false;
    }
    return true;
}

static bool check_presence(const struct setting_decoder *decoder, const struct setting_table *table,
                           const struct setting *setting, const struct node *map)
{
    const struct node *node = node_get_member(map, setting->name);
    bool is_required = (setting->flags & SETTING_REQUIRED) && is_setting_allowed(decoder, setting);
    if (!node)
        return !is_required || node_fail(map, decoder->error, "%s needs \"%s\"; add it", table->noun, setting->name);
    bool is_empty = is_unset(node) || (node->kind == NODE_LIST && !node->count);
    return !is_empty || !(is_required || (decoder->directory && (setting->flags & SETTING_NOT_EMPTY))) ||
           node_fail(node, decoder->error, "is empty; give a value (in quotes, if it starts with #)%s",
                     is_required ? "" : ", or remove the key");
}

static bool read_setting(const struct setting_decoder *decoder, const struct setting_table *table,
                         const struct setting *setting, const struct node *map, void *fields)
{
    const struct node *node = node_get_member(map, setting->name);
    if (!check_presence(decoder, table, setting, map))
        return false;
    /* An omitted section still gets its defaults. */
    struct node default_node = {.kind = setting->default_value ? NODE_TEXT : NODE_MAP,
                                .key = setting->name,
                                .text = setting->default_value,
                                .path = map->path,
                                .line = map->line};
    if (is_unset(node) && !setting->default_value && setting->type != &type_section)
        return true;
    struct setting_value value = {.decoder = decoder,
                                  .setting = setting,
                                  .node = is_unset(node) ? &default_node : node,
                                  .field = (char *)fields + setting->offset,
                                  .size = setting->size};
    return setting->flags & SETTING_LIST ? read_list(value) : read_value(value);
}

/* Returns `node`, or the map that a scalar shorthand stands for; `member` is storage for that map's only item. */
static struct node expand_shorthand(const struct setting_table *table, const struct node *node, struct node *member)
{
    struct node map = *node;
    if (node->kind == NODE_TEXT && (table->settings->flags & SETTING_SHORTHAND)) {
        *member = *node;
        member->key = table->settings->name;
        map.kind = NODE_MAP;
        map.items = member;
        map.count = 1;
    }
    return map;
}

bool decoder_read(const struct setting_decoder *decoder, const struct setting_table *table, const struct node *node,
                  void *fields)
{
    struct node member;
    struct node map = expand_shorthand(table, node, &member);
    if (map.kind != NODE_MAP)
        return node_fail(node, decoder->error, "expected the keys of %s, such as \"%s: ...\"", table->noun,
                         table->settings->name);
    if (!check_keys(decoder, table, &map))
        return false;
    for (const struct setting *setting = table->settings; setting->name; setting++)
        if (!read_setting(decoder, table, setting, &map, fields))
            return false;
    return !table->finish || table->finish(decoder, &map, fields);
}

static void format_value(struct buffer *out, const struct setting *setting, const struct node *node)
{
    if (setting->flags & SETTING_SECRET)
        json_add_string(out, SPAN(HIDDEN_VALUE));
    else if (setting->type->format)
        setting->type->format(out, setting, node);
    else
        json_add_string(out, span_of(node->text));
}

static void format_list(struct buffer *out, const struct setting *setting, const struct node *node)
{
    buffer_add_byte(out, '[');
    for (size_t i = 0; i < (node->kind == NODE_LIST ? node->count : 1); i++) {
        json_write_name(out, SPAN_ABSENT);
        format_value(out, setting, node_get_item(node, i));
    }
    buffer_add_byte(out, ']');
}

static void format_map(struct buffer *out, const struct setting_table *table, const struct node *node)
{
    struct node shorthand_member;
    struct node map = expand_shorthand(table, node, &shorthand_member);
    buffer_add_byte(out, '{');
    for (const struct setting *setting = table->settings; setting->name; setting++) {
        const struct node *member = node_get_member(&map, setting->name);
        if (is_unset(member) || setting->type == &type_entry)
            continue;
        json_write_name(out, span_of(setting->name));
        (setting->flags & SETTING_LIST ? format_list : format_value)(out, setting, member);
    }
    buffer_add_byte(out, '}');
}

bool decoder_read_entry(const struct setting_decoder *decoder, const struct setting_table *table,
                        const struct node *node, struct config_entry *entry)
{
    entry->node = node;
    entry->identity.is_from_file = decoder->directory != nullptr;
    if (!decoder_read(decoder, table, node, entry))
        return false;
    struct buffer json = {};
    format_map(&json, table, node);
    entry->identity.display_json = decoder_move_to_arena(decoder, &json);
    return true;
}

static bool read_section(const struct setting_value *value)
{
    return decoder_read(value->decoder, value->setting->table, value->node, value->field);
}

static void format_section(struct buffer *out, const struct setting *setting, const struct node *node)
{
    format_map(out, setting->table, node);
}

static bool read_entry(const struct setting_value *value)
{
    return decoder_read_entry(value->decoder, value->setting->table, value->node, value->field);
}

const struct value_type type_section = {"section", read_section, format_section, .is_structure = true};
const struct value_type type_entry = {"entry", read_entry, .is_structure = true};
