#include "tests/unit/unit.h"

#include "common/lib/base/memory.h"
#include "webr-dispatch/history/event_trace.h"

enum { EVENT_COUNT = 5000, START_MS = 1000000 };

static struct history_db *open_database(const char *directory)
{
    AUTO_FREE char *path = memory_format("%s/history.db", directory);
    struct history_db *db = history_db_open(path, nullptr);
    assert_non_null(db);
    return db;
}

/* Event N is accepted N milliseconds after START_MS. It matches one route, where every hundredth event is
 * dead-lettered. */
static void add_event(struct chunk *events, struct chunk *records, uint64_t number)
{
    struct event_position position = {7, number};
    struct occurrence_id id = occurrence_id_from_position(position);
    struct delivery delivery = {.event = {.id = occurrence_id_span(&id),
                                          .digest = occurrence_id_span(&id),
                                          .position = position,
                                          .accepted_ms = START_MS + (int64_t)number,
                                          .name = span_of(number == 1234 ? "Rare.Event" : "Common.Event")},
                                .route = SPAN("ci/all")};
    struct route_match match = {.destination = &(struct destination){.name = "ci"}, .route = delivery.route};
    chunk_add_event(events, &delivery.event, &match, 1);
    struct record record = record_from_delivery(number % 100 ? RECORD_DELIVERED : RECORD_DEAD, SPAN("ci"), &delivery);
    chunk_add_record(records, &record);
}

static void append_chunk(struct history_db *db, enum series series, struct chunk *chunk, uint64_t last_number)
{
    assert_true(history_db_append(db, series, chunk, START_MS + (int64_t)last_number, nullptr));
    buffer_free(&chunk->bytes);
    chunk->count = 0;
}

/* Appends chunks of random size, and reopens the database at random. */
static struct history_db *create_filled_database(const char *directory)
{
    struct history_db *db = open_database(directory);
    struct chunk events = {}, records = {};
    uint64_t seed = 1;
    for (uint64_t number = 1; number <= EVENT_COUNT; number++) {
        add_event(&events, &records, number);
        if (get_random_below(&seed, 40) > 0 && number < EVENT_COUNT)
            continue;
        append_chunk(db, SERIES_RECORDS, &records, number);
        append_chunk(db, SERIES_EVENTS, &events, number);
        assert_true(history_db_commit(db, SPAN("mark"), nullptr));
        if (get_random_below(&seed, 30) == 0) {
            history_db_close(db);
            db = open_database(directory);
        }
    }
    return db;
}

struct found_events {
    int64_t first, last, count, max_count;
};

static bool collect_event(void *context, int64_t number, const struct stored_event *stored)
{
    struct found_events *found = context;
    assert_int_equal(number, stored->event.position.sequence);
    found->first = found->count == 0 ? number : found->first;
    found->last = number;
    return ++found->count != found->max_count;
}

static struct found_events run_search(struct history_db *db, struct search_criteria criteria, bool is_backward)
{
    struct found_events found = {};
    struct history_search search = {criteria, is_backward, is_backward ? INT64_MAX : 1, .found = collect_event,
                                    .context = &found};
    /* The search is interrupted repeatedly, by its callback and by an expired deadline. */
    do
        found.max_count = found.count + 97;
    while (!history_search_run(&search, db, 1));
    return found;
}

static void assert_finds(struct history_db *db, struct search_criteria criteria, int64_t first, int64_t last)
{
    struct found_events forward = run_search(db, criteria, false), backward = run_search(db, criteria, true);
    assert_int_equal(forward.count, last - first + 1);
    assert_int_equal(backward.count, forward.count);
    assert_true(forward.count == 0 ||
                (forward.first == first && forward.last == last && backward.first == last && backward.last == first));
}

static void a_search_finds_each_event_once_in_either_direction(void **state)
{
    struct history_db *db = create_filled_database(*state);
    assert_finds(db, SEARCH_CRITERIA_NONE, 1, EVENT_COUNT);
    struct search_criteria criteria = SEARCH_CRITERIA_NONE;
    criteria.pattern = SPAN("rare.#");
    assert_finds(db, criteria, 1234, 1234);
    uint64_t seed = 2;
    for (int i = 0; i < 20; i++) {
        int64_t first = 1 + (int64_t)get_random_below(&seed, EVENT_COUNT / 2),
                last = first + (int64_t)get_random_below(&seed, 2000);
        assert_finds(db,
                     (struct search_criteria){.times = {START_MS + first, START_MS + last}, .sequences = EXTENT_ALL},
                     first, last);
        assert_finds(db, (struct search_criteria){.times = EXTENT_ALL, .sequences = {first, last}}, first, last);
    }
    history_db_close(db);
}

static void a_trace_joins_an_event_with_its_outcome(void **state)
{
    struct history_db *db = create_filled_database(*state);
    for (uint64_t number = 50; number <= EVENT_COUNT; number += 150) {
        struct occurrence_id id = occurrence_id_from_position((struct event_position){7, number});
        struct event_trace trace;
        event_trace_find(&trace, db, occurrence_id_span(&id));
        assert_int_equal(trace.outcome->number, number);
        assert_int_equal(event_outcome_get_state(trace.outcome),
                         number % 100 ? DELIVERY_STATE_DELIVERED : DELIVERY_STATE_DEAD);
        event_trace_free(&trace);
    }
    history_db_close(db);
}

static void trimming_removes_the_oldest_and_never_reuses_a_number(void **state)
{
    struct history_db *db = create_filled_database(*state);
    while (history_db_trim(db, (struct history_retention){START_MS + 3000, .max_size = UINT64_MAX}, 0))
        continue;
    int64_t kept = (int64_t)history_db_get_size(db).events;
    assert_in_range(kept, 2001, 2300);
    assert_finds(db, SEARCH_CRITERIA_NONE, EVENT_COUNT - kept + 1, EVENT_COUNT);

    while (history_db_trim(db, (struct history_retention){}, 0))
        continue;
    history_db_close(db);
    db = open_database(*state);
    assert_finds(db, SEARCH_CRITERIA_NONE, 1, 0);
    struct chunk events = {}, records = {};
    add_event(&events, &records, EVENT_COUNT + 1);
    append_chunk(db, SERIES_EVENTS, &events, EVENT_COUNT);
    append_chunk(db, SERIES_RECORDS, &records, EVENT_COUNT);
    assert_finds(db, SEARCH_CRITERIA_NONE, EVENT_COUNT + 1, EVENT_COUNT + 1);
    history_db_close(db);
}

static void a_full_database_does_not_grow_when_trimming_has_no_time(void **state)
{
    struct history_db *db = open_database(*state);
    struct history_retention retention = {.max_size = 256 << 10};
    struct chunk events = {}, records = {};
    for (uint64_t number = 1; number <= EVENT_COUNT; number++) {
        add_event(&events, &records, number);
        append_chunk(db, SERIES_EVENTS, &events, number);
        append_chunk(db, SERIES_RECORDS, &records, number);
        if (number % 500 > 0)
            continue;
        assert_true(history_db_commit(db, SPAN("mark"), nullptr));
        history_db_trim(db, retention, 0);
        assert_in_range(history_db_get_size(db).bytes, 1, retention.max_size);
    }
    assert_in_range(history_db_get_size(db).events, 100, EVENT_COUNT / 2);
    history_db_close(db);
}

static void assert_state_after_record(struct event_outcome *outcome, enum record_kind kind, uint64_t generation,
                                      enum delivery_state expected)
{
    event_outcome_apply_record(outcome, &(struct record){kind, .route = SPAN("ci/all"), .generation = generation});
    assert_int_equal(event_outcome_get_state(outcome), expected);
}

TEST(an_outcome_tracks_retries_rejections_and_replays)
{
    struct event_outcome *outcome = event_outcome_create(1, &(struct stored_event){}, true);
    assert_int_equal(event_outcome_get_state(outcome), DELIVERY_STATE_UNMATCHED);
    assert_state_after_record(outcome, RECORD_FAILED, 0, DELIVERY_STATE_RETRYING);
    assert_state_after_record(outcome, RECORD_DELIVERED, 0, DELIVERY_STATE_DELIVERED);
    assert_state_after_record(outcome, RECORD_FAILED, 0, DELIVERY_STATE_DELIVERED);
    assert_state_after_record(outcome, RECORD_DEAD, 0, DELIVERY_STATE_DEAD);
    assert_state_after_record(outcome, RECORD_DELIVERED, 9, DELIVERY_STATE_DELIVERED);
    assert_state_after_record(outcome, RECORD_DUPLICATE, 0, DELIVERY_STATE_DELIVERED);
    assert_int_equal(fifo_at(&outcome->deliveries, 0)->attempts.count, 4);
    event_outcome_destroy(outcome);
}

TEST(a_settled_duplicate_ends_a_retry_whose_outcome_is_missing)
{
    struct event_outcome *outcome = event_outcome_create(1, &(struct stored_event){}, true);
    assert_state_after_record(outcome, RECORD_FAILED, 0, DELIVERY_STATE_RETRYING);
    assert_state_after_record(outcome, RECORD_DUPLICATE, 0, DELIVERY_STATE_RETRYING);
    event_outcome_apply_record(outcome, &(struct record){RECORD_DUPLICATE, .route = SPAN("ci/all"), .status = 1});
    assert_int_equal(event_outcome_get_state(outcome), DELIVERY_STATE_DUPLICATE);
    event_outcome_destroy(outcome);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        unit_test_in_directory(a_search_finds_each_event_once_in_either_direction),
        unit_test_in_directory(a_trace_joins_an_event_with_its_outcome),
        unit_test_in_directory(trimming_removes_the_oldest_and_never_reuses_a_number),
        unit_test_in_directory(a_full_database_does_not_grow_when_trimming_has_no_time),
        cmocka_unit_test(an_outcome_tracks_retries_rejections_and_replays),
        cmocka_unit_test(a_settled_duplicate_ends_a_retry_whose_outcome_is_missing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
