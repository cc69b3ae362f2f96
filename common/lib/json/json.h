/* json.h: Reads JSON in place, as spans of the original bytes, and writes strings. A `value` must be a result of
 * json_validate, a part of one that these functions returned, or absent. */
#pragma once

#include "common/lib/base/buffer.h"

enum json_kind { JSON_ABSENT, JSON_NULL, JSON_BOOLEAN, JSON_NUMBER, JSON_STRING, JSON_ARRAY, JSON_OBJECT };

enum json_kind json_get_kind(struct span value);
/* Matches application/json, text/json and any +json type, with any parameters and letter case. */
bool json_is_content_type(struct span content_type);

struct json_cursor {
    const char *at, *end;
    bool is_object;
};

/* The cursor is empty unless `value` is an array or an object. */
struct json_cursor json_iterate_items(struct span value);
/* `name`, which may be NULL, receives a member's name as a JSON string, or an absent span for an array element. */
bool json_next(struct json_cursor *cursor, struct span *name, struct span *value);
/* Advances to the next member that has `name` in any letter case, and returns its name as json_get_text does. If there
 * is none, the result and `value` are absent. */
struct span json_next_any_case(struct json_cursor *cursor, struct span name, struct span *value,
                               struct buffer *scratch);

/* Returns an absent span unless `object` is an object with that member. The last of duplicate members wins. */
struct span json_get_member(struct span object, struct span name);
/* Follows members named by a dotted path, such as change.project. */
struct span json_get_path(struct span object, struct span path);

/* Returns a string's text: in place, or if it has escapes, in `scratch`, which is cleared first. Other values are
 * returned unchanged. An unpaired surrogate becomes U+FFFD. */
struct span json_get_text(struct span value, struct buffer *scratch);
bool json_is_text(struct span value, struct span text);

/* Appends `text` as a JSON string. Bytes that are not UTF-8 become U+FFFD. */
void json_add_string(struct buffer *out, struct span text);
