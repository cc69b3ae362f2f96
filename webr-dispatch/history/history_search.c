#include "webr-dispatch/history/history_search.h"

#include "common/core/event/pattern.h"
#include "common/lib/base/headers.h"
#include "common/lib/http/redaction.h"
#include "webr-dispatch/history/preview.h"

struct search_state {
    const struct history_search *search;
    struct history_db *db;
    struct filter_input *filter_input;
    struct preview_search text;
    struct buffer headers;
    bool has_outcome;
};

static bool check_outcome_kind(void *context, const struct skip_index *skip_index)
{
    struct search_state *state = context;
    char kind;
    state->has_outcome |=
        skip_index_may_have(skip_index, FACET_KIND, chunk_make_kind_key(state->search->criteria.outcome, &kind));
    return false;
}

static bool may_have_outcome(struct search_state *state, struct extent times)
{
    state->has_outcome = false;
    history_db_scan(state->db, &(struct history_scan){SERIES_RECORDS, .times = times, .may_match = check_outcome_kind,
                                                      .context = state});
    return state->has_outcome;
}

static bool may_have_key(const struct skip_index *skip_index, enum facet facet, struct span key)
{
    return !key.data || skip_index_may_have(skip_index, facet, key);
}

static bool may_match_segment(void *context, const struct skip_index *skip_index)
{
    struct search_state *state = context;
    const struct search_criteria *criteria = &state->search->criteria;
    return may_have_key(skip_index, FACET_ID, criteria->id) &&
           may_have_key(skip_index, FACET_DIGEST, criteria->digest) &&
           may_have_key(skip_index, FACET_PUBLISHER, criteria->publisher) &&
           may_have_key(skip_index, FACET_DESTINATION, criteria->destination) &&
           (!criteria->is_unmatched || skip_index_may_have(skip_index, FACET_UNMATCHED, SPAN(""))) &&
           skip_index->sequences.max >= criteria->sequences.min &&
           skip_index->sequences.min <= criteria->sequences.max &&
           (!criteria->pattern.data || skip_index_has_name(skip_index, criteria->pattern)) &&
           (!criteria->outcome || may_have_outcome(state, skip_index->times));
}

static bool matches_optional(struct span expected, struct span actual)
{
    return !expected.data || span_equals(expected, actual);
}

static bool has_destination(struct span matches, struct span destination)
{
    for (struct header match; headers_next(&matches, &match);)
        if (span_equals(match.value, destination))
            return true;
    return false;
}

static bool matches_metadata(const struct search_criteria *criteria, const struct stored_event *stored)
{
    const struct event *event = &stored->event;
    return matches_optional(criteria->id, event->id) && matches_optional(criteria->digest, event->digest) &&
           matches_optional(criteria->publisher, event->publisher) &&
           extent_contains(criteria->times, event->accepted_ms) &&
           extent_contains(criteria->sequences, (int64_t)event->position.sequence) &&
           (!criteria->is_unmatched || stored->matches.size == 0) &&
           (!criteria->destination.data || has_destination(stored->matches, criteria->destination)) &&
           (!criteria->pattern.data || pattern_matches(criteria->pattern, event->name));
}

static bool matches_contents(struct search_state *state, const struct event *event)
{
    const struct search_criteria *criteria = &state->search->criteria;
    if (!preview_search_matches(&state->text, event))
        return false;
    if (!criteria->filter)
        return true;
    struct error ignored;
    filter_input_set(state->filter_input, event->headers, event->body);
    return filter_test(criteria->filter, state->filter_input, &ignored) == FILTER_TRUE;
}

/* Anyone with a callback's URL can post a result, and older events may have credential headers. Both are redacted
 * before the criteria are tested, since a filter could reveal them. */
static struct span redact_headers(struct search_state *state, struct span headers)
{
    state->headers.size = 0;
    for (struct header header; headers_next(&headers, &header);)
        headers_add(&state->headers, header.name,
                    span_equals_any_case(header.name, SPAN("CallbackURL")) ||
                            redaction_is_credential_header(header.name)
                        ? SPAN(HIDDEN_VALUE)
                        : header.value);
    return buffer_span(&state->headers);
}

static bool visit_event(void *context, int64_t number, struct span item)
{
    struct search_state *state = context;
    const struct history_search *search = state->search;
    struct stored_event stored;
    if (!chunk_read_event(item, &stored) || !matches_metadata(&search->criteria, &stored))
        return true;
    if (search->keeps_secrets && chunk_is_erased(&stored.event))
        return true;
    if (!search->keeps_secrets)
        stored.event.headers = redact_headers(state, stored.event.headers);
    return !matches_contents(state, &stored.event) || search->found(search->context, number, &stored);
}

bool history_search_run(struct history_search *search, struct history_db *db, int64_t deadline_ms)
{
    const struct search_criteria *criteria = &search->criteria;
    struct search_state state = {search, db, .filter_input = criteria->filter ? filter_input_create() : nullptr,
                                 .text = preview_search_create(criteria->text, criteria->matches_whole_numbers)};
    struct history_scan scan = {SERIES_EVENTS, search->is_backward, search->position, criteria->times,
                                deadline_ms,   may_match_segment,   visit_event,      &state};
    bool is_at_end = history_db_scan(db, &scan);
    search->position = scan.position;
    filter_input_destroy(state.filter_input);
    buffer_free(&state.headers);
    preview_search_free(&state.text);
    return is_at_end;
}
