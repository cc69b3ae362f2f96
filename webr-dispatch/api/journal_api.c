/* journal_api.c: lists the history's journal records: delivery outcomes, with long polling, and incidents. */
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/api/event_json.h"
#include "webr-dispatch/api/operations_api.h"
#include "webr-dispatch/history/event_names.h"

enum { DEFAULT_LATEST_COUNT = 20, MAX_WAIT_S = 60, NAME_LOOKUP_TIMEOUT_MS = 20 };

static const char *const incident_names[] = {[RECORD_REFUSED] = "refused", [RECORD_QUARANTINED] = "set_aside",
                                             [RECORD_GAP] = "gap",         [RECORD_GERRIT] = "gerrit",
                                             [RECORD_LOST] = "lost",       [RECORD_DAMAGED] = "damaged"};

struct record_listing {
    struct admin_call *call;
    enum record_kind first_kind, last_kind;
    struct span destination;
    struct extent times;
    int64_t position; /* 0 selects the latest records */
    size_t limit;
    int64_t wait_until_ms;
    uint64_t seen_batch_count;
    struct chunk found;
    int64_t last_found_number;
    struct buffer out;
};

static bool may_contain_match(void *context, const struct skip_index *skip_index)
{
    const struct record_listing *listing = context;
    char key;
    if (listing->destination.data && !skip_index_may_have(skip_index, FACET_DESTINATION, listing->destination))
        return false;
    for (enum record_kind kind = listing->first_kind; kind <= listing->last_kind; kind++)
        if (skip_index_may_have(skip_index, FACET_KIND, chunk_make_kind_key(kind, &key)))
            return true;
    return false;
}

static bool collect_record(void *context, int64_t number, struct span item)
{
    struct record_listing *listing = context;
    struct record record;
    if (record_decode(item, &record) && record.kind >= listing->first_kind && record.kind <= listing->last_kind &&
        (!listing->destination.data || span_equals(record.destination, listing->destination)) &&
        (record.until_ms > record.at_ms ? record.until_ms : record.at_ms) >= listing->times.min &&
        record.at_ms <= listing->times.max) {
        chunk_add_record(&listing->found, &record);
        listing->last_found_number = number;
    }
    return listing->found.count < listing->limit;
}

/* Advances `listing->position`, and returns whether the scan reached the end. */
static bool scan_records(struct record_listing *listing, struct history_db *db, bool is_backward, int64_t deadline_ms)
{
    struct history_scan scan = {SERIES_RECORDS, is_backward,       listing->position, EXTENT_ALL,
                                deadline_ms,    may_contain_match, collect_record,    listing};
    listing->found.bytes.size = listing->found.count = 0;
    bool is_at_end = history_db_scan(db, &scan);
    listing->position = is_at_end && !is_backward ? history_db_get_end(db, SERIES_RECORDS) : scan.position;
    return is_at_end;
}

static void add_outcomes(struct record_listing *listing, struct history_db *db, int64_t deadline_ms)
{
    struct event_names names = {};
    struct record record;
    for (struct span remaining = buffer_span(&listing->found.bytes), item; chunk_read_next_item(&remaining, &item);)
        if (record_decode(item, &record))
            event_names_request(&names, &record);
    event_names_find(&names, db, deadline_ms);
    for (struct span remaining = buffer_span(&listing->found.bytes), item; chunk_read_next_item(&remaining, &item);) {
        record_decode(item, &record);
        json_write_raw(&listing->out, nullptr, "{");
        event_json_add_outcome(&listing->out, &record);
        json_write_text(&listing->out, "subscriber", record.destination);
        json_write_text(&listing->out, "subscription", record.route);
        json_write_text(&listing->out, "event_id", record.occurrence_id);
        json_write_text_or_null(&listing->out, "event", event_names_get(&names, record.occurrence_id));
        json_write_close(&listing->out, "}");
    }
    event_names_free(&names);
}

static bool read_outcomes(void *context, struct history_db *db, int64_t deadline_ms)
{
    struct record_listing *listing = context;
    if (listing->position == 0) {
        listing->position = INT64_MAX;
        scan_records(listing, db, true, deadline_ms);
        listing->position =
            listing->found.count > 0 ? listing->last_found_number : history_db_get_end(db, SERIES_RECORDS);
    }
    scan_records(listing, db, false, deadline_ms);
    json_write_raw(&listing->out, nullptr, "{\"items\":[");
    add_outcomes(listing, db, deadline_ms + NAME_LOOKUP_TIMEOUT_MS);
    operations_write_page_end(&listing->out, listing->position);
    if (listing->position < history_db_get_end(db, SERIES_RECORDS))
        listing->wait_until_ms = 0;
    return true;
}

static void query_outcomes(void *context, bool);

static void send_listing(void *context, bool is_complete)
{
    struct record_listing *listing = context;
    struct operations *ops = listing->call->context;
    int64_t wait_ms = listing->wait_until_ms - clock_get_steady_ms();
    buffer_free(&listing->found.bytes);
    if (!is_complete || listing->found.count > 0 || wait_ms <= 0 || ops->is_draining) {
        operations_reply_to_query(listing->call, is_complete, &listing->out);
        return;
    }
    buffer_free(&listing->out);
    waiters_add(ops->waiters, OUTCOMES_WAIT_KEY, listing->seen_batch_count == ops->batch_count ? wait_ms : 0,
                query_outcomes, listing);
}

static void query_outcomes(void *context, bool)
{
    struct record_listing *listing = context;
    struct operations *ops = listing->call->context;
    listing->seen_batch_count = ops->batch_count;
    history_run_query(ops->history, &(struct history_query){read_outcomes, send_listing, listing});
}

static void list_outcomes(struct admin_call *call)
{
    if (!operations_require_history(call))
        return;
    struct api_args args = {.call = call};
    struct record_listing *listing = arena_new(&call->arena, sizeof *listing);
    int64_t wait_s = api_args_get_number(&args, "wait", 0, (struct extent){0, MAX_WAIT_S});
    *listing = (struct record_listing){.call = call,
                                       .first_kind = RECORD_DELIVERED,
                                       .last_kind = RECORD_DUPLICATE,
                                       .destination = api_args_get_text(&args, "subscriber"),
                                       .times = EXTENT_ALL,
                                       .position = api_args_get_number(&args, "cursor", 0, EXTENT_ALL),
                                       .limit = api_args_get_limit(&args),
                                       .wait_until_ms = clock_get_steady_ms() + wait_s * SECOND_MS};
    if (listing->position == 0 && !api_args_get_text(&args, "limit").data)
        listing->limit = DEFAULT_LATEST_COUNT;
    if (api_args_validate(&args))
        query_outcomes(listing, false);
}

static void add_refusal(struct buffer *out, const struct record *record)
{
    struct span claimed_name = record->member, client = span_split(&claimed_name, ' ');
    bool is_unknown = span_equals(record->destination, SPAN(RECORD_UNKNOWN_PUBLISHER));
    json_write_number(out, "count", record->generation ? (int64_t)record->generation : 1);
    json_write_time(out, "since", record->accepted_ms);
    json_write_text_or_null(out, "client", client);
    json_write_text_or_null(out, "publisher", is_unknown ? claimed_name : record->destination);
}

static void add_incident(struct buffer *out, const struct record *record)
{
    json_write_raw(out, nullptr, "{");
    json_write_time(out, "time", record->at_ms);
    json_write_time(out, "until", record->until_ms);
    json_write_text(out, "kind", span_of(incident_names[record->kind]));
    json_write_text(out, "source", record->destination);
    json_write_text_or_null(out, "event", record->route);
    json_write_number_or_null(out, "status", record->kind == RECORD_REFUSED ? record->status : 0);
    json_write_text(out, "detail", record->detail);
    if (record->kind == RECORD_REFUSED)
        add_refusal(out, record);
    if (record->kind == RECORD_LOST) {
        json_write_number(out, "count", (int64_t)record->generation);
        json_write_time(out, "since", record->accepted_ms);
    }
    if (record->kind == RECORD_GAP || record->kind == RECORD_GERRIT)
        json_write_bool(out, record->kind == RECORD_GAP ? "caught_up" : "streaming", record->status == 1);
    json_write_close(out, "}");
}

static bool read_incidents(void *context, struct history_db *db, int64_t deadline_ms)
{
    struct record_listing *listing = context;
    bool is_at_end = scan_records(listing, db, true, deadline_ms);
    json_write_raw(&listing->out, nullptr, "{\"items\":[");
    struct record record;
    for (struct span remaining = buffer_span(&listing->found.bytes), item; chunk_read_next_item(&remaining, &item);)
        if (record_decode(item, &record))
            add_incident(&listing->out, &record);
    operations_write_page_end(&listing->out, is_at_end ? 0 : listing->position);
    return true;
}

static void read_kind(struct record_listing *listing, struct api_args *args)
{
    struct span name = api_args_get_text(args, "kind");
    for (enum record_kind kind = RECORD_REFUSED; kind <= RECORD_DAMAGED; kind++)
        if (incident_names[kind] && span_equals_any_case(name, span_of(incident_names[kind])))
            listing->first_kind = listing->last_kind = kind;
    if (name.data && listing->first_kind != listing->last_kind)
        api_args_reject(args, "kind must be refused, set_aside, gap, gerrit, lost or damaged");
}

static void list_incidents(struct admin_call *call)
{
    if (!operations_require_history(call))
        return;
    struct api_args args = {.call = call};
    struct record_listing *listing = arena_new(&call->arena, sizeof *listing);
    *listing = (struct record_listing){.call = call,
                                       .first_kind = RECORD_REFUSED,
                                       .last_kind = RECORD_DAMAGED,
                                       .destination = api_args_get_text(&args, "source"),
                                       .times = api_args_get_times(&args, "since", "until"),
                                       .position = api_args_get_number(&args, "cursor", INT64_MAX, EXTENT_ALL),
                                       .limit = api_args_get_limit(&args)};
    read_kind(listing, &args);
    if (api_args_validate(&args))
        history_run_query(((struct operations *)call->context)->history,
                          &(struct history_query){read_incidents, send_listing, listing});
}

const struct api_route journal_api_routes[] = {
    {"GET", "/api/v1/outcomes", ACCESS_VIEWER, DIALECT_NATIVE, list_outcomes,
     .summary = "Deliveries' outcomes after the cursor, oldest first, waiting for one if need be",
     .query = "subscriber, wait, limit, cursor"},
    {"GET", "/api/v1/incidents", ACCESS_VIEWER, DIALECT_NATIVE, list_incidents,
     .summary =
         "Refused publishes, events set aside or lost, damaged files, and Gerrits' gaps and streams, newest first",
     .query = "kind, source, since, until, limit, cursor"},
    {},
};
