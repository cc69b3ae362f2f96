#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/core/registry/registry.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"

static enum registry_outcome apply_and_free(struct registry *registry, struct buffer *record)
{
    enum registry_outcome outcome = registry_apply(registry, buffer_span(record), &(uint64_t){});
    buffer_free(record);
    return outcome;
}

static enum registry_outcome initialize_registry(struct registry *registry, int64_t at_ms)
{
    struct buffer record = {};
    registry_encode_init(&record, crypto_get_random_number(), at_ms);
    return apply_and_free(registry, &record);
}

static enum registry_outcome apply_change(struct registry *registry, uint64_t base, int64_t id, const char *json)
{
    struct buffer record = {};
    struct registry_edit edit = {REGISTRATION_EVENT, id, span_of(json)};
    registry_encode_change(&record, &(struct registry_change){crypto_get_random_number(), base, 1000, &edit, 1});
    return apply_and_free(registry, &record);
}

static void put_entry(struct registry *registry, int64_t id, const char *json)
{
    assert_int_equal(apply_change(registry, registry_get_version(registry), id, json), REGISTRY_CHANGED);
}

static enum registry_outcome merge_snapshot(struct registry *into, const struct registry *from)
{
    struct buffer record = {};
    registry_encode_snapshot(&record, crypto_get_random_number(), from);
    return apply_and_free(into, &record);
}

static void assert_entries(const struct registry *registry, const char *expected)
{
    size_t count;
    AUTO_FREE struct registration *items = registry_list(registry, &count);
    AUTO_BUFFER text = {};
    for (size_t i = 0; i < count; i++)
        buffer_format(&text, "%s%d=%.*s", i ? " " : "", (int)items[i].id, SPAN_PRINT(items[i].json));
    assert_string_equal(buffer_text(&text), expected);
}

static void of_two_changes_on_one_version_the_first_counts(void **state)
{
    struct registry **registries = *state, *registry = registries[0];
    assert_int_equal(apply_change(registry, 0, 1, "first"), REGISTRY_CHANGED);
    assert_int_equal(apply_change(registry, 0, 1, "second"), REGISTRY_UNCHANGED);
    assert_entries(registry, "1=first");
    assert_int_equal(registry_get_version(registry), 1);
}

static void a_deleted_id_is_remembered(void **state)
{
    struct registry **registries = *state;
    put_entry(registries[0], 7, "a");
    put_entry(registries[0], 7, "");
    merge_snapshot(registries[1], registries[0]);
    assert_entries(registries[1], "");
    assert_int_equal(registry_get_last_id(registries[1], REGISTRATION_EVENT), 7);
    assert_int_equal(registry_get_version(registries[1]), 2);
}

static void the_first_initialization_sets_the_secret(void **state)
{
    struct registry **registries = *state, *registry = registries[0];
    assert_null(registry_get_secret(registry).data);
    assert_int_equal(initialize_registry(registry, 20), REGISTRY_CHANGED);
    assert_int_equal(initialize_registry(registry, 10), REGISTRY_UNCHANGED);
    assert_int_equal(registry_get_secret(registry).size, 32);
}

static void copies_of_different_ages_restore_the_newest_state_in_either_order(void **state)
{
    struct registry **registries = *state, *newer = registries[0], *older = registries[1], *stream = registries[2];
    put_entry(newer, 1, "deleted");
    put_entry(newer, 2, "old");
    merge_snapshot(older, newer);
    put_entry(newer, 1, "");
    put_entry(newer, 2, "new");

    merge_snapshot(stream, older);
    merge_snapshot(stream, newer);
    assert_entries(stream, "2=new");
    assert_true(registry_get_version(stream) >= registry_get_version(newer));
    assert_int_equal(merge_snapshot(newer, older), REGISTRY_UNCHANGED);
    assert_entries(newer, "2=new");
}

static void a_late_restore_keeps_what_was_registered_meanwhile(void **state)
{
    struct registry **registries = *state, *copy = registries[0], *stream = registries[1];
    initialize_registry(copy, 10);
    put_entry(copy, 1, "before");
    initialize_registry(stream, 20);
    put_entry(stream, 1, "meanwhile");

    assert_int_equal(merge_snapshot(stream, copy), REGISTRY_CHANGED);
    assert_int_equal(merge_snapshot(stream, copy), REGISTRY_UNCHANGED);
    assert_entries(stream, "1=meanwhile 2=before");
    assert_int_equal(registry_get_version(stream), 2);
    assert_true(span_equals(registry_get_secret(stream), registry_get_secret(copy)));
}

static void a_record_cut_within_an_entry_changes_nothing(void **state)
{
    struct registry **registries = *state, *registry = registries[0];
    struct buffer record = {};
    struct registry_edit edits[] = {{REGISTRATION_EVENT, 1, SPAN("whole")}, {REGISTRATION_EVENT, 2, SPAN("cut")}};
    registry_encode_change(&record, &(struct registry_change){1, 0, 1000, edits, 2});
    record.size--;
    assert_int_equal(apply_and_free(registry, &record), REGISTRY_UNREADABLE);
    assert_int_equal(registry_apply(registry, SPAN("WEBRREG\2"), &(uint64_t){}), REGISTRY_UNREADABLE);
    assert_entries(registry, "");
}

enum { REGISTRY_COUNT = 3 };

static int create_registries(void **state)
{
    struct registry **registries = *state = calloc(REGISTRY_COUNT, sizeof(struct registry *));
    for (size_t i = 0; registries && i < REGISTRY_COUNT; i++)
        registries[i] = registry_create();
    return !registries;
}

static int destroy_registries(void **state)
{
    for (size_t i = 0; i < REGISTRY_COUNT; i++)
        registry_destroy(((struct registry **)*state)[i]);
    free(*state);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create_registries, destroy_registries)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(of_two_changes_on_one_version_the_first_counts),
        TEST(a_deleted_id_is_remembered),
        TEST(the_first_initialization_sets_the_secret),
        TEST(copies_of_different_ages_restore_the_newest_state_in_either_order),
        TEST(a_late_restore_keeps_what_was_registered_meanwhile),
        TEST(a_record_cut_within_an_entry_changes_nothing),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
