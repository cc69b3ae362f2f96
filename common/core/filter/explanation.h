/* explanation.h: Explains a condition's result to the user: the deciding comparisons and the values they read. */
#pragma once

#include "common/core/filter/expression.h"
#include "common/core/filter/filter.h"

/* Appends one line. */
void explanation_add(struct buffer *out, const struct expression *condition, struct filter_input *input);
