#include "common/core/match/match_result.h"

#include "common/core/eventgrid/envelope.h"

/* Separates the filter from the Event Grid filter. This byte never occurs in UTF-8. */
#define SEPARATOR '\xff'

void match_result_set_envelope(struct filter_input *input, const struct event_type *type, const struct event *event,
                               struct buffer *storage)
{
    if (!type || type->input_schema == SCHEMA_NONE)
        return;
    grid_add_envelope(type, event, storage);
    filter_input_set_envelope(input, buffer_span(storage));
}

/* A failure counts only if no required equality or other filter rejects the event, so the index changes no result. */
struct match_result match_result_evaluate(const struct filter_index_entry *entry, struct filter_input *input,
                                          bool has_quota, struct error *error)
{
    struct match_result match = {};
    for (size_t i = 0; i < FILTERS_PER_ENTRY; i++) {
        const struct filter *filter = entry->filters[i];
        if (!filter)
            continue;
        filter_input_set_quota(input, has_quota && i != HEADER_FILTER);
        enum filter_result result = filter_test(filter, input, error);
        if (result == FILTER_TRUE)
            continue;
        if (result != FILTER_FAILED)
            return (struct match_result){.rejecting_filter = filter};
        match.has_failed = true;
        match.is_deferred |= filter_input_is_quota_exceeded(input);
        filter_input_set_quota(input, has_quota);
        if (filter_index_excludes_input(filter, input))
            return (struct match_result){.rejecting_filter = filter};
        match.is_deferred |= filter_input_is_quota_exceeded(input);
    }
    return match;
}

void match_result_serialize_filters(const struct filter_index_entry *entry, struct buffer *out)
{
    if (entry->filters[FILTER])
        buffer_add(out, filter_get_source(entry->filters[FILTER]));
    buffer_add_byte(out, SEPARATOR);
    if (entry->filters[GRID_FILTER])
        buffer_add(out, filter_get_source(entry->filters[GRID_FILTER]));
}

enum filter_result match_result_evaluate_deferred(struct span deferred, struct filter_input *input, struct error *error)
{
    struct span grid_source = deferred, source = span_split(&grid_source, SEPARATOR);
    struct filter *filter = source.size > 0 ? filter_compile(source, error) : nullptr;
    struct filter *grid_filter = grid_source.size > 0 ? filter_compile_grid(grid_source, error) : nullptr;
    struct match_result match = {.has_failed = true};
    if ((filter || source.size == 0) && (grid_filter || grid_source.size == 0))
        match = match_result_evaluate(
            &(struct filter_index_entry){.filters = {[FILTER] = filter, [GRID_FILTER] = grid_filter}}, input, false,
            error);
    enum filter_result result = match.has_failed ? FILTER_FAILED : match.rejecting_filter ? FILTER_FALSE : FILTER_TRUE;
    filter_destroy(filter);
    filter_destroy(grid_filter);
    return result;
}
