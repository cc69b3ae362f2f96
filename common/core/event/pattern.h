/* pattern.h: Case-insensitive AMQP topic patterns for event names: `*` is one dot-separated word, `#` zero or more. */
#pragma once

#include "common/lib/base/span.h"

bool pattern_matches(struct span pattern, struct span name);
bool pattern_has_wildcard(struct span pattern);
