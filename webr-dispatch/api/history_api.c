/* history_api.c: lists the history's events, one page at a time. */
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/api/drained_destinations.h"
#include "webr-dispatch/api/event_json.h"
#include "webr-dispatch/api/operations_api.h"
#include "webr-dispatch/history/event_trace.h"

/* An event's state is known only after a join with its outcomes, which is done in batches. */
enum { STATE_FILTER_BATCH_SIZE = 1000 };

struct history_page {
    struct admin_call *call;
    struct history_search search;
    struct filter *filter;
    enum delivery_state state; /* DELIVERY_STATE_COUNT matches any state */
    size_t remaining_count;
    event_outcome_fifo candidates;
    struct drained_destinations drained;
    struct buffer out;
};

static bool collect_candidate(void *context, int64_t number, const struct stored_event *stored)
{
    struct history_page *page = context;
    struct event_outcome *outcome = event_outcome_create(number, stored, false);
    if (page->search.criteria.destination.data)
        event_outcome_select_destination(outcome, page->search.criteria.destination);
    *fifo_push(&page->candidates) = outcome;
    bool filters_by_state = page->state != DELIVERY_STATE_COUNT && page->state != DELIVERY_STATE_UNMATCHED;
    return page->candidates.count < (filters_by_state ? STATE_FILTER_BATCH_SIZE : page->remaining_count);
}

/* Returns false if some candidates did not fit in the page; the search then resumes at the first of them. */
static bool add_candidates(struct history_page *page)
{
    bool have_all_fit = true;
    for (struct event_outcome **first; (first = fifo_at(&page->candidates, 0)); fifo_pop(&page->candidates)) {
        struct event_outcome *outcome = *first;
        drained_destinations_apply(&page->drained, outcome);
        if (page->remaining_count == 0 && have_all_fit) {
            page->search.position = outcome->number;
            have_all_fit = false;
        } else if (page->remaining_count > 0 &&
                   (page->state == DELIVERY_STATE_COUNT || page->state == event_outcome_get_state(outcome))) {
            json_write_raw(&page->out, nullptr, "{");
            event_json_add_members(&page->out, outcome);
            json_write_close(&page->out, "}");
            page->remaining_count--;
        }
        event_outcome_destroy(outcome);
    }
    return have_all_fit;
}

static bool fill_page(void *context, struct history_db *db, int64_t deadline_ms)
{
    struct history_page *page = context;
    bool is_at_end;
    json_write_raw(&page->out, nullptr, "{\"items\":[");
    do {
        is_at_end = history_search_run(&page->search, db, deadline_ms);
        event_trace_join_records(db, &page->candidates);
        is_at_end &= add_candidates(page);
    } while (!is_at_end && page->remaining_count > 0 && clock_get_steady_ms() <= deadline_ms);
    operations_write_page_end(&page->out, is_at_end ? 0 : page->search.position);
    return true;
}

static void send_page(void *context, bool is_complete)
{
    struct history_page *page = context;
    filter_destroy(page->filter);
    fifo_free(&page->candidates);
    drained_destinations_free(&page->drained);
    operations_reply_to_query(page->call, is_complete, &page->out);
}

static void read_state(struct history_page *page, struct api_args *args)
{
    static const enum record_kind record_kinds[DELIVERY_STATE_COUNT] = {[DELIVERY_STATE_DUPLICATE] = RECORD_DUPLICATE,
                                                                        [DELIVERY_STATE_DROPPED] = RECORD_DROPPED,
                                                                        [DELIVERY_STATE_DELIVERED] = RECORD_DELIVERED,
                                                                        [DELIVERY_STATE_RETRYING] = RECORD_FAILED,
                                                                        [DELIVERY_STATE_DEAD] = RECORD_DEAD};
    struct span name = api_args_get_text(args, "state");
    while (page->state < DELIVERY_STATE_COUNT &&
           !span_equals_any_case(name, span_of(delivery_state_get_name(page->state))))
        page->state++;
    page->search.criteria.is_unmatched = page->state == DELIVERY_STATE_UNMATCHED;
    if (page->state < DELIVERY_STATE_COUNT)
        page->search.criteria.outcome = record_kinds[page->state];
    else if (name.data)
        api_args_reject(args,
                        "state must be unmatched, waiting, retrying, delivered, dead, dropped, duplicate or unknown");
}

static void list_events(struct admin_call *call)
{
    if (!operations_require_history(call))
        return;
    struct api_args args = {.call = call};
    struct history_page *page = arena_new(&call->arena, sizeof *page);
    *page = (struct history_page){.call = call, .remaining_count = api_args_get_limit(&args)};
    page->search = (struct history_search){.criteria = {.publisher = api_args_get_text(&args, "publisher"),
                                                        .destination = api_args_get_text(&args, "subscriber"),
                                                        .pattern = api_args_get_text(&args, "event"),
                                                        .text = api_args_get_text(&args, "text"),
                                                        .matches_whole_numbers = true,
                                                        .times = api_args_get_times(&args, "since", "until"),
                                                        .sequences = EXTENT_ALL},
                                           .is_backward = true,
                                           .position = api_args_get_number(&args, "cursor", INT64_MAX, EXTENT_ALL),
                                           .found = collect_candidate,
                                           .context = page};
    read_state(page, &args);
    struct span filter = api_args_get_text(&args, "filter");
    struct error error;
    if (!api_args_validate(&args))
        return;
    if (filter.data && !(page->search.criteria.filter = page->filter = filter_compile(filter, &error))) {
        admin_call_fail(call, 400, "filter: %s", error.text);
        return;
    }
    struct operations *ops = call->context;
    drained_destinations_collect(&page->drained, ops);
    history_run_query(ops->history, &(struct history_query){fill_page, send_page, page});
}

const struct api_route history_api_routes[] = {
    {"GET", "/api/v1/history", ACCESS_VIEWER, DIALECT_NATIVE, list_events, .summary = "Events, newest first",
     .query = "event, publisher, subscriber, text, filter, state, since, until, limit, cursor"},
    {},
};
