/* Event Grid's filter object. JSON is written here with single quotes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/core/filter/filter.h"
#include "common/lib/base/memory.h"

/* The caller frees the result. */
static char *make_json(const char *text)
{
    char *json = memory_copy_text(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return json;
}

static struct filter *compile_filter(const char *text, struct error *error)
{
    AUTO_FREE char *json = make_json(text);
    struct filter *filter = filter_compile_grid(span_of(json), error);
    return filter;
}

/* `explanation` may be NULL. */
static void assert_explained(const char *text, const char *envelope, bool is_match, struct buffer *explanation)
{
    struct error error;
    struct filter *filter = compile_filter(text, &error);
    if (!filter)
        fail_msg("%s: %s", text, error.text);
    AUTO_FREE char *json = make_json(envelope);
    struct filter_input *input = filter_input_create();
    filter_input_set(input, SPAN_ABSENT, SPAN("{}"));
    filter_input_set_envelope(input, span_of(json));
    if (filter_test(filter, input, nullptr) != (is_match ? FILTER_TRUE : FILTER_FALSE))
        fail_msg("%s should %s %s", text, is_match ? "match" : "miss", envelope);
    if (explanation)
        filter_explain(filter, input, explanation);
    filter_input_destroy(input);
    filter_destroy(filter);
}

static void assert_result(const char *text, const char *envelope, bool is_match)
{
    assert_explained(text, envelope, is_match, nullptr);
}

static const struct operator_case {
    const char *name, *values;
    const char *agreeing, *disagreeing, *wrong_type; /* with the values */
    bool is_negated, matches_missing;
} cases[] = {
    {"NumberIn", "'values': [1, 5]", "5.0", "4", "'5'", false, false},
    {"NumberNotIn", "'values': [1, 5]", "5.0", "4", "'5'", true, true},
    {"NumberLessThan", "'value': 5", "4.99", "5", "'4'", false, false},
    {"NumberGreaterThan", "'value': 9007199254740992", "9007199254740993", "9007199254740992", "true", false, false},
    {"NumberLessThanOrEquals", "'value': 5", "5", "5.01", "false", false, false},
    {"NumberGreaterThanOrEquals", "'value': -5", "-5", "-6", "{}", false, false},
    {"NumberInRange", "'values': [[1, 2], [3.5, 5]]", "3.5", "3", "'4'", false, false},
    {"NumberNotInRange", "'values': [[1, 2], [3.5, 5]]", "2", "3", "'4'", true, true},
    {"BoolEquals", "'value': false", "false", "true", "'false'", false, false},
    {"StringIn", "'values': ['1', '\u00c9a']", "'\u00e9A'", "'\u00e9ab'", "1", false, false},
    {"StringNotIn", "'values': ['1', 'Ab']", "'aB'", "'abc'", "1", true, true},
    {"StringContains", "'values': ['1', 'A%']", "'xa%y'", "'xay'", "1", false, false},
    {"StringNotContains", "'values': ['1', 'A_']", "'xa_y'", "'xay'", "1", true, false},
    {"StringBeginsWith", "'values': ['1', 'Ab']", "'abc'", "'cab'", "1", false, false},
    {"StringNotBeginsWith", "'values': ['1', 'Ab']", "'abc'", "'cab'", "1", true, false},
    {"StringEndsWith", "'values': ['1', 'Ab']", "'cab'", "'abc'", "1", false, false},
    {"StringNotEndsWith", "'values': ['1', 'Ab']", "'cab'", "'abc'", "1", true, false},
};

/* `value` is that of the key, or NULL for none. */
static void assert_operator(const char *name, const char *values, bool has_arrays, const char *value, bool is_match)
{
    AUTO_FREE char *filter = memory_format("{'enableAdvancedFilteringOnArrays': %s, "
                                           "'advancedFilters': [{'operatorType': '%s', 'key': 'data.a.b', %s}]}",
                                           has_arrays ? "true" : "false", name, values);
    AUTO_FREE char *envelope = memory_format("{'data': {'a': {'%s': %s}}}", value ? "b" : "c", value ? value : "1");
    assert_result(filter, envelope, is_match);
}

static void test_each_operator_with_a_match_a_miss_a_missing_key_and_a_wrong_type(void **)
{
    for (const struct operator_case *test_case = cases; test_case < cases + COUNT_OF(cases); test_case++) {
        for (int has_arrays = 0; has_arrays < 2; has_arrays++) {
            assert_operator(test_case->name, test_case->values, has_arrays, test_case->agreeing,
                            !test_case->is_negated);
            assert_operator(test_case->name, test_case->values, has_arrays, test_case->disagreeing,
                            test_case->is_negated);
            assert_operator(test_case->name, test_case->values, has_arrays, test_case->wrong_type,
                            test_case->is_negated);
            assert_operator(test_case->name, test_case->values, has_arrays, nullptr, test_case->matches_missing);
            assert_operator(test_case->name, test_case->values, has_arrays, "null", test_case->matches_missing);
        }
    }
}

static void test_each_operator_with_an_array(void **)
{
    for (const struct operator_case *test_case = cases; test_case < cases + COUNT_OF(cases); test_case++) {
        AUTO_FREE char *with =
            memory_format("[%s, %s, %s]", test_case->wrong_type, test_case->disagreeing, test_case->agreeing);
        AUTO_FREE char *without = memory_format("[%s, %s, null]", test_case->wrong_type, test_case->disagreeing);
        assert_operator(test_case->name, test_case->values, true, with, !test_case->is_negated);
        assert_operator(test_case->name, test_case->values, true, without, test_case->is_negated);
        assert_operator(test_case->name, test_case->values, true, "[]", test_case->is_negated);
        assert_operator(test_case->name, test_case->values, false, with, test_case->is_negated);
    }
}

static void test_the_two_operators_on_presence(void **)
{
    static const char *const values[] = {nullptr, "null", "0", "''", "false", "{}", "[]", "[null]"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        for (int has_arrays = 0; has_arrays < 2; has_arrays++) {
            assert_operator("IsNullOrUndefined", "'value': null", has_arrays, values[i], i < 2);
            assert_operator("IsNotNull", "'value': null", has_arrays, values[i], i >= 2);
        }
    }
}

static void test_event_types_and_subjects_in_both_schemas(void **)
{
    static const char *const envelopes[] = {"{'eventType': 'Made', 'topic': '/t', 'subject': '/Blobs/a.JPG'}",
                                            "{'type': 'Made', 'source': '/t', 'subject': '/Blobs/a.JPG'}"};
    for (size_t i = 0; i < COUNT_OF(envelopes); i++) {
        const char *envelope = envelopes[i];
        assert_result("{}", envelope, true);
        assert_result("{'includedEventTypes': null, 'subjectBeginsWith': '', 'advancedFilters': []}", envelope, true);
        assert_result("{'includedEventTypes': ['All']}", envelope, true);
        assert_result("{'includedEventTypes': ['gone', 'made'], 'subjectEndsWith': '.jpg'}", envelope, true);
        assert_result("{'includedEventTypes': ['gone'], 'subjectEndsWith': '.jpg'}", envelope, false);
        assert_result("{'subjectBeginsWith': '/blobs/'}", envelope, true);
        assert_result("{'subjectBeginsWith': '/blobs/', 'isSubjectCaseSensitive': true}", envelope, false);
        assert_result("{'subjectEndsWith': '.JPG', 'isSubjectCaseSensitive': true}", envelope, true);
        assert_result("{'advancedFilters': [{'operatorType': 'StringIn', 'key': 'Topic', 'values': ['/t']},"
                      "{'operatorType': 'stringcontains', 'key': 'Subject', 'value': 'blobs'}]}",
                      envelope, true);
    }
}

static void test_an_explanation_names_the_part_that_missed(void **)
{
    AUTO_BUFFER explanation = {};
    assert_explained("{'subjectEndsWith': 'b', 'includedEventTypes': ['a']}", "{'type': 'a', 'subject': 'c'}", false,
                     &explanation);
    assert_string_equal(buffer_text(&explanation), "\"subjectEndsWith\": \"b\" is false, as subject is \"c\"");
}

static void test_a_bad_filter_is_rejected_with_the_cause(void **)
{
#define ADVANCED(rest) "{'advancedFilters': [{'key': 'data.a', 'operatorType': " rest "}]}"
    static const char *const rejections[][2] = {
        {"{", "line 1"},
        {"[]", "a filter is an object"},
        {"{'subjectStartsWith': 'a'}", "unknown key \"subjectStartsWith\"; the keys here are"},
        {"{'subjectEndsWith': 'a', 'SubjectEndsWith': 'b'}", "subjectEndsWith is given twice"},
        {"{'includedEventTypes': 'a'}", "includedEventTypes must be a list"},
        {"{'includedEventTypes': [1]}", "eventType is compared with 1, which is not a string"},
        {"{'advancedFilters': [{'key': 'a'}]}", "needs an operatorType and a key"},
        {"{'advancedFilters': [{'key': 'data.', 'operatorType': 'IsNotNull'}]}", "a key is a name"},
        {ADVANCED("'StringEquals'"), "unknown operatorType \"StringEquals\"; it is one of NumberIn"},
        {ADVANCED("'NumberIn', 'values': ['1']"), "which is not a number"},
        {ADVANCED("'NumberIn', 'values': []"), "NumberIn needs a value"},
        {ADVANCED("'NumberIn', 'values': [1], 'value': 1"), "not both"},
        {ADVANCED("'BoolEquals'"), "BoolEquals needs a value"},
        {ADVANCED("'IsNotNull', 'value': true"), "IsNotNull takes no value"},
        {ADVANCED("'NumberInRange', 'values': [1, 2]"), "takes pairs"},
        {ADVANCED("'NumberInRange', 'values': [[2, 1]]"), "put the lower number first"},
    };
    for (size_t i = 0; i < COUNT_OF(rejections); i++) {
        struct error error;
        assert_null(compile_filter(rejections[i][0], &error));
        if (!strstr(error.text, rejections[i][1]))
            fail_msg("%s: %s", rejections[i][0], error.text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_operator_with_a_match_a_miss_a_missing_key_and_a_wrong_type),
        cmocka_unit_test(test_each_operator_with_an_array),
        cmocka_unit_test(test_the_two_operators_on_presence),
        cmocka_unit_test(test_event_types_and_subjects_in_both_schemas),
        cmocka_unit_test(test_an_explanation_names_the_part_that_missed),
        cmocka_unit_test(test_a_bad_filter_is_rejected_with_the_cause),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
