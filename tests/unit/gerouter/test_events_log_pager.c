#include "tests/unit/unit.h"

#include "gerouter/gerrit/events_log_pager.h"

enum { ROW_COUNT = 400, ROW_LIMIT = 40, HOUR = 3600, START = 1800000000 };

/* A fake events-log plugin whose time zone changes by `shift` at `shifted_at`. Like Java, it interprets an ambiguous
 * local time as the later one. */
struct plugin {
    int64_t rows[ROW_COUNT];
    int64_t zone, shift, shifted_at;
    bool was_seen[ROW_COUNT];
};

static size_t find_first_row(const struct plugin *plugin, int64_t requested)
{
    int64_t shifted = requested - plugin->zone - plugin->shift;
    int64_t interpreted = shifted >= plugin->shifted_at ? shifted : requested - plugin->zone;
    size_t first = 0;
    while (first < ROW_COUNT && plugin->rows[first] < interpreted)
        first++;
    return first;
}

static int run_pass(struct events_log_pager *pager, struct plugin *plugin, int64_t from)
{
    int query_count = 0;
    for (events_log_pager_start(pager, from); pager->step != PAGER_DONE; query_count++) {
        assert_in_range(query_count, 0, 300);
        size_t first = find_first_row(plugin, pager->query_s);
        if (pager->step == PAGER_PROBE) {
            events_log_pager_end_probe(pager, first < ROW_COUNT ? plugin->rows[first] : 0);
            continue;
        }
        int64_t last = 0;
        for (size_t i = first; i < ROW_COUNT && i < first + ROW_LIMIT; i++) {
            plugin->was_seen[i] = true;
            last = plugin->rows[i];
        }
        events_log_pager_end_page(pager, last);
    }
    return query_count;
}

TEST(a_pass_sees_every_row_in_any_zone_and_across_daylight_saving)
{
    for (uint64_t iteration = 0; iteration < 3000; iteration++) {
        uint64_t seed = iteration;
        struct plugin plugin = {.zone = ((int64_t)get_random_below(&seed, 97) - 44) * HOUR / 4};
        plugin.shift = ((int64_t)get_random_below(&seed, 3) - 1) * HOUR;
        /* No query can start in the first occurrence of the repeated hour, so no page may fill up there. */
        uint64_t spread = plugin.shift == 0 && get_random_below(&seed, 2) ? 2 : 900;
        for (size_t i = 0; i < ROW_COUNT; i++)
            plugin.rows[i] = (i > 0 ? plugin.rows[i - 1] : START) + (int64_t)get_random_below(&seed, spread);
        plugin.shifted_at = plugin.rows[get_random_below(&seed, ROW_COUNT)];
        struct events_log_pager pager = {.has_zone = get_random_below(&seed, 2), .zone_s = plugin.zone};
        size_t from = get_random_below(&seed, ROW_COUNT);
        run_pass(&pager, &plugin, plugin.rows[from]);
        for (size_t i = from; i < ROW_COUNT; i++)
            if (!plugin.was_seen[i])
                fail_msg("round %d missed row %zu", (int)iteration, i);
    }
}

TEST(a_second_that_fills_a_page_does_not_hide_later_rows)
{
    struct plugin plugin = {};
    for (size_t i = 0; i < ROW_COUNT; i++)
        plugin.rows[i] = START + (i == ROW_COUNT - 1);
    assert_in_range(run_pass(&(struct events_log_pager){}, &plugin, START), 1, 10);
    assert_true(plugin.was_seen[ROW_COUNT - 1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pass_sees_every_row_in_any_zone_and_across_daylight_saving),
        cmocka_unit_test(a_second_that_fills_a_page_does_not_hide_later_rows),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
