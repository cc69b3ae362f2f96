#include "common/core/config/text_types.h"

#include <ctype.h>

#include "common/core/config/decoder.h"
#include "common/lib/base/file.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/utf8.h"
#include "common/lib/document/expansion.h"
#include "common/lib/document/json_tree.h"
#include "common/lib/json/json.h"
#include "common/lib/json/writer.h"

enum { MAX_SCRIPT_SIZE = 1 << 20, MAX_HEADERS = 100 };

static bool store_text(const struct setting_value *value, const char *text)
{
    *(const char **)value->field = text;
    return true;
}

static bool read_text(const struct setting_value *value)
{
    return store_text(value, value->text);
}

static bool has_control_character(struct span text)
{
    for (size_t i = 0; i < text.size; i++)
        if (iscntrl((unsigned char)text.data[i]) && text.data[i] != '\t')
            return true;
    return false;
}

static const char *get_trimmed_text(const struct setting_value *value)
{
    struct span text = span_trim(span_of(value->text));
    return text.data[text.size] ? arena_copy(value->decoder->arena, text) : text.data;
}

static bool read_line(const struct setting_value *value)
{
    const char *text = get_trimmed_text(value);
    if (has_control_character(span_of(text)))
        return node_fail(value->node, value->decoder->error, "holds a line break or a control character; remove it");
    if (value->setting->max && strlen(text) > (size_t)value->setting->max)
        return node_fail(value->node, value->decoder->error, "is longer than %d bytes; shorten it",
                         (int)value->setting->max);
    return store_text(value, text);
}

static const char *get_name_error(const char *name)
{
    if (strlen(name) > MAX_NAME_SIZE)
        return "is longer than 120 bytes; shorten it";
    if (has_control_character(span_of(name)) || strpbrk(name, "/@\t"))
        return "holds /, @ or a control character; remove it";
    if (!name[strspn(name, ".")])
        return "is empty or consists only of dots; use some letters";
    return nullptr;
}

static bool read_name(const struct setting_value *value)
{
    const char *name = get_trimmed_text(value), *problem = get_name_error(name);
    return problem ? node_fail(value->node, value->decoder->error, "%s", problem) : store_text(value, name);
}

static bool read_event_name(const struct setting_value *value)
{
    if (strpbrk(value->text, "*#"))
        return node_fail(value->node, value->decoder->error, "* and # belong in patterns; name one event");
    return read_name(value);
}

static bool read_pattern(const struct setting_value *value)
{
    for (struct span rest = span_of(get_trimmed_text(value)); rest.data;) {
        struct span word = span_split(&rest, '.');
        if (word.size > 1 && (memchr(word.data, '*', word.size) || memchr(word.data, '#', word.size)))
            return node_fail(value->node, value->decoder->error,
                             "in \"%s\", * and # must be whole words between dots; write one like Gerrit.* or Build.#",
                             value->node->text);
    }
    return read_name(value);
}

static bool read_path(const struct setting_value *value)
{
    struct buffer path = {};
    struct error cause;
    bool is_valid = expansion_add_path(&path, get_trimmed_text(value), value->decoder->directory, &cause);
    store_text(value, decoder_move_to_arena(value->decoder, &path));
    return is_valid || node_fail(value->node, value->decoder->error, "%s", cause.text);
}

static bool read_code_file(const struct setting_value *value)
{
    if (!read_path(value))
        return false;
    AUTO_BUFFER contents = {};
    struct error cause;
    bool is_read = file_read(*(const char **)value->field, MAX_SCRIPT_SIZE, &contents, &cause);
    struct span source = utf8_skip_bom(buffer_span(&contents));
    bool is_text = !memchr(source.data, 0, source.size);
    store_text(value, arena_copy(value->decoder->arena, source));
    if (!is_read && value->text != value->node->text)
        return node_fail(value->node, value->decoder->error, "cannot read %s; check the path", value->node->text);
    if (!is_read)
        return node_fail(value->node, value->decoder->error, "%s; a relative path starts at this file's directory",
                         cause.text);
    return is_text || node_fail(value->node, value->decoder->error, "%s holds a NUL character; save it as UTF-8 text",
                                value->node->text);
}

static bool read_json(const struct setting_value *value)
{
    if (value->text)
        return store_text(value, value->text);
    struct buffer json = {};
    json_tree_write(&json, value->node);
    return store_text(value, decoder_move_to_arena(value->decoder, &json));
}

static void format_json(struct buffer *out, const struct setting *, const struct node *node)
{
    json_tree_write(out, node);
}

static bool is_header_name(const char *name)
{
    for (const char *cursor = name; *cursor; cursor++)
        if (!isalnum((unsigned char)*cursor) && !strchr("!#$%&'*+-.^_`|~", *cursor))
            return false;
    return *name != 0;
}

static bool read_header_name(const struct setting_value *value)
{
    return is_header_name(value->text)
               ? read_text(value)
               : node_fail(value->node, value->decoder->error, "not a header's name; use letters, digits and hyphens");
}

static bool add_header(const struct setting_decoder *decoder, struct buffer *headers, const struct node *member)
{
    static const char *const framing[] = {"Content-Length", "Transfer-Encoding", "Connection", "Expect", "Upgrade"};
    struct span name = span_of(member->key);
    if (!is_header_name(member->key))
        return node_fail_key(member, decoder->error, "headers: not a header's name; use letters, digits and hyphens");
    for (size_t i = 0; i < COUNT_OF(framing); i++)
        if (span_equals_any_case(name, span_of(framing[i])))
            return node_fail(member, decoder->error, "the HTTP client sets this header itself; remove it");
    if (headers_get(buffer_span(headers), name).data)
        return node_fail(member, decoder->error, "duplicate header, since letter case is ignored; remove one");
    if (member->kind != NODE_TEXT)
        return node_fail(member, decoder->error, "a header needs one value; put quotes around it");
    struct span text = span_of(decoder_expand(decoder, member, false));
    if (!text.data)
        return false;
    if (has_control_character(span_trim(text)))
        return node_fail(member, decoder->error, "a header's value holds a line break or control character; remove it");
    headers_add(headers, name, span_trim(text));
    return true;
}

static bool read_headers(const struct setting_value *value)
{
    const struct node *map = value->node;
    if (map->kind != NODE_MAP || map->count > MAX_HEADERS)
        return node_fail(map, value->decoder->error, "expected a map of up to %d headers, such as {X-Team: build}",
                         MAX_HEADERS);
    struct buffer headers = {};
    bool is_valid = true;
    for (size_t i = 0; is_valid && i < map->count; i++)
        is_valid = add_header(value->decoder, &headers, &map->items[i]);
    size_t size = headers.size;
    *(struct span *)value->field = (struct span){decoder_move_to_arena(value->decoder, &headers), size};
    return is_valid;
}

static void format_headers(struct buffer *out, const struct setting *, const struct node *node)
{
    buffer_add_byte(out, '{');
    for (size_t i = 0; i < node->count; i++)
        json_write_text(out, node->items[i].key, SPAN(HIDDEN_VALUE));
    buffer_add_byte(out, '}');
}

#define TEXT_ITEMS .item_size = sizeof(const char *)

const struct value_type type_text = {"text", read_text, TEXT_ITEMS};
const struct value_type type_line = {"text", read_line, TEXT_ITEMS};
const struct value_type type_name = {"name", read_name, TEXT_ITEMS};
const struct value_type type_event_name = {"name", read_event_name, TEXT_ITEMS};
const struct value_type type_pattern = {"pattern", read_pattern, TEXT_ITEMS};
const struct value_type type_code = {"text", read_text, .is_verbatim = true};
const struct value_type type_code_file = {"path", .read = read_code_file};
const struct value_type type_path = {"path", read_path, TEXT_ITEMS};
const struct value_type type_json = {"JSON", read_json, format_json, .is_structure = true, .is_verbatim = true};
const struct value_type type_header_name = {"header name", read_header_name, TEXT_ITEMS};
const struct value_type type_headers = {"headers", read_headers, format_headers, .is_structure = true};
