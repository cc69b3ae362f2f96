/* text.h: PostgreSQL's operations on UTF-8 text, as in a database whose locale is C.UTF-8. */
#pragma once

#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

/* Compares by code point; returns a negative, zero or positive value. */
int text_compare(struct span a, struct span b);
/* Returns `text` if it is unchanged, or else the contents of `scratch`, which must be empty. */
struct span text_to_lower(struct span text, struct buffer *scratch);
/* Appends the start of `text` on one line, with an ellipsis if truncated. */
void text_add_excerpt(struct buffer *out, struct span text);

[[nodiscard]] bool text_check_like_pattern(struct span pattern, struct error *error);
/* Fails for an invalid pattern, or work beyond a limit proportional to `text`'s size, or `quota` (work_budget.h). */
[[nodiscard]] bool text_match_like(struct span text, struct span pattern, bool *is_like, int64_t *quota,
                                   struct error *error);
/* Appends a LIKE pattern that matches exactly `text`. */
void text_add_like_literal(struct buffer *out, struct span text);
