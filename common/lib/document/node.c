#include "common/lib/document/node.h"

#include "common/lib/base/map.h"

const struct node *node_get_member(const struct node *map, const char *key)
{
    for (size_t i = 0; map && map->kind == NODE_MAP && i < map->count; i++)
        if (strcmp(map->items[i].key, key) == 0)
            return &map->items[i];
    return nullptr;
}

const struct node *node_get_member_or_map(const struct node *map, const char *key)
{
    const struct node *member = node_get_member(map, key);
    return member ? member : map;
}

const struct node *node_get_item(const struct node *list, size_t index)
{
    return list->kind == NODE_LIST ? &list->items[index] : list;
}

static bool check_keys(struct node *members, size_t count, struct error *error)
{
    struct map seen = {};
    bool is_valid = true;
    for (size_t i = 0; is_valid && i < count; i++) {
        const struct node *first = map_put(&seen, span_of(members[i].key), &members[i]);
        if (first && first->path)
            is_valid = node_fail_key(&members[i], error, "duplicate key \"%s\", also on line %d; remove one of them",
                                     first->key, first->key_line);
        else if (first)
            is_valid = node_fail_key(&members[i], error, "duplicate key \"%s\"; remove one of them", first->key);
    }
    map_free(&seen, nullptr);
    return is_valid;
}

bool node_set_items(struct node *node, const node_vector *items, struct arena *arena, struct error *error)
{
    struct node *copy = arena_new(arena, items->count * sizeof *copy);
    for (node->count = 0; node->count < items->count; node->count++)
        copy[node->count] = items->items[node->count];
    node->items = copy;
    return node->kind != NODE_MAP || check_keys(copy, node->count, error);
}

bool node_fail(const struct node *node, struct error *error, const char *format, ...)
{
    AUTO_BUFFER text = {};
    if (node->path)
        buffer_format(&text, "%s:%d: ", node->path, node->line);
    if (node->key)
        buffer_format(&text, "%s: ", node->key);
    BUFFER_FORMAT_VARARGS(&text, format);
    /* The message quotes user input, so remove line breaks and terminal control characters. */
    for (size_t i = 0; i < text.size; i++)
        if ((unsigned char)text.data[i] < ' ' || text.data[i] == 0x7f)
            text.data[i] = ' ';
    return error_set(error, "%s", buffer_text(&text));
}

bool node_fail_key(const struct node *member, struct error *error, const char *format, ...)
{
    AUTO_BUFFER text = {};
    BUFFER_FORMAT_VARARGS(&text, format);
    return node_fail(&(struct node){.path = member->path, .line = member->key_line}, error, "%s", buffer_text(&text));
}
