/* What the comparison with PostgreSQL cannot test: deliberate differences, errors, limits and explanations. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/core/filter/filter.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"

#define BODY "$$->'Body'"

static const char event[] = "{\"n\": 10, \"s\": \"text\", \"digits\": \"10\", \"yes\": true, \"none\": null, "
                            "\"o\": {\"k\": \"it\u2019s\"}, \"list\": [\"a\", 1]}";

static struct filter *compile_filter(const char *text)
{
    struct error error;
    struct filter *filter = filter_compile(span_of(text), &error);
    if (!filter)
        fail_msg("%s: %s", text, error.text);
    return filter;
}

/* `explanation` may be NULL. */
static void assert_outcome(const char *text, const char *body, enum filter_result expected, const char *explanation)
{
    AUTO_BUFFER headers = {}, actual = {};
    headers_add(&headers, SPAN("X-Kind"), SPAN("Push"));
    headers_add(&headers, SPAN("x-kind"), SPAN("second"));
    headers_add(&headers, SPAN("X-Count"), SPAN("12"));
    struct filter *filter = compile_filter(text);
    struct filter_input *input = filter_input_create();
    filter_input_set(input, buffer_span(&headers), span_of(body));
    enum filter_result result = filter_test(filter, input, nullptr);
    if (result != expected)
        fail_msg("%s gives %d, not %d", text, result, expected);
    if (explanation) {
        filter_explain(filter, input, &actual);
        assert_string_equal(buffer_text(&actual), explanation);
    }
    filter_input_destroy(input);
    filter_destroy(filter);
}

static void assert_true_filter(const char *text)
{
    assert_outcome(text, event, FILTER_TRUE, nullptr);
}

static void assert_rejected(const char *text, const char *part_of_error)
{
    struct error error;
    assert_null(filter_compile(span_of(text), &error));
    if (!strstr(error.text, part_of_error))
        fail_msg("%s", error.text);
}

/* The caller frees the result. */
static char *repeat_text(const char *before, const char *piece, size_t count, const char *after)
{
    struct buffer text = {};
    buffer_add_text(&text, before);
    for (size_t i = 0; i < count; i++)
        buffer_add_text(&text, piece);
    buffer_add_text(&text, after);
    buffer_text(&text);
    return text.data;
}

static void test_unambiguous_type_mismatches_are_accepted(void **)
{
    assert_true_filter(BODY "->>'n' > 9 AND 9 < " BODY "->>'digits' AND " BODY "->'n' IN (1, 10.0)");
    assert_true_filter(BODY "->'s' = 'text' AND " BODY "->'s' IN ('other', 'text') AND " BODY "->'s' = " BODY "->>'s'");
    assert_true_filter(BODY "->>'yes' = true AND " BODY "->'yes' IS TRUE AND " BODY "->'missing' IS NOT TRUE");
    assert_true_filter(BODY "->'s' LIKE 't%' AND " BODY "->'s' ~ '^t' AND " BODY "->'list' @> 'a' AND " BODY
                            "->'list' @> 1");
    assert_true_filter(BODY "->>'n'::int > 9 AND " BODY "->>'yes'::boolean AND " BODY "->'list'->>'1'::int = '1'");
    assert_true_filter(BODY "->>'o'->>'k' LIKE 'it%' AND " BODY "->'o' @> " BODY "->'o'");
    assert_true_filter("$$->'body'->>'s' != 5 AND " BODY "->>'s' != true");
    assert_outcome(BODY "->>'s' > 9", event, FILTER_NULL, nullptr);
    assert_outcome(BODY "->>'s' = 9", event, FILTER_FALSE, nullptr);
    assert_outcome(BODY "->'digits' = '10'", event, FILTER_FALSE, nullptr);
}

static void test_headers_are_strings_under_names_in_any_case(void **)
{
    assert_true_filter("$$->'Header'->>'x-KIND' = 'Push' AND $$->'Header'->'X-Kind'->>0 = 'Push'");
    assert_true_filter("$$->'Header' ? 'X-KIND' AND $$->'Header' @> '{\"X-KIND\": \"Push\"}'");
    assert_true_filter("$$->'Header'->>'X-Count' > 9 AND $$->'Header'->'X-Count' = '\"12\"'");
    assert_true_filter("$$->'Header'->>'Other' IS NULL AND $$ @> '{\"Body\": {\"n\": 10}}'");
}

static void test_a_body_that_is_not_json_is_a_string(void **)
{
    assert_outcome("$$->>'Body' LIKE 'a=1&%' AND " BODY "->'a' IS NULL", "a=1&b=\xff", FILTER_TRUE, nullptr);
    assert_outcome("$$->>'Body' = ''", nullptr, FILTER_TRUE, nullptr);
    assert_outcome(BODY "->>'a' = '1'", "\ufeff {\"a\": 1}\r\n", FILTER_TRUE, nullptr);
}

static void test_pasted_filters_work(void **)
{
    assert_true_filter("\ufeff$$->\u2018Body\u2019->>\u2019s\u2019\u00a0iN (\u2018x\u2019, \u201ctext\u201d)\r\n");
    assert_true_filter("$$->'Body\u2019->>'s' = \u2018text'");
    assert_true_filter(BODY "->'o'->>'k' = 'it\u2019s'");
    assert_true_filter(BODY " @> \u2018{\u201cn\u201d: 10}\u2019");
    assert_true_filter("-- why\r\n" BODY "->>'s' /* a /* nested */ remark */ Is Not Null;");
}

static void test_errors_give_the_position_the_cause_and_the_remedy(void **)
{
    assert_rejected("", "line 1, column 1: the filter ends where a value");
    assert_rejected("'\u00e9' = 'a' AND\r\n  '\u00e9' == 'b'", "line 2, column 7: found == where an operator");
    assert_rejected(BODY "->>\"s\" = 'a'", "text goes in single quotes");
    assert_rejected(BODY "->>'s' = main", "column 20: found main where a value");
    assert_rejected(BODY "->>'s' = 'a", "column 20: this quote is never closed");
    assert_rejected("true /* a", "this comment is never closed");
    assert_rejected("(true", "the filter ends where ) is expected");
    assert_rejected(BODY "->>'s' IN ()", "found ) where a value");
    assert_rejected(BODY "->>'s' NOT NULL", "IN, LIKE or ILIKE");
    assert_rejected(BODY "->>'s'", "column 1: this is text, not a condition");
    assert_rejected("$$->'change' IS NULL", "column 5: $$ has only 'Header' and 'Body'");
    assert_rejected("1 < 2 < 3", "column 7: comparisons cannot be chained");
    assert_rejected("1 = true", "a number cannot be compared with a boolean");
    assert_rejected("(" BODY "->>'n')::int = 'ten'", "'ten' cannot be cast to numeric");
    assert_rejected("(" BODY "->>'n')::date IS NULL", "found date where a type");
    assert_rejected(BODY " @> '{n: 1}'", "column 15: this is not valid JSON");
    assert_rejected(BODY "->1.5 IS NULL", "a 'name' or an integer");
    assert_rejected(BODY "->>'s' ~ '(a'", "column 20: bad regular expression");
    assert_rejected(BODY "->>'s' ~ '\\p{L}'", "\\p has no meaning");
    assert_rejected(BODY "->>'s' LIKE 'a\\'", "cannot end with a backslash");
    assert_rejected("'\xe9' = 'a'", "column 2: this byte is not UTF-8");
}

static void test_size_and_nesting_are_limited(void **)
{
    static const struct {
        const char *before, *piece, *after, *error;
    } cases[] = {
        {"", "(", "true", "nested more than 200 deep"},
        {"", "NOT ", "true", "nested more than 200 deep"},
        {BODY, "->0", " IS NULL", "more than 400"},
        {"true", " AND true AND true AND true", "", "at most 256 KiB"},
        {"", "false OR ", "true", nullptr},
        {"1 IN (", "2, ", "1)", nullptr},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_FREE char *text = repeat_text(cases[i].before, cases[i].piece, 10000, cases[i].after);
        if (cases[i].error)
            assert_rejected(text, cases[i].error);
        else
            assert_true_filter(text);
    }
}

static void test_runaway_work_fails(void **)
{
    char *letters = repeat_text("", "a", 20000, "!"), *huge_numbers = repeat_text("[", "1e131071,", 100, "1]");
    assert_outcome("$$->>'Body' ~ '^(a+)+$'", "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!", FILTER_FAILED, nullptr);
    assert_outcome("$$->>'Body' ~ 'aa*[bc]'", letters, FILTER_FAILED, nullptr);
    assert_outcome("$$->>'Body' ~ '\\w+[@.]'", letters, FILTER_FALSE, nullptr);
    assert_outcome("$$->>'Body' LIKE '%a%a%a%a%a%a%a%a%a%a_%b'", letters, FILTER_FALSE, nullptr);
    assert_outcome("$$->>'Body' = ''", huge_numbers, FILTER_FAILED, nullptr);
    assert_outcome(BODY " > 1e999999999999999999998 AND " BODY " > 1", "1e99999999999", FILTER_FALSE, nullptr);
    assert_outcome("'a' ~ ($$->>'Body')", "(", FILTER_FAILED, nullptr);
    free(letters);
    free(huge_numbers);

    char *ones = repeat_text("[[", "1,", 20000, "2],["), *lists = repeat_text(ones, "2,", 20000, "2]]");
    assert_outcome(BODY "->0 @> " BODY "->1", lists, FILTER_FAILED, nullptr);
    free(ones);
    free(lists);
}

/* Also asserts that a sufficient work budget does not change the result. */
static bool exhausts_budget(const char *text, const char *body)
{
    struct filter *filter = compile_filter(text);
    struct filter_input *input = filter_input_create();
    filter_input_set(input, SPAN(""), span_of(body));
    filter_input_set_quota(input, true);
    enum filter_result budgeted = filter_test(filter, input, nullptr);
    bool is_exhausted = filter_input_is_quota_exceeded(input);
    filter_input_set_quota(input, false);
    assert_int_equal(budgeted, is_exhausted ? FILTER_FAILED : filter_test(filter, input, nullptr));
    filter_input_destroy(input);
    filter_destroy(filter);
    return is_exhausted;
}

static void test_a_budget_is_enough_for_ordinary_filters(void **)
{
    static const char *const filters[] = {
        BODY "->'change'->>'branch' IN ('main', 'stable') AND " BODY "->'change'->>'number' > 1",
        BODY "->'change'->>'message' ~ '\\y[A-Z]+-\\d+$'",
        BODY "->'change'->>'message' ~* 'words.*timeout'",
        BODY "->'change'->>'message' ILIKE '%fixes: abc%'",
        BODY " @> '{\"change\": {\"branch\": \"main\"}}'",
        "$$->>'Body' LIKE '%ABC%'",
        "(" BODY "->'change'->>'branch')::int > 0",
    };
    for (size_t lines = 1; lines <= 10000; lines *= 10) {
        AUTO_FREE char *body = repeat_text("{\"change\": {\"branch\": \"main\", \"number\": 7, \"message\": \"",
                                           "some words\\n", lines, "Fixes: ABC-123\"}}");
        for (size_t i = 0; i < COUNT_OF(filters); i++)
            if (exhausts_budget(filters[i], body))
                fail_msg("%s runs out on %zu lines", filters[i], lines);
    }
}

static void test_every_kind_of_work_is_taken_from_the_budget(void **)
{
    char *letters = repeat_text("", "a", 1000, ""), *ones = repeat_text("[", "1,", 500, "2]");
    char *closing = repeat_text("1", "]", 200, ""), *deep = repeat_text("", "[", 200, closing);
    /* Each filter is extended by `piece` until it exhausts the budget. */
    const struct {
        const char *before, *piece, *after, *body;
    } cases[] = {
        {"$$->>'Body' ~ '", "a?", "[bc]'", letters},
        {"$$->>'Body' LIKE '%", "a_", "b%'", letters},
        {"", "$$->>'Body' LIKE '%b%' OR ", "false", letters},
        {"", "'b' ~ ($$->>'Body') OR ", "false", "a"},
        {BODY " @> '[", "2,", "2]'", ones},
        {BODY " IN (", "'[3]',", "'[4]')", ones},
        {"", "$$->>'Body' = '' OR ", "false", deep},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        bool is_exhausted = false;
        for (size_t count = 0; count < 100 && !is_exhausted; count++) {
            AUTO_FREE char *text = repeat_text(cases[i].before, cases[i].piece, count, cases[i].after);
            is_exhausted = exhausts_budget(text, cases[i].body);
            assert_false(is_exhausted && count == 0);
        }
        if (!is_exhausted)
            fail_msg("%s%s... never runs out", cases[i].before, cases[i].piece);
    }
    char *texts[] = {letters, ones, closing, deep};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
}

static void test_work_on_megabytes_is_bounded(void **)
{
    char *letters = repeat_text("", "a", 2000000, "!"), *like = repeat_text("$$->>'Body' LIKE '%", "a_", 12, "b%'");
    assert_outcome("$$->>'Body' ~ 'a[a-z]?[a-z]?[a-z]?[a-z]?[bc]'", letters, FILTER_FAILED, nullptr);
    assert_outcome(like, letters, FILTER_FAILED, nullptr);

    char *opening = repeat_text("", "[", 200, "\""), *closing = repeat_text("\"", "]", 200, "");
    char *deep = repeat_text(opening, "a", 500000, closing);
    struct buffer pair = {};
    buffer_format(&pair, "[%s, [%s]]", deep, deep);
    assert_outcome(BODY "->>0 LIKE '%b%'", buffer_text(&pair), FILTER_FAILED, nullptr);
    assert_outcome(BODY "->0 = " BODY "->1", buffer_text(&pair), FILTER_FAILED, nullptr);
    assert_outcome(BODY "->0 < " BODY "->1", buffer_text(&pair), FILTER_FAILED, nullptr);
    assert_outcome(BODY "->0 = " BODY "->1->0", buffer_text(&pair), FILTER_TRUE, nullptr);
    buffer_free(&pair);
    char *texts[] = {letters, like, opening, closing, deep};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        free(texts[i]);
}

static void test_a_lookahead_consumes_nothing(void **)
{
    assert_outcome("$$->>'Body' ~ '(?=a)b*a'", "xa", FILTER_TRUE, nullptr);
}

static void test_ordinary_patterns_work_on_megabytes(void **)
{
    AUTO_FREE char *text = repeat_text("", "some words\n", 200000, "Fixes: ABC-123");
    assert_outcome("$$->>'Body' ~ '\\y[A-Z]+-\\d+$'", text, FILTER_TRUE, nullptr);
    assert_outcome("$$->>'Body' ~* '.*fixes.*'", text, FILTER_TRUE, nullptr);
    assert_outcome("$$->>'Body' ~ '\\w+@\\w+'", text, FILTER_FALSE, nullptr);
    assert_outcome("$$->>'Body' ~ '^(\\w+\\s)*Fixes'", text, FILTER_TRUE, nullptr);
    assert_outcome("$$->>'Body' ILIKE '%words_fixes%'", text, FILTER_TRUE, nullptr);
    assert_outcome("$$->>'Body' ~ '(some|any).+words.*ABC-[4-9]'", text, FILTER_FALSE, nullptr);
}

static void test_ordinary_filters_work_on_the_max_body(void **)
{
    AUTO_FREE char *start =
        repeat_text("{\"a\":1,\"b\":2,\"c\":3,\"d\":4,\"e\":5,\"f\":6,\"g\":7,\"h\":", "[", 12, "\"");
    char *end = repeat_text("\"", "]", 12, ",\"i\":\"n=1\"}"), *body = repeat_text(start, "some words ", 760000, end);
    assert_outcome(BODY " @> '{\"a\":1,\"b\":2,\"c\":3,\"d\":4,\"e\":5,\"f\":6,\"g\":7,\"h\":[],\"i\":\"n=1\"}'", body,
                   FILTER_TRUE, nullptr);
    assert_outcome("$$->>'Body' LIKE '%_=1%' AND $$->>'Body' ~ '(\\w+)=(\\w+)'", body, FILTER_TRUE, nullptr);
    free(end);
    free(body);
}

static void test_a_skip_is_tried_again_where_that_can_matter(void **)
{
    assert_true_filter("'abc' ~ '(abc|b).*c' AND 'aaab' ~ 'a+.*ab' AND 'xab' ~ 'x.*y|a.+'");
    assert_true_filter("'a b b' ~ '([ab]).*\\1' AND 'abab' ~ '^(a.*){2}$' AND 'ab' !~ 'a.+b'");
}

static void test_an_explanation_names_the_comparison_and_what_it_saw(void **)
{
    assert_outcome(BODY "->>'n' = '10' AND\n  " BODY "->>'s' = 'x'", event, FILTER_FALSE,
                   BODY "->>'s' = 'x' is false, as " BODY "->>'s' is \"text\"");
    assert_outcome(BODY "->'change'->>'wip' != 'true'", event, FILTER_NULL,
                   BODY "->'change'->>'wip' != 'true' is NULL, as " BODY "->'change' is missing (!= never matches "
                        "what is missing or null: write IS DISTINCT FROM instead)");
    assert_outcome(BODY "->>'none' = NULL OR 1 > 2", event, FILTER_NULL,
                   BODY "->>'none' = NULL is NULL, as " BODY "->>'none' is null (nothing is equal or unequal to "
                        "NULL: write IS NULL or IS NOT NULL); 1 > 2 is false");
    assert_outcome("(" BODY "->>'s')::int = 1", event, FILTER_FAILED,
                   "(" BODY "->>'s')::int: the text 'text' cannot be cast to integer");
}

static void test_the_canonical_form_is_of_the_parsed_filter(void **)
{
    struct filter *plain = compile_filter(BODY "->>'a' != 'b' AND $$->'Header' ? 'x' AND true");
    struct filter *same =
        compile_filter("( ($$ -> \u2018Body\u2019)->>'a'<>'b' ) and ($$->'Header'?'X' AND TRUE) -- c");
    struct filter *other = compile_filter(BODY "->>'a' != 'B' AND $$->'Header' ? 'x' AND true");
    assert_string_equal(filter_get_canonical_id(plain), filter_get_canonical_id(same));
    assert_string_not_equal(filter_get_canonical_id(plain), filter_get_canonical_id(other));
    /* Queue names are derived from the canonical form. */
    assert_string_equal(filter_get_canonical_id(plain),
                        "bfff9c02ce7b9962685995faff0e1d8bcb40d578927ad54cb8f5e01498d31867");
    filter_destroy(plain);
    filter_destroy(same);
    filter_destroy(other);
}

static void test_an_input_keeps_nothing_of_the_previous_event(void **)
{
    struct filter *key = filter_compile_key(SPAN(BODY "->'k'"), nullptr);
    struct filter_input *input = filter_input_create();
    AUTO_BUFFER body = {}, keys = {};
    for (int i = 0; i < 3; i++) {
        buffer_clear(&body);
        buffer_format(&body, "%*s{\"%s\": \"%d\"}", i, "", i == 1 ? "other" : "k", i);
        filter_input_set(input, SPAN_ABSENT, buffer_span(&body));
        assert_true(filter_evaluate_key(key, input, &keys, nullptr));
    }
    assert_string_equal(buffer_text(&keys), "02");
    filter_input_destroy(input);
    filter_destroy(key);
}

static void test_each_cut_of_a_filter_is_rejected_with_its_position_or_runs(void **)
{
    struct span whole = SPAN("NOT (" BODY "->'list'->>-1::text::int IS DISTINCT FROM +1.e1 OR \u2018a\u2019 not ilike "
                             "'%''' /* c */) AND $$ ? 'a' IN (true, NULL) or " BODY " @> '{}' AND 'a' !~* '[\\d]'");
    struct filter_input *input = filter_input_create();
    filter_input_set(input, SPAN_ABSENT, SPAN("{\"list\": [1]}"));
    AUTO_BUFFER text = {}, explanation = {};
    for (size_t start = 0; start < whole.size; start++) {
        for (size_t gap = 1; start + gap <= whole.size; gap += 1 + gap / 4) {
            buffer_clear(&text);
            buffer_add(&text, span_head(whole, start));
            buffer_add(&text, span_after(whole, start + gap));
            struct error error;
            struct filter *filter = filter_compile(buffer_span(&text), &error);
            if (filter)
                filter_explain(filter, input, &explanation);
            else
                assert_true(span_starts_with(span_of(error.text), SPAN("line 1, column ")));
            filter_destroy(filter);
        }
    }
    assert_true(explanation.size > 0);
    filter_input_destroy(input);
}

/* ASan checks the whole text at each memmem, which would make LIKE on megabytes quadratic. */
/* NOLINTBEGIN */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "intercept_memmem=0";
}
/* NOLINTEND */

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_unambiguous_type_mismatches_are_accepted),
        cmocka_unit_test(test_headers_are_strings_under_names_in_any_case),
        cmocka_unit_test(test_a_body_that_is_not_json_is_a_string),
        cmocka_unit_test(test_pasted_filters_work),
        cmocka_unit_test(test_errors_give_the_position_the_cause_and_the_remedy),
        cmocka_unit_test(test_size_and_nesting_are_limited),
        cmocka_unit_test(test_runaway_work_fails),
        cmocka_unit_test(test_a_budget_is_enough_for_ordinary_filters),
        cmocka_unit_test(test_every_kind_of_work_is_taken_from_the_budget),
        cmocka_unit_test(test_work_on_megabytes_is_bounded),
        cmocka_unit_test(test_a_lookahead_consumes_nothing),
        cmocka_unit_test(test_ordinary_patterns_work_on_megabytes),
        cmocka_unit_test(test_ordinary_filters_work_on_the_max_body),
        cmocka_unit_test(test_a_skip_is_tried_again_where_that_can_matter),
        cmocka_unit_test(test_an_explanation_names_the_comparison_and_what_it_saw),
        cmocka_unit_test(test_the_canonical_form_is_of_the_parsed_filter),
        cmocka_unit_test(test_an_input_keeps_nothing_of_the_previous_event),
        cmocka_unit_test(test_each_cut_of_a_filter_is_rejected_with_its_position_or_runs),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
