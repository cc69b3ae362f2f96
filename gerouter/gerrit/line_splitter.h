/* line_splitter.h: splits a byte stream into lines, scanning each byte once. Zero the struct and set `limit`. */
#pragma once

#include "common/lib/base/buffer.h"

struct line_splitter {
    size_t limit;
    struct buffer unfinished;
    size_t size; /* of the unfinished line, including bytes dropped beyond `limit` */
};

struct line {
    struct span text; /* without the newline; truncated if is_too_long */
    size_t size;
    bool is_too_long;
};

void line_splitter_free(struct line_splitter *splitter);
/* Consumes the next line from `input`. `line` is valid until the next call. Returns false when `input` is exhausted. */
bool line_splitter_next(struct line_splitter *splitter, struct span *input, struct line *line);
