/* match_result.h: The combined result of a subscription's filters for one event. No I/O. */
#pragma once

#include "common/core/config/routing.h"
#include "common/core/event/event.h"
#include "common/core/filter/filter_index.h"

/* A subscription's filters, in evaluation order. */
enum { HEADER_FILTER, FILTER, GRID_FILTER };

struct match_result {
    const struct filter *rejecting_filter; /* or NULL */
    bool has_failed;                       /* no filter rejected the event, and one failed; see `error` */
    bool is_deferred;                      /* the failure may be due to the quota */
};

/* If the event belongs to an Event Grid topic, gives `input` the envelope that Event Grid filters read. `type` may be
 * NULL. `input` borrows from `storage`, which must be empty. */
void match_result_set_envelope(struct filter_input *input, const struct event_type *type, const struct event *event,
                               struct buffer *storage);

[[nodiscard]] struct match_result match_result_evaluate(const struct filter_index_entry *entry,
                                                        struct filter_input *input, bool has_quota,
                                                        struct error *error);

/* Appends, as text with no NUL, the filters that a deferred result depends on. */
void match_result_serialize_filters(const struct filter_index_entry *entry, struct buffer *out);
/* Evaluates serialized filters with no quota, so may be slow. Never FILTER_NULL. Needs no model; runs on any thread. */
[[nodiscard]] enum filter_result match_result_evaluate_deferred(struct span deferred, struct filter_input *input,
                                                                struct error *error);
