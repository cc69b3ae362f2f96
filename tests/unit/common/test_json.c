#include "tests/unit/unit.h"

#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"
#include "common/lib/json/writer.h"

TEST(near_json_is_rejected_with_its_cause_and_position)
{
    static const char *const cases[][2] = {
        {"{'a': 1}", "line 1, column 2: expected a member's name in double quotes"},
        {"{\"a\": 'b'}", "column 7: strings need double quotes"},
        {"[1,\n 2,]", "line 2, column 4: expected a value"},
        {"{\"a\":1,}", "expected a member's name"},
        {"NaN", "expected a value"},
        {"1.", "ends too soon"},
        {"[1.e3]", "expected a digit"},
        {"[01]", "expected ',' or ']'"},
        {"\"a line\nbreak, far into it\"", "must be escaped"},
        {"\"overlong \xc0\xaf in a long string\"", "not UTF-8"},
        {"\"\xed\xa0\x80\"", "not UTF-8"},
        {"\"\\x\"", "unknown escape"},
        {"\"\\u12g4\"", "four hexadecimal digits"},
        {"{} {}", "more text follows"},
        {"\xff\xfe{", "not UTF-8"},
        {"", "empty"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        assert_null(json_validate(span_of(cases[i][0]), &error).data);
        if (!strstr(error.text, cases[i][1]))
            fail_msg("%s gave: %s", cases[i][0], error.text);
    }
}

TEST(nesting_stops_at_the_limit)
{
    for (size_t depth = JSON_MAX_DEPTH; depth <= JSON_MAX_DEPTH + 1; depth++) {
        AUTO_BUFFER text = {};
        for (size_t i = 0; i < 2 * depth; i++)
            buffer_add_byte(&text, i < depth ? '[' : ']');
        assert_int_equal(json_validate(buffer_span(&text), nullptr).data != nullptr, depth == JSON_MAX_DEPTH);
    }
}

TEST(members_are_found_in_place)
{
    struct span value = json_validate(
        SPAN("\xef\xbb\xbf {\"a\": 1.0, \"s\": \"}\\\"\", \"\\u0062\": {\"c\": [1, {\"d\": 2}]}, \"a\": 10e3 }\r\n"),
        nullptr);
    assert_span(json_get_member(value, SPAN("a")), "10e3");
    assert_span(json_get_path(value, SPAN("b.c")), "[1, {\"d\": 2}]");
    assert_null(json_get_path(value, SPAN("b.c.d")).data);
    assert_true(json_is_text(json_get_member(value, SPAN("s")), SPAN("}\"")));
}

TEST(strings_round_trip)
{
    AUTO_BUFFER quoted = {}, scratch = {};
    const struct span text = SPAN("a\"\\/\n\0\x01 \xf0\x9f\x8e\x89");
    json_add_string(&quoted, text);
    assert_true(span_equals(json_get_text(json_validate(buffer_span(&quoted), nullptr), &scratch), text));
    assert_span(json_get_text(SPAN("\"\\ud836\\udc00 \\ud800\""), &scratch), "\xf0\x9d\xa0\x80 \xef\xbf\xbd");
    buffer_clear(&quoted);
    json_add_string(&quoted, SPAN("\xff"));
    assert_span(buffer_span(&quoted), "\"\\ufffd\"");
}

TEST(the_writer_separates_members_and_elements)
{
    AUTO_BUFFER out = {};
    json_write_raw(&out, nullptr, "{");
    json_write_member(&out, SPAN("\"\\u0061\""), SPAN("[ ]"));
    json_write_value(&out, "empty", SPAN_ABSENT);
    json_write_raw(&out, "items", "[");
    json_write_text(&out, nullptr, SPAN("{"));
    json_write_value(&out, nullptr, SPAN("1.0"));
    json_write_close(&out, "]}");
    assert_span(buffer_span(&out), "{\"\\u0061\":[ ],\"empty\":null,\"items\":[\"{\",1.0]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(near_json_is_rejected_with_its_cause_and_position),
        cmocka_unit_test(nesting_stops_at_the_limit),
        cmocka_unit_test(members_are_found_in_place),
        cmocka_unit_test(strings_round_trip),
        cmocka_unit_test(the_writer_separates_members_and_elements),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
