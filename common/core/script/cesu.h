/* cesu.h: Converts between UTF-8 and Duktape's CESU-8, which encodes a character above U+FFFF as two surrogates. Text
 * that needs no change is returned as is; otherwise the result is in `scratch`, which is cleared first. Invalid
 * sequences, such as a lone surrogate, become U+FFFD. */
#pragma once

#include "common/lib/base/buffer.h"

struct span cesu_from_utf8(struct span text, struct buffer *scratch);
struct span cesu_to_utf8(struct span text, struct buffer *scratch);
