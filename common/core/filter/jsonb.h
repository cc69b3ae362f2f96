/* jsonb.h: PostgreSQL's jsonb operations on the spans of json.h. Values are never absent unless stated. */
#pragma once

#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

/* `->` with an integer: a negative `index` counts from the end; a scalar is a one-element array. May return absent. */
struct span jsonb_get_element(struct span value, int64_t index);
/* `?`: whether `text` is a member's name, a string element, or the string itself. */
bool jsonb_has(struct span value, struct span text);

/* Functions below fail if their work exceeds a limit proportional to input size, or `quota` (see work_budget.h). */

/* Sets `*order` to a negative, zero or positive value. Strings are ordered by code point. */
[[nodiscard]] bool jsonb_compare(struct span a, struct span b, int *order, int64_t *quota, struct error *error);
/* `@>`. */
[[nodiscard]] bool jsonb_contains(struct span whole, struct span part, bool *is_contained, int64_t *quota,
                                  struct error *error);
/* Appends the value as jsonb prints it. Also fails when exponents would make it many times longer than it was. */
[[nodiscard]] bool jsonb_print(struct buffer *out, struct span value, int64_t *quota, struct error *error);
