/* The outbox's parts that need no broker. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <unistd.h>

#include "common/core/event/pack.h"
#include "common/lib/base/memory.h"
#include "gerouter/outbox/commit_waiters.h"
#include "gerouter/outbox/outbox_db.h"
#include "gerouter/outbox/outbox_paths.h"

static void add_batch(struct outbox_batches *batches, int64_t number, size_t body_size)
{
    static const char zeros[PACK_FULL_SIZE];
    struct outbox_batch *batch = outbox_batch_create(number);
    outbox_batch_add(
        batch, &(struct submission){.event = {.position.sequence = (uint64_t)number, .body = {zeros, body_size}}});
    TAILQ_INSERT_TAIL(batches, batch, link);
}

static void remove_store(const char *directory)
{
    assert_int_equal(chdir(directory), 0);
    assert_int_equal(remove("lock") | remove("outbox.db") | remove(directory), 0);
}

static void batches_come_back_in_order_with_small_ones_joined(void **)
{
    char directory[] = "/tmp/webr-outbox-XXXXXX";
    struct outbox_db *store = outbox_db_open(mkdtemp(directory), &(struct damage){}, nullptr);
    assert_null(outbox_db_open(directory, &(struct damage){}, nullptr));
    struct outbox_db_change change = {.has_bookmark = true};
    TAILQ_INIT(&change.added);
    buffer_add_text(&change.bookmark, "here");
    for (int number = 1; number <= 6; number++)
        add_batch(&change.added, number, number == 4 ? PACK_FULL_SIZE : 10);
    assert_true(outbox_db_write(store, &change, nullptr));
    outbox_batches_clear(&change.added);
    assert_true(outbox_db_write(store, &(struct outbox_db_change){.delete_through = 1}, nullptr));
    struct outbox_db_contents contents = outbox_db_get_contents(store);
    outbox_db_close(store);

    store = outbox_db_open(directory, &(struct damage){}, nullptr);
    assert_int_equal(outbox_db_get_contents(store).event_count, 5);
    assert_int_equal(outbox_db_get_contents(store).size, contents.size);
    assert_int_equal(outbox_db_get_contents(store).last_number, 6);
    assert_true(span_equals(outbox_db_get_bookmark(store), SPAN("here")));

    assert_true(outbox_db_read(store, 1, &change.added, nullptr));
    const struct outbox_batch *joined = TAILQ_FIRST(&change.added);
    assert_null(TAILQ_NEXT(joined, link));
    assert_int_equal(joined->number, 4);
    struct span records = buffer_span(&joined->records);
    uint64_t expected = 2;
    for (struct submission submission; outbox_batch_next(&records, &submission); expected++)
        assert_int_equal(submission.event.position.sequence, expected);
    assert_int_equal(expected, 5);

    outbox_batches_clear(&change.added);
    buffer_free(&change.bookmark);
    outbox_db_close(store);
    remove_store(directory);
}

static void record_result(void *results, const char *rejection, uint64_t first_sequence)
{
    buffer_format(results, "%ju:%s ", (uintmax_t)first_sequence, rejection ? rejection : "safe");
}

static void a_submission_is_answered_whole_and_in_order(void **)
{
    AUTO_BUFFER results = {};
    struct commit_waiters waiters = STAILQ_HEAD_INITIALIZER(waiters);
    for (uint64_t first = 1; first <= 5; first += 2)
        commit_waiters_add(&waiters, &(struct commit_waiter){.first_sequence = first,
                                                             .last_sequence = first + 1,
                                                             .done = record_result,
                                                             .context = &results});
    commit_waiters_notify(&waiters, 1);
    assert_string_equal(buffer_text(&results), "");
    commit_waiters_refuse(&waiters, 3, "no");
    commit_waiters_notify(&waiters, 3);
    assert_string_equal(buffer_text(&results), "1:safe 3:no 5:no ");
}

static void a_gerrit_name_cannot_escape_its_directory_or_collide(void **)
{
    static const char *const cases[][2] = {{"review.example-1", "review.example-1"},
                                           {"../x", "%2E.%2Fx"},
                                           {OUTBOX_LISTENER_NAME, "%40http"},
                                           {"%40http", "%2540http"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *name = outbox_paths_escape_name(cases[i][0]);
        assert_string_equal(name, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batches_come_back_in_order_with_small_ones_joined),
        cmocka_unit_test(a_submission_is_answered_whole_and_in_order),
        cmocka_unit_test(a_gerrit_name_cannot_escape_its_directory_or_collide),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
