/* utf8.h: Encodes and decodes UTF-8. */
#pragma once

#include "common/lib/base/buffer.h"

enum { UTF8_REPLACEMENT = 0xfffd };

/* The size of the well-formed character that starts `text`, or 0. `code_point` may be NULL. */
size_t utf8_read(struct span text, uint32_t *code_point);
bool utf8_is_valid(struct span text);
void utf8_add(struct buffer *out, uint32_t code_point);
struct span utf8_skip_bom(struct span text);
