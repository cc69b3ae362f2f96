#include "common/lib/document/yaml_tree.h"

#include <sys/param.h>
#include <yaml.h>

#include "common/lib/base/map.h"

/* A value's weight is 1, plus 1 for each WEIGHT_BYTES of its text. It counts again for each alias that repeats it. */
enum { MAX_WEIGHT = 1000000, WEIGHT_BYTES = 64 };

struct yaml_anchor {
    struct node node;
    size_t weight;
    int height;
};

struct yaml_tree_reader {
    yaml_parser_t parser;
    yaml_event_t event; /* the lookahead event */
    struct span text;
    const char *path;
    struct arena *arena;
    struct map anchors;
    size_t weight;
    int max_depth;
    struct error *error;
};

static bool read_value(struct yaml_tree_reader *reader, struct node *node, int depth);

static struct span get_line(struct span text, size_t index)
{
    struct span line = SPAN("");
    for (size_t i = 0; i <= index && text.data; i++)
        line = span_split(&text, '\n');
    return line;
}

static bool line_contains(struct span line, const char *part)
{
    return memmem(line.data, line.size, part, strlen(part)) != nullptr;
}

static const char *get_syntax_hint(struct span line)
{
    if (line_contains(line, "\t"))
        return "indent with spaces, not tabs";
    if (span_starts_with(line, SPAN("```")))
        return "remove the Markdown fence";
    if (line_contains(line, "${"))
        return "check the indentation, and put quotes around a value with ${...}";
    return "check the indentation, and put quotes around a value that holds \": \" or starts with a symbol";
}

static int get_line_number(struct span text, size_t offset)
{
    int line = 1;
    for (size_t i = 0; i < offset && i < text.size; i++)
        line += text.data[i] == '\n';
    return line;
}

void yaml_tree_report_no_break_space(struct span text, struct error *error)
{
    const char *found = memmem(text.data, text.size, "\xc2\xa0", 2);
    if (found && error)
        error_set(error, "%s. Line %d has a no-break space; retype it", error->text,
                  get_line_number(text, (size_t)(found - text.data)));
}

/* The error never quotes the line, which may contain a secret. */
static bool fail_syntax(const struct yaml_tree_reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    struct node location = {.path = reader->path, .line = (int)parser->problem_mark.line + 1};
    if (parser->error == YAML_READER_ERROR) {
        location.line = get_line_number(reader->text, parser->problem_offset);
        return node_fail(&location, reader->error, "%s; save the file as UTF-8 text", parser->problem);
    }
    const char *hint = get_syntax_hint(get_line(reader->text, parser->problem_mark.line));
    if (!parser->context)
        return node_fail(&location, reader->error, "bad YAML at column %zu: %s; %s", parser->problem_mark.column + 1,
                         parser->problem, hint);
    return node_fail(&location, reader->error, "bad YAML at column %zu: %s (%s from line %zu); %s",
                     parser->problem_mark.column + 1, parser->problem, parser->context, parser->context_mark.line + 1,
                     hint);
}

static bool read_event(struct yaml_tree_reader *reader)
{
    yaml_event_delete(&reader->event);
    return yaml_parser_parse(&reader->parser, &reader->event) || fail_syntax(reader);
}

static const char *copy_text(struct yaml_tree_reader *reader, const yaml_char_t *text)
{
    return text ? arena_copy(reader->arena, span_of((const char *)text)) : nullptr;
}

static bool add_weight(struct yaml_tree_reader *reader, const struct node *node, size_t weight, int depth)
{
    reader->weight += weight;
    reader->max_depth = MAX(depth, reader->max_depth);
    if (depth > NODE_MAX_DEPTH)
        return node_fail(node, reader->error, "nested deeper than %d levels; check the brackets", NODE_MAX_DEPTH);
    if (reader->weight > MAX_WEIGHT)
        return node_fail(node, reader->error, "more than %d values once aliases are expanded; use fewer", MAX_WEIGHT);
    return true;
}

static bool read_alias(struct yaml_tree_reader *reader, struct node *node, int depth)
{
    const struct yaml_anchor *anchor =
        map_get(&reader->anchors, span_of((const char *)reader->event.data.alias.anchor));
    if (!anchor)
        return node_fail(node, reader->error,
                         "this alias has no complete anchor before it; put quotes around a value that starts with *");
    const char *key = node->key;
    int key_line = node->key_line;
    bool is_within_limits = add_weight(reader, node, anchor->weight, depth + anchor->height);
    *node = anchor->node;
    node->key = key;
    node->key_line = key_line;
    return is_within_limits;
}

static bool read_scalar(struct yaml_tree_reader *reader, struct node *node, int depth)
{
    const char *tag = (const char *)reader->event.data.scalar.tag;
    size_t size = reader->event.data.scalar.length;
    if (tag && !span_starts_with(span_of(tag), SPAN("tag:yaml.org,2002:")))
        return node_fail(node, reader->error, "YAML reads a leading ! as a tag; put quotes around the value");
    node->text = copy_text(reader, reader->event.data.scalar.value);
    if (strlen(node->text) != size)
        return node_fail(node, reader->error, "holds a NUL character; remove it");
    node->is_plain =
        reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE && (!tag || strcmp(tag, YAML_STR_TAG) != 0);
    bool is_null = !size || strcmp(node->text, "~") == 0 || span_equals_any_case(span_of(node->text), SPAN("null"));
    node->kind = node->is_plain && is_null ? NODE_NULL : NODE_TEXT;
    return add_weight(reader, node, 1 + size / WEIGHT_BYTES, depth);
}

/* A map's own keys come first, then those of each merged map in turn. */
static bool merge_maps(struct yaml_tree_reader *reader, node_vector *members, const node_vector *sources)
{
    struct map seen_keys = {};
    for (size_t i = 0; i < members->count; i++)
        map_put(&seen_keys, span_of(members->items[i].key), reader);
    bool is_valid = true;
    for (size_t at = 0; is_valid && at < sources->count; at++) {
        const struct node *source = &sources->items[at];
        if (source->kind != NODE_MAP)
            is_valid = node_fail(source, reader->error, "only maps can be merged; write <<: *ANCHOR");
        for (size_t i = 0; is_valid && i < source->count; i++)
            if (!map_put(&seen_keys, span_of(source->items[i].key), reader))
                vector_push(members, source->items[i]);
    }
    map_free(&seen_keys, nullptr);
    return is_valid;
}

static bool read_member(struct yaml_tree_reader *reader, node_vector *members, node_vector *sources, int depth)
{
    struct node key = {};
    if (!read_value(reader, &key, depth))
        return false;
    if (key.kind != NODE_TEXT)
        return node_fail(&key, reader->error, "a key must be a name; put quotes around a value with { or [");
    struct node member = {.key = key.text, .key_line = key.line};
    if (!read_value(reader, &member, depth))
        return false;
    if (!key.is_plain || strcmp(key.text, "<<") != 0)
        vector_push(members, member);
    else
        for (size_t i = 0; i < (member.kind == NODE_LIST ? member.count : 1); i++)
            vector_push(sources, *node_get_item(&member, i));
    return true;
}

static bool read_items(struct yaml_tree_reader *reader, struct node *node, int depth)
{
    AUTO_FREE node_vector items = {}, sources = {};
    bool is_valid = add_weight(reader, node, 1, depth) && read_event(reader);
    while (is_valid && reader->event.type != YAML_MAPPING_END_EVENT && reader->event.type != YAML_SEQUENCE_END_EVENT) {
        if (node->kind == NODE_MAP) {
            is_valid = read_member(reader, &items, &sources, depth + 1);
            continue;
        }
        struct node item = {.key = node->key};
        is_valid = read_value(reader, &item, depth + 1);
        vector_push(&items, item);
    }
    return is_valid && (!sources.count || merge_maps(reader, &items, &sources)) &&
           node_set_items(node, &items, reader->arena, reader->error);
}

/* Reads up to the value's last event. */
static bool read_contents(struct yaml_tree_reader *reader, struct node *node, const char **anchor, int depth)
{
    const yaml_event_t *event = &reader->event;
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        return read_alias(reader, node, depth);
    case YAML_SCALAR_EVENT:
        *anchor = copy_text(reader, event->data.scalar.anchor);
        return read_scalar(reader, node, depth);
    case YAML_SEQUENCE_START_EVENT:
        *anchor = copy_text(reader, event->data.sequence_start.anchor);
        node->kind = NODE_LIST;
        return read_items(reader, node, depth);
    default:
        *anchor = copy_text(reader, event->data.mapping_start.anchor);
        node->kind = NODE_MAP;
        node->text = copy_text(reader, event->data.mapping_start.tag);
        return read_items(reader, node, depth);
    }
}

static bool read_value(struct yaml_tree_reader *reader, struct node *node, int depth)
{
    node->path = reader->path;
    node->line = (int)reader->event.start_mark.line + 1;
    size_t weight_before = reader->weight;
    int previous_max_depth = reader->max_depth;
    reader->max_depth = depth;
    const char *name = nullptr;
    if (!read_contents(reader, node, &name, depth))
        return false;
    if (name) {
        struct yaml_anchor *anchor = arena_new(reader->arena, sizeof *anchor);
        *anchor = (struct yaml_anchor){*node, reader->weight - weight_before, reader->max_depth - depth};
        map_put(&reader->anchors, span_of(name), anchor);
    }
    reader->max_depth = MAX(previous_max_depth, reader->max_depth);
    return read_event(reader);
}

static bool read_documents(struct yaml_tree_reader *reader, node_vector *documents)
{
    while (read_event(reader)) {
        if (reader->event.type == YAML_STREAM_END_EVENT)
            return true;
        if (reader->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        struct node document = {};
        if (!read_event(reader) || !read_value(reader, &document, 0))
            return false;
        vector_push(documents, document);
    }
    return false;
}

const struct node *yaml_tree_read(struct span text, const char *path, struct arena *arena, struct error *error)
{
    struct yaml_tree_reader reader = {.text = text, .path = path, .arena = arena, .error = error};
    struct node *list = arena_new(arena, sizeof *list);
    *list = (struct node){.kind = NODE_LIST, .path = path, .line = 1};
    AUTO_FREE node_vector documents = {};
    yaml_parser_initialize(&reader.parser);
    yaml_parser_set_input_string(&reader.parser, (const unsigned char *)text.data, text.size);
    bool is_valid = read_documents(&reader, &documents) && node_set_items(list, &documents, arena, error);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    map_free(&reader.anchors, nullptr);
    return is_valid ? list : nullptr;
}
