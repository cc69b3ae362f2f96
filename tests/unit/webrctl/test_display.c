/* Parsing and formatting of times, and table layout. */
#include <locale.h>

#include "common/lib/base/clock.h"
#include "tests/unit/unit.h"
#include "webrctl/text_table.h"
#include "webrctl/time_argument.h"

#define NOW INT64_C(1893456000000) /* 2030-01-01T00:00:00Z */

TEST(time_arguments_are_parsed_in_every_format)
{
    const struct {
        const char *text;
        int64_t ago_ms;
    } cases[] = {{"15m", 15 * MINUTE_MS},
                 {"1d", DAY_MS},
                 {"2029-12-31", DAY_MS},
                 {"2029-12-31 23:30", 30 * MINUTE_MS},
                 {"2030-01-01T00:00:00+01:00", HOUR_MS},
                 {"1893455999", SECOND_MS},
                 {"1893455999999", 1},
                 {"2029-12-31T23:59:59.7509Z", 250},
                 {"0", NOW}};
    int64_t wall_ms;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(time_argument_parse(cases[i].text, false, NOW, &wall_ms));
        assert_int_equal(NOW - wall_ms, cases[i].ago_ms);
    }
    assert_true(time_argument_parse("2029-12-31", true, NOW, &wall_ms));
    assert_int_equal(NOW - wall_ms, 1);
    const char *const rejected[] = {"15", "2030", "soon", "2030-13-01", "31/12/2029", "9999999999999999999"};
    for (size_t i = 0; i < COUNT_OF(rejected); i++)
        assert_false(time_argument_parse(rejected[i], false, NOW, &wall_ms));
}

TEST(times_are_formatted_relative_to_now)
{
    const int64_t offsets_ms[] = {-999, -90 * SECOND_MS, -47 * HOUR_MS, -3 * DAY_MS, 5 * MINUTE_MS};
    AUTO_BUFFER text = {};
    for (size_t i = 0; i < COUNT_OF(offsets_ms); i++) {
        time_argument_add_relative(&text, NOW + offsets_ms[i], NOW);
        buffer_add_byte(&text, ';');
    }
    assert_string_equal(buffer_text(&text), "now;90s ago;47h ago;3d ago;in 5m;");
}

TEST(a_table_lines_up_wide_and_escaped_text_and_cuts_its_last_column)
{
    static const struct text_table_column columns[] = {{"NAME", "name", nullptr}, {"WHY", "stuck.why", nullptr}, {}};
    struct text_table table = {.columns = columns};
    AUTO_BUFFER text = {};
    setlocale(LC_CTYPE, "C.UTF-8");
    text_table_add_row(&table, SPAN("{\"name\":\"\\u65e5\\u672c\\u8a9e\",\"stuck\":null}"));
    text_table_add_row(
        &table, SPAN("{\"name\":\"a\\u0000\",\"stuck\":{\"why\":\"one\\r\\n  two three four five six seven\"}}"));
    text_table_finish(&table, &text, 40);
    assert_string_equal(buffer_text(&text), "NAME    WHY\n"
                                            "\u65e5\u672c\u8a9e  -\n"
                                            "a\\x00   one two three four five six s...\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(time_arguments_are_parsed_in_every_format),
        cmocka_unit_test(times_are_formatted_relative_to_now),
        cmocka_unit_test(a_table_lines_up_wide_and_escaped_text_and_cuts_its_last_column),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
