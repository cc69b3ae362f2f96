/* datum.h: Filter value types, with their ordering and casts. Every value is a span; SQL NULL is an absent span. */
#pragma once

#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

/* When operands differ in type, the later enumerator decides how they are compared. */
enum datum_type {
    DATUM_LITERAL, /* 'quoted' or NULL; its context determines the type */
    DATUM_JSON,    /* valid JSON */
    DATUM_TEXT,    /* valid UTF-8 */
    DATUM_INTEGER, /* the three number types are text that decimal.h parses */
    DATUM_BIGINT,
    DATUM_NUMERIC,
    DATUM_BOOLEAN, /* the text "true" or "false" */
};

static inline bool datum_is_number(enum datum_type type)
{
    return type >= DATUM_INTEGER && type <= DATUM_NUMERIC;
}

static inline struct span datum_from_bool(bool boolean)
{
    return boolean ? SPAN("true") : SPAN("false");
}

/* `value` is a boolean or NULL. */
static inline bool datum_is_true(struct span value)
{
    return value.data && value.data[0] == 't';
}

const char *datum_get_type_name(enum datum_type type);
bool datum_parse_type_name(struct span name, enum datum_type *type);

/* For the functions below, values are never NULL and `scratch` must be empty. A result points into the input or into
 * `scratch`. For `quota`, see work_budget.h. */

[[nodiscard]] bool datum_compare(enum datum_type type, struct span a, struct span b, int *order, int64_t *quota,
                                 struct error *error);
/* Returns a hash key: equal values have equal keys. Unequal values share a key only if they are arrays or objects. */
struct span datum_make_key(enum datum_type type, struct span value, struct buffer *scratch);

bool datum_can_cast(enum datum_type from, enum datum_type to);
[[nodiscard]] bool datum_cast(enum datum_type from, enum datum_type to, struct span *value, struct buffer *scratch,
                              int64_t *quota, struct error *error);
/* Converts a result of `->` to that of `->>`: a string loses its quotes, and JSON null becomes NULL. */
[[nodiscard]] bool datum_unquote(struct span *value, struct buffer *scratch, int64_t *quota, struct error *error);
/* Parses `text` as a finite number or a boolean, according to `to`. Returns NULL if it is invalid. */
struct span datum_interpret(enum datum_type to, struct span text);
