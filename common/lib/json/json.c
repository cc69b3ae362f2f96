#include "common/lib/json/json.h"

#include <stdlib.h>

#include "common/lib/base/utf8.h"

enum json_kind json_get_kind(struct span value)
{
    if (value.size == 0)
        return JSON_ABSENT;
    switch (value.data[0]) {
    case '{':
        return JSON_OBJECT;
    case '[':
        return JSON_ARRAY;
    case '"':
        return JSON_STRING;
    case 't':
    case 'f':
        return JSON_BOOLEAN;
    case 'n':
        return JSON_NULL;
    default:
        return JSON_NUMBER;
    }
}

bool json_is_content_type(struct span content_type)
{
    struct span type = span_trim(span_split(&content_type, ';'));
    struct span suffix = type.size >= 5 ? span_after(type, type.size - 5) : SPAN_ABSENT;
    return span_equals_any_case(suffix, SPAN("/json")) || span_equals_any_case(suffix, SPAN("+json"));
}

static const char *find_string_end(const char *at)
{
    /* Valid JSON has a closing quote, so the search needs no bound. */
    for (bool is_escaped = true; is_escaped;) {
        at = rawmemchr(at + 1, '"');
        is_escaped = false;
        for (const char *before = at - 1; *before == '\\'; before--)
            is_escaped = !is_escaped;
    }
    return at + 1;
}

static bool is_separator(char byte)
{
    return (unsigned char)byte <= ' ' || byte == ',' || byte == ':';
}

static const char *find_value_end(const char *at, const char *end)
{
    if (*at == '"')
        return find_string_end(at);
    if (*at != '{' && *at != '[') {
        while (at < end && !is_separator(*at))
            at++;
        return at;
    }
    int depth = 0;
    do {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' ? find_string_end(at) : at + 1;
    } while (depth > 0);
    return at;
}

struct json_cursor json_iterate_items(struct span value)
{
    enum json_kind kind = json_get_kind(value);
    if (kind != JSON_ARRAY && kind != JSON_OBJECT)
        return (struct json_cursor){};
    return (struct json_cursor){value.data + 1, value.data + value.size - 1, kind == JSON_OBJECT};
}

static struct span read_token(struct json_cursor *cursor)
{
    while (cursor->at != cursor->end && is_separator(*cursor->at))
        cursor->at++;
    if (cursor->at == cursor->end)
        return SPAN_ABSENT;
    const char *start = cursor->at;
    cursor->at = find_value_end(start, cursor->end);
    return span_between(start, cursor->at);
}

bool json_next(struct json_cursor *cursor, struct span *name, struct span *value)
{
    struct span found_name = cursor->is_object ? read_token(cursor) : SPAN_ABSENT;
    if (name)
        *name = found_name;
    *value = read_token(cursor);
    return value->data != nullptr;
}

struct span json_next_any_case(struct json_cursor *cursor, struct span name, struct span *value, struct buffer *scratch)
{
    for (struct span key; cursor->is_object && json_next(cursor, &key, value);) {
        key = json_get_text(key, scratch);
        if (span_equals_any_case(key, name))
            return key;
    }
    return *value = SPAN_ABSENT;
}

struct span json_get_member(struct span object, struct span name)
{
    struct json_cursor members = json_iterate_items(object);
    struct span found = SPAN_ABSENT;
    for (struct span key, value; members.is_object && json_next(&members, &key, &value);)
        if (json_is_text(key, name))
            found = value;
    return found;
}

struct span json_get_path(struct span object, struct span path)
{
    while (path.data && object.data)
        object = json_get_member(object, span_split(&path, '.'));
    return object;
}

static uint32_t read_hex4(const char *at)
{
    return (uint32_t)strtoul((char[]){at[0], at[1], at[2], at[3], '\0'}, nullptr, 16);
}

/* `at` is after the backslash. */
static const char *add_unescaped(struct buffer *out, const char *at)
{
    static const char letters[] = "bfnrt", characters[] = "\b\f\n\r\t";
    if (*at != 'u') {
        const char *letter = strchr(letters, *at);
        buffer_add_byte(out, *(letter ? &characters[letter - letters] : at));
        return at + 1;
    }
    uint32_t code = read_hex4(at + 1);
    at += 5;
    if (code >> 10 == 0xd800 >> 10 && at[0] == '\\' && at[1] == 'u' && read_hex4(at + 2) >> 10 == 0xdc00 >> 10) {
        code = 0x10000 + ((code & 0x3ff) << 10 | (read_hex4(at + 2) & 0x3ff));
        at += 6;
    }
    utf8_add(out, code >= 0xd800 && code <= 0xdfff ? UTF8_REPLACEMENT : code);
    return at;
}

struct span json_get_text(struct span value, struct buffer *scratch)
{
    if (json_get_kind(value) != JSON_STRING)
        return value;
    const char *at = value.data + 1, *end = value.data + value.size - 1;
    if (!memchr(at, '\\', (size_t)(end - at)))
        return span_between(at, end);
    buffer_clear(scratch);
    for (const char *escape; (escape = memchr(at, '\\', (size_t)(end - at))); at = add_unescaped(scratch, escape + 1))
        buffer_add(scratch, span_between(at, escape));
    buffer_add(scratch, span_between(at, end));
    return buffer_span(scratch);
}

bool json_is_text(struct span value, struct span text)
{
    if (json_get_kind(value) != JSON_STRING || value.size - 2 < text.size)
        return false;
    if (text.size > 0 && value.data[1] != text.data[0] && value.data[1] != '\\')
        return false;
    AUTO_BUFFER scratch = {};
    return span_equals(json_get_text(value, &scratch), text);
}

void json_add_string(struct buffer *out, struct span text)
{
    static const char characters[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    buffer_add_byte(out, '"');
    while (text.size > 0) {
        size_t plain_size = 0;
        for (size_t size; plain_size < text.size; plain_size += size) {
            unsigned char byte = (unsigned char)text.data[plain_size];
            size = byte >= 0x80 ? utf8_read(span_after(text, plain_size), nullptr)
                                : byte >= ' ' && byte != '"' && byte != '\\';
            if (size == 0)
                break;
        }
        buffer_add(out, span_head(text, plain_size));
        if (plain_size == text.size)
            break;
        unsigned char byte = (unsigned char)text.data[plain_size];
        const char *character = byte ? strchr(characters, byte) : nullptr;
        if (character)
            buffer_format(out, "\\%c", letters[character - characters]);
        else
            buffer_format(out, "\\u%04x", byte >= 0x80 ? UTF8_REPLACEMENT : byte);
        text = span_after(text, plain_size + 1);
    }
    buffer_add_byte(out, '"');
}
