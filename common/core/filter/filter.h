/* filter.h: Conditions and keys over an event's headers and body, with the semantics of PostgreSQL's jsonb. No I/O. */
#pragma once

#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

struct filter;

/* Errors give the line and column within `text`, the cause and the remedy. */
[[nodiscard]] struct filter *filter_compile(struct span text, struct error *error);
/* Compiles an expression of any type, for order_by. */
[[nodiscard]] struct filter *filter_compile_key(struct span text, struct error *error);
/* Compiles Event Grid's filter object, given as JSON. The filter reads the input's envelope. */
[[nodiscard]] struct filter *filter_compile_grid(struct span json, struct error *error);
struct filter *filter_compile_header(struct span name, struct span value);
/* Accepts NULL. */
void filter_destroy(struct filter *filter);

/* Equal for filters that parse alike. Queue names derive from it, so it must never change for a given filter. */
const char *filter_get_canonical_id(const struct filter *filter);
struct span filter_get_source(const struct filter *filter);
/* The compiled tree; private to this directory. */
const struct expression *filter_get_root(const struct filter *filter);

/* The event that filters are evaluated on. Borrows the event's bytes, and caches path lookups across filters. */
struct filter_input;

struct filter_input *filter_input_create(void);
/* Accepts NULL. */
void filter_input_destroy(struct filter_input *input);
/* Switches to another event. `body` is validated on first use; a body that is not JSON is treated as a string. */
void filter_input_set(struct filter_input *input, struct span headers, struct span body);
/* Sets the event's Event Grid or CloudEvents envelope, which must be valid JSON. The default is the body. */
void filter_input_set_envelope(struct filter_input *input, struct span envelope);

/* With `has_quota`, all later evaluations share one work quota: about what an ordinary filter needs for an event of
 * this size. Without it, and after filter_input_set, only the per-operation limits apply. A quota can only turn a
 * result into FILTER_FAILED, and filter_input_is_quota_exceeded is then true. */
void filter_input_set_quota(struct filter_input *input, bool has_quota);
bool filter_input_is_quota_exceeded(const struct filter_input *input);
/* Thread-safe. Every evaluation on `input`, including a running one, fails at its next operation. */
void filter_input_interrupt(struct filter_input *input);

enum filter_result { FILTER_FALSE, FILTER_TRUE, FILTER_NULL, FILTER_FAILED };

/* `error` is set for FILTER_FAILED: a cast that PostgreSQL would reject, or an exceeded work limit. */
[[nodiscard]] enum filter_result filter_test(const struct filter *filter, struct filter_input *input,
                                             struct error *error);
/* Appends the value's text to `key`; nothing for NULL. */
[[nodiscard]] bool filter_evaluate_key(const struct filter *filter, struct filter_input *input, struct buffer *key,
                                       struct error *error);
/* Appends a readable explanation of which comparison was false or NULL, and the values that it read. */
void filter_explain(const struct filter *filter, struct filter_input *input, struct buffer *out);
