#include "tests/unit/unit.h"

#include "webr-dispatch/history/preview.h"
#include "webr-dispatch/history/text_search.h"

static bool contains_text(const char *text, const char *bytes)
{
    struct text_search search = text_search_create(span_of(text), true);
    bool is_found = text_search_matches(&search, span_of(bytes));
    text_search_free(&search);
    return is_found;
}

TEST(a_phrase_is_found_as_written_and_through_escapes)
{
    assert_true(contains_text(nullptr, nullptr));
    assert_false(contains_text("a'", nullptr));
    assert_true(contains_text("\"N\": 1", "{\"n\": 1}"));
    assert_true(contains_text("Don't", "[\"don\\u0027t\"]"));
    assert_true(contains_text("caf\xc3\xa9", "[\"caf\\u00e9\"]"));
    assert_true(contains_text("refs/heads", "[\"refs\\/heads\"]"));
    assert_false(contains_text("don't", "don\\u0027t, which is not JSON \\u"));
}

TEST(a_short_number_matches_a_whole_word_and_a_long_one_a_commit_prefix)
{
    assert_true(contains_text("4711", "4711"));
    assert_true(contains_text("4711", "[14711, \"refs/changes/11/4711/2\"]"));
    assert_true(contains_text("4711", "[\"see\\n4711\"]"));
    assert_false(contains_text("4711", "[14711, 47110, \"ab4711\", \"4711cd\"]"));
    assert_true(contains_text("4711234", "[\"4711234abc\"]"));
}

TEST(case_is_ignored_beyond_ascii)
{
    assert_true(contains_text("überarbeite", "[\"Überarbeite\"]"));
    assert_true(contains_text("ÜBERARBEITE", "[\"\\u00dcberarbeite\"]"));
    assert_true(contains_text("привет", "\xff ПРИВЕТ"));
    assert_false(contains_text("überarbeite", "uberarbeite"));
}

TEST(a_hash_before_a_number_is_ignored)
{
    assert_true(contains_text("#4711", "{\"number\":4711}"));
    assert_false(contains_text("#4711", "{\"number\":14711}"));
    assert_false(contains_text("#define", "define"));
}

static void assert_preview(const char *name, const char *body, const char *expected)
{
    AUTO_BUFFER scratch = {};
    struct span preview = preview_format(&(struct event){.name = span_of(name), .body = span_of(body)}, &scratch);
    assert_true(span_equals(preview, span_of(expected)));
}

TEST(a_preview_names_a_gerrits_ref_and_is_otherwise_the_body)
{
    const char *update = "{\"refUpdate\":{\"newRev\":\"ab12\",\"refName\":\"refs/tags/v1\",\"project\":\"tools\"}}";
    assert_preview("Gerrit.ref-updated", update, "tools refs/tags/v1 ab12");
    assert_preview("Build.Finished", update, update);
    assert_preview("Gerrit.other", "{\"change\":", "{\"change\":");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_phrase_is_found_as_written_and_through_escapes),
        cmocka_unit_test(a_short_number_matches_a_whole_word_and_a_long_one_a_commit_prefix),
        cmocka_unit_test(case_is_ignored_beyond_ascii),
        cmocka_unit_test(a_hash_before_a_number_is_ignored),
        cmocka_unit_test(a_preview_names_a_gerrits_ref_and_is_otherwise_the_body),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
