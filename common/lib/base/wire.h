/* wire.h: The two field types of all binary formats here: a number (LEB128), and a size-prefixed byte string. */
#pragma once

#include "common/lib/base/buffer.h"

void wire_add_number(struct buffer *out, uint64_t number);
void wire_add_bytes(struct buffer *out, struct span bytes);

/* Reading past the end returns zeros and empty spans and sets `has_failed`, so a decoder checks once, at its end. */
struct wire_reader {
    struct span rest;
    bool has_failed;
};

uint64_t wire_read_number(struct wire_reader *reader);
/* The result points into the reader's input. */
struct span wire_read_bytes(struct wire_reader *reader);
/* Reads milliseconds, limited to 48 bits so that sums and differences cannot overflow. */
int64_t wire_read_time(struct wire_reader *reader);
