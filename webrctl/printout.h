/* printout.h: prints untrusted text on standard output, escaped so that it cannot control the terminal. */
#pragma once

#include "common/lib/base/buffer.h"

#define PRINTOUT_PLURAL(count) ((count) == 1 ? "" : "s")
/* The arguments for "%ju noun%s". */
#define PRINTOUT_COUNT(count) (uintmax_t)(count), PRINTOUT_PLURAL(count)

/* Appends the text with control characters, and bytes that are not UTF-8, as \xNN. */
void printout_escape(struct buffer *out, struct span text);
/* Like printout_escape, but replaces each run of tabs and line breaks, and the indent after it, with one space. */
void printout_escape_flat(struct buffer *out, struct span text);
/* Prints one formatted, escaped line. */
[[gnu::format(printf, 1, 2)]] void printout_line(const char *format, ...);
/* Prints each line of `text` after `indent` spaces. */
void printout_block(int indent, struct span text);
/* Prints a line for each header (see headers.h), a blank line, and the body. */
void printout_message(int indent, struct span headers, struct span body);
