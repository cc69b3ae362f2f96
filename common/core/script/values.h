/* values.h: Moves text and JSON into and out of Duktape during one run, preserving every character and large integer.
 * All but values_reset may throw. Initialize with zeros and set `limit`. */
#pragma once

#include "common/core/script/big_integers.h"

struct script_values {
    size_t limit, output_size; /* maximum and current bytes read out in one run */
    struct big_integers integers;
    struct buffer digits, characters;
    struct arena arena;
};

/* Frees all that the run has read out. */
void values_reset(struct script_values *values);

void values_push_text(struct script_values *values, duk_context *context, struct span text);
/* Pushes the parsed JSON, or `text` as a string if it is not JSON. */
void values_push_document(struct script_values *values, duk_context *context, struct span text);

/* Both pop a value as UTF-8, valid until values_reset; absent for undefined, and from values_pop_text for null. */
struct span values_pop_text(struct script_values *values, duk_context *context);
/* Returns a string's text unquoted, and any other value as JSON. */
struct span values_pop_document(struct script_values *values, duk_context *context, bool *is_json);
