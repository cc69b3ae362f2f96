/* parser.h: Parses the SQL form of a filter, with PostgreSQL's operator precedence. */
#pragma once

#include "common/core/filter/expression.h"

/* `text` must be valid UTF-8 and outlive `pool`. Returns an expression of any type, or NULL with the error in `pool`.
 * See lexer.h for `mixes_quotes`. */
const struct expression *parser_parse_filter(struct expression_pool *pool, struct span text, bool mixes_quotes);
