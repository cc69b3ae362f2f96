#include "common/lib/json/dom.h"

#include <stdlib.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/json.h"

static json_object *parse_scalar(struct span json)
{
    AUTO_BUFFER scratch = {};
    struct span text = json_get_text(json, &scratch);
    AUTO_FREE char *copy = span_copy(text);
    return json_get_kind(json) == JSON_STRING ? json_object_new_string_len(copy, (int)text.size)
                                              : json_tokener_parse(copy);
}

json_object *json_dom_parse(struct span json)
{
    enum json_kind kind = json_get_kind(json);
    if (kind != JSON_OBJECT && kind != JSON_ARRAY)
        return kind == JSON_ABSENT ? nullptr : parse_scalar(json);
    json_object *tree = kind == JSON_OBJECT ? json_object_new_object() : json_object_new_array_ext(1);
    AUTO_BUFFER scratch = {};
    struct json_cursor cursor = json_iterate_items(json);
    for (struct span name, value; json_next(&cursor, &name, &value);) {
        if (kind == JSON_OBJECT) {
            AUTO_FREE char *key = span_copy(json_get_text(name, &scratch));
            json_object_object_add(tree, key, json_dom_parse(value));
        } else {
            json_object_array_add(tree, json_dom_parse(value));
        }
    }
    return tree;
}

bool json_dom_has_nul(struct span json)
{
    for (size_t i = 0; i < json.size; i++) {
        if (json.data[i] != '\\')
            continue;
        i++; /* The escaped character may be another backslash. */
        if (span_starts_with(span_after(json, i), SPAN("u0000")))
            return true;
    }
    return false;
}

struct span json_dom_format(json_object *tree)
{
    return span_of(json_object_to_json_string_ext(tree, JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE));
}

static json_object *find_member(json_object *object, struct span name)
{
    if (!json_object_is_type(object, json_type_object))
        return nullptr;
    json_object_object_foreach (object, key, value)
        if (span_equals_any_case(span_of(key), name))
            return value;
    return nullptr;
}

json_object *json_dom_get_member(json_object *object, const char *name)
{
    return find_member(object, span_of(name));
}

json_object *json_dom_get(json_object *object, const char *path)
{
    for (struct span remaining = span_of(path); remaining.data;)
        object = find_member(object, span_split(&remaining, '.'));
    return object;
}

const char *json_dom_get_text(json_object *object, const char *path)
{
    json_object *member = json_dom_get(object, path);
    return json_object_is_type(member, json_type_string) ? json_object_get_string(member) : nullptr;
}

size_t json_dom_count(json_object *list)
{
    return json_object_is_type(list, json_type_array) ? json_object_array_length(list) : list != nullptr;
}

json_object *json_dom_get_item(json_object *list, size_t index)
{
    if (json_object_is_type(list, json_type_array))
        return json_object_array_get_idx(list, index);
    return index == 0 ? list : nullptr;
}

json_object *json_dom_copy(json_object *tree)
{
    return json_dom_parse(json_dom_format(tree));
}

static void set_member(json_object *object, const char *name, json_object *value)
{
    if (value)
        json_object_object_add(object, name, value);
    else
        json_object_object_del(object, name);
}

void json_dom_set(json_object *object, const char *path, json_object *value)
{
    const char *dot = strchr(path, '.');
    if (!dot) {
        set_member(object, path, value);
        return;
    }
    AUTO_FREE char *name = span_copy(span_between(path, dot));
    json_object *child = json_object_object_get(object, name);
    if (value && !json_object_is_type(child, json_type_object))
        json_object_object_add(object, name, child = json_object_new_object());
    if (json_object_is_type(child, json_type_object))
        json_dom_set(child, dot + 1, value);
}

void json_dom_set_text(json_object *object, const char *path, const char *text)
{
    json_dom_set(object, path, text ? json_object_new_string(text) : nullptr);
}

void json_dom_set_time(json_object *object, const char *name, int64_t wall_ms)
{
    AUTO_BUFFER text = {};
    clock_format(&text, wall_ms);
    json_object_object_add(object, name, wall_ms ? json_object_new_string(buffer_text(&text)) : nullptr);
}

void json_dom_update(json_object *object, json_object *changes)
{
    json_object_object_foreach (changes, name, value)
        set_member(object, name, json_object_get(value));
}
