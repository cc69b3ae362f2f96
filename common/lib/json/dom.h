/* dom.h: helpers for reading and building json-c trees. NULL stands for both JSON null and an absent value. A function
 * takes ownership of its `value` argument. */
#pragma once

#include <json-c/json.h>

#include "common/lib/base/buffer.h"

/* `json` must be validated (see json.h). json-c's own parser is avoided: it is lenient and corrupts some strings. */
json_object *json_dom_parse(struct span json);
/* Whether a string or member name in `json` contains \u0000, which would truncate it in a tree. */
bool json_dom_has_nul(struct span json);
/* The result is valid until `tree` is modified, formatted again or freed. */
struct span json_dom_format(json_object *tree);

/* The getters match names case-insensitively, and return NULL if `object` is not a JSON object. */
json_object *json_dom_get_member(json_object *object, const char *name);
/* Follows a dotted path. */
json_object *json_dom_get(json_object *object, const char *path);
/* Returns NULL unless the value is a string. */
const char *json_dom_get_text(json_object *object, const char *path);

/* Array access. A non-array value counts as an array of one item. */
size_t json_dom_count(json_object *list);
json_object *json_dom_get_item(json_object *list, size_t index);
json_object *json_dom_copy(json_object *tree);

/* Creates the intermediate objects of the dotted `path`. A NULL `value` removes the member. */
void json_dom_set(json_object *object, const char *path, json_object *value);
void json_dom_set_text(json_object *object, const char *path, const char *text);
/* Formats as 2027-01-02T03:04:05.678Z, or as null if `wall_ms` is 0. */
void json_dom_set_time(json_object *object, const char *name, int64_t wall_ms);
/* Shallow merge: sets each member of `changes` in `object`. A null member removes. */
void json_dom_update(json_object *object, json_object *changes);
