#include "common/lib/document/json_tree.h"

#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"
#include "common/lib/json/writer.h"

struct json_tree_reader {
    struct arena *arena;
    struct buffer scratch;
    struct error *error;
};

static bool read_value(struct json_tree_reader *reader, struct span value, struct node *node, int depth);

static bool read_text(struct json_tree_reader *reader, struct span value, const struct node *node, const char **copy)
{
    struct span text = json_get_text(value, &reader->scratch);
    *copy = arena_copy(reader->arena, text);
    return strlen(*copy) == text.size || node_fail(node, reader->error, "holds a NUL character; remove it");
}

static bool read_items(struct json_tree_reader *reader, struct span value, struct node *node, int depth)
{
    if (depth >= NODE_MAX_DEPTH)
        return node_fail(node, reader->error, "nested deeper than %d levels", NODE_MAX_DEPTH);
    AUTO_FREE node_vector items = {};
    struct json_cursor cursor = json_iterate_items(value);
    struct span name, member;
    bool is_valid = true;
    while (is_valid && json_next(&cursor, &name, &member)) {
        struct node item = {.key = node->key};
        is_valid =
            (!name.data || read_text(reader, name, node, &item.key)) && read_value(reader, member, &item, depth + 1);
        vector_push(&items, item);
    }
    return is_valid && node_set_items(node, &items, reader->arena, reader->error);
}

static bool read_value(struct json_tree_reader *reader, struct span value, struct node *node, int depth)
{
    enum json_kind kind = json_get_kind(value);
    if (kind == JSON_NULL)
        return true;
    if (kind == JSON_ARRAY || kind == JSON_OBJECT) {
        node->kind = kind == JSON_ARRAY ? NODE_LIST : NODE_MAP;
        return read_items(reader, value, node, depth);
    }
    node->kind = NODE_TEXT;
    node->is_plain = kind != JSON_STRING;
    return read_text(reader, value, node, &node->text);
}

const struct node *json_tree_read(struct span text, struct arena *arena, struct error *error)
{
    struct json_tree_reader reader = {.arena = arena, .error = error};
    struct node *root = arena_new(arena, sizeof *root);
    struct span value = json_validate(text, error);
    bool is_valid = value.data && read_value(&reader, value, root, 0);
    buffer_free(&reader.scratch);
    return is_valid ? root : nullptr;
}

static void write_text(struct buffer *out, const struct node *node)
{
    struct span text = span_of(node->text);
    bool is_boolean = span_equals_any_case(text, SPAN("true")) || span_equals_any_case(text, SPAN("false"));
    if (node->is_plain && is_boolean)
        buffer_add_lower_case(out, text);
    else if (node->is_plain && json_get_kind(json_validate(text, nullptr)) == JSON_NUMBER)
        buffer_add(out, text);
    else
        json_add_string(out, text);
}

static void write_items(struct buffer *out, const struct node *node)
{
    bool is_map = node->kind == NODE_MAP;
    buffer_add_byte(out, is_map ? '{' : '[');
    for (size_t i = 0; i < node->count; i++) {
        json_write_name(out, is_map ? span_of(node->items[i].key) : SPAN_ABSENT);
        json_tree_write(out, &node->items[i]);
    }
    buffer_add_byte(out, is_map ? '}' : ']');
}

void json_tree_write(struct buffer *out, const struct node *node)
{
    if (node->kind == NODE_NULL)
        buffer_add_text(out, "null");
    else if (node->kind == NODE_TEXT)
        write_text(out, node);
    else
        write_items(out, node);
}
