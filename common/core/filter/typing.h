/* typing.h: Applies SQL operators to operands of any type, with PostgreSQL's implicit conversions, plus a few where
 * PostgreSQL would reject an unambiguous expression. After an error in the pool, operands may be NULL and each function
 * returns NULL. */
#pragma once

#include "common/core/filter/expression.h"

/* `::` */
const struct expression *typing_cast(struct expression_pool *pool, struct span source, const struct expression *value,
                                     enum datum_type type);
/* Converts any value to text; JSON is converted as by `->>`. */
const struct expression *typing_to_text(struct expression_pool *pool, const struct expression *value);
const struct expression *typing_to_lower(struct expression_pool *pool, const struct expression *text);
/* Converts a whole filter, or an operand of AND, OR or NOT, to a boolean. */
const struct expression *typing_to_condition(struct expression_pool *pool, const struct expression *value);

const struct expression *typing_apply_arrow(struct expression_pool *pool, struct span source,
                                            const struct expression *from, const struct expression *key);
/* For OP_IN, OP_DISTINCT and the four ordering operators. Modifies the items of `operands`. */
const struct expression *typing_compare(struct expression_pool *pool, struct span source,
                                        enum filter_operation operation, struct expression_list operands);
/* OP_HAS, OP_CONTAINS, OP_LIKE and the regular expressions. */
const struct expression *typing_search(struct expression_pool *pool, struct span source,
                                       enum filter_operation operation, const struct expression *haystack,
                                       const struct expression *needle);
