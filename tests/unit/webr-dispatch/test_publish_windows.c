#include "tests/unit/unit.h"

#include "common/core/event/pack.h"
#include "webr-dispatch/routing/publish_windows.h"

enum { NOW_MS = 1000 };

struct fake_destination {
    struct window_entry entry;
    size_t pack_size;
    uint64_t delivery_count;
};

static void send_pack(void *owner)
{
    struct fake_destination *destination = owner;
    publish_window_mark_sent(&destination->entry, destination->pack_size, destination->pack_size,
                             destination->delivery_count, NOW_MS);
}

static void add_destination(struct publish_window *window, struct fake_destination *destination, size_t pack_size,
                            uint64_t delivery_count)
{
    *destination = (struct fake_destination){{.owner = destination}, pack_size, delivery_count};
    publish_window_add(window, &destination->entry, NOW_MS);
}

static void a_full_window_sends_again_after_a_confirm(void **)
{
    struct publish_window window;
    publish_window_init(&window, WINDOW_ORDINARY);
    struct fake_destination first, second;
    add_destination(&window, &first, 64 << 20, 1);
    add_destination(&window, &second, 10, 1);
    assert_int_equal(publish_window_fill(&window, NOW_MS, send_pack), INT64_MAX);
    assert_true(first.entry.is_sent && !second.entry.is_sent);
    publish_window_remove(&first.entry);
    publish_window_fill(&window, NOW_MS, send_pack);
    assert_true(second.entry.is_sent);
    assert_int_equal(window.unconfirmed_bytes, 10);
    assert_int_equal(window.unconfirmed_count, 1);
}

static void only_a_busy_destination_waits_for_more_deliveries(void **)
{
    struct publish_window window;
    publish_window_init(&window, WINDOW_ORDINARY);
    struct fake_destination destinations[3], *busy = &destinations[0];
    add_destination(&window, busy, 10, 1000);
    add_destination(&window, &destinations[1], 10, 1);
    add_destination(&window, &destinations[2], PACK_FULL_SIZE, 1000);
    publish_window_fill(&window, NOW_MS, send_pack);
    for (size_t i = 0; i < COUNT_OF(destinations); i++) {
        publish_window_remove(&destinations[i].entry);
        publish_window_add(&window, &destinations[i].entry, NOW_MS);
    }
    int64_t wait_ms = publish_window_fill(&window, NOW_MS, send_pack);
    assert_true(!busy->entry.is_sent && destinations[1].entry.is_sent && destinations[2].entry.is_sent);
    assert_in_range(wait_ms, 1, 1000);
    publish_window_fill(&window, NOW_MS + wait_ms, send_pack);
    assert_true(busy->entry.is_sent);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_full_window_sends_again_after_a_confirm),
        cmocka_unit_test(only_a_busy_destination_waits_for_more_deliveries),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
