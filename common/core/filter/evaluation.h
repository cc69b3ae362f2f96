/* evaluation.h: Evaluates an expression on a filter input, left to right, with short-circuiting. */
#pragma once

#include "common/core/filter/expression.h"
#include "common/core/filter/filter.h"

/* `*value` is valid until the next evaluation on `input` or its next event. `error` may be NULL. */
[[nodiscard]] bool evaluation_run(const struct expression *expression, struct filter_input *input, struct span *value,
                                  struct error *error);
/* As evaluation_run, for a boolean expression. */
[[nodiscard]] enum filter_result evaluation_test(const struct expression *condition, struct filter_input *input,
                                                 struct error *error);
