/* validate.h: Strict validation (RFC 8259, UTF-8), which text must pass before json.h may read it. */
#pragma once

#include "common/lib/base/error.h"
#include "common/lib/base/span.h"

enum { JSON_MAX_DEPTH = 256 };

/* Returns the value without BOM or outer white space; or absent, with the cause, line and column in `error`. */
[[nodiscard]] struct span json_validate(struct span text, struct error *error);
