/* regexp_translate.h: Translates a PostgreSQL regular expression to a PCRE2 pattern that matches the same texts. */
#pragma once

#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

/* A skip is .* or .+ outside all parentheses. A skip that has failed would also fail from any later position, so each
 * gets a callout, numbered below this limit, at which the search prunes those attempts. */
enum { REGEXP_MAX_SKIPS = 16 };

[[nodiscard]] bool regexp_translate(struct buffer *out, struct span pattern, struct error *error);
