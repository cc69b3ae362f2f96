/* api_field.h: table-driven translation between another product's JSON and the native keys. Validates only what the
 * translation requires; the model's validator does the rest. No I/O. */
#pragma once

#include "webr-dispatch/registration/item.h"

enum api_field_form {
    FORM_PLAIN,         /* unchanged; a one-item list is rendered as that item */
    FORM_UPPER_CASE,    /* rendered in upper case */
    FORM_STATUS,        /* ACTIVE or INACTIVE, for a boolean */
    FORM_JSON_TEXT,     /* JSON inside a string, for an object */
    FORM_SUBSCRIBER_ID, /* a subscriber's id, for its name */
    FORM_MINUTES,       /* a number, for a duration */
    FORM_KILOBYTES,     /* a number, for a size */
    /* Output only. */
    FORM_ID,
    FORM_INBOX_URL,
};

/* A table ends with a zeroed entry. */
struct api_field {
    const char *external, *native; /* dotted paths; `external` is matched case-insensitively */
    enum api_field_form form;
    const char *default_value; /* rendered if the key is unset; NULL omits the field */
};

/* Sets `*native` to the native key's value, which the caller frees. A `value` of NULL, null or "" yields NULL. */
bool api_field_read(struct change_set *changes, const struct api_field *field, json_object *value,
                    json_object **native);
/* Sets every field in `out`. */
void api_field_render_all(struct change_set *changes, const struct api_field *fields,
                          const struct registration_item *item, json_object *out);
/* Returns the JSON Schema of an object with `fields`. The caller frees it. */
json_object *api_field_create_schema(const struct api_field *fields);
