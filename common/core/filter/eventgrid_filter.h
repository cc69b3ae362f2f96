/* eventgrid_filter.h: compiles Event Grid's filter object to a condition over the envelope, in either schema. */
#pragma once

#include "common/core/filter/expression.h"

/* `json` must be valid and outlive `pool`. Returns NULL with the error in `pool`. */
const struct expression *eventgrid_filter_compile(struct expression_pool *pool, struct span json);
