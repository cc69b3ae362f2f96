/* The tree that YAML and JSON are read into, quantities, expansion and suggestions. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/lib/base/memory.h"
#include "common/lib/document/expansion.h"
#include "common/lib/document/json_tree.h"
#include "common/lib/document/quantity.h"
#include "common/lib/document/spelling_suggestion.h"
#include "common/lib/document/yaml_tree.h"

/* `expected` is the documents as JSON, or how the error starts. */
static void assert_yaml(const char *yaml, const char *expected)
{
    struct arena arena = {};
    AUTO_BUFFER outcome = {};
    struct error error;
    const struct node *documents = yaml_tree_read(span_of(yaml), "f", &arena, &error);
    if (documents)
        json_tree_write(&outcome, documents);
    else
        buffer_add(&outcome, span_head(span_of(error.text), strlen(expected)));
    assert_string_equal(buffer_text(&outcome), expected);
    arena_free(&arena);
}

static void test_scalars_keep_their_spelling(void **)
{
    assert_yaml("[007, 1.0, '1', True, no, ~, '', !!str 5]", "[[\"007\",1.0,\"1\",true,\"no\",null,\"\",\"5\"]]");
    assert_yaml("\xef\xbb\xbf"
                "a: |\r\n  x\r\n  y\r\n---\r\nb:\r\n",
                "[{\"a\":\"x\\ny\\n\"},{\"b\":null}]");
}

static void test_own_keys_win_a_merge_and_then_the_earlier_map(void **)
{
    assert_yaml("[&a {x: 1, y: 1}, &b {y: 2, z: 2}, {<<: [*a, *b], x: 3}]",
                "[[{\"x\":1,\"y\":1},{\"y\":2,\"z\":2},{\"x\":3,\"y\":1,\"z\":2}]]");
    assert_yaml("{'<<': 1}", "[{\"<<\":1}]");
    assert_yaml("a:\n  <<: 1", "f:2: <<: only maps can be merged");
}

static void test_bad_yaml_is_rejected_with_its_line(void **)
{
    assert_yaml("a: 1\nb: 2\na: 3", "f:3: duplicate key \"a\", also on line 1");
    assert_yaml("a: &x [*x]", "f:1: a: this alias has no complete anchor");
    assert_yaml("a: 1\nb: caf\xe9 au lait", "f:2: invalid trailing UTF-8 octet; save the file as UTF-8");
    assert_yaml("a: \"\\0\"", "f:1: a: holds a NUL");
    assert_yaml("a: !secret", "f:1: a: YAML reads a leading ! as a tag");
    assert_yaml("? [a]\n: 1", "f:1: a key must be a name");
    assert_yaml("a:\n\tb: 1", "f:2: bad YAML at column 1: found character that cannot start any token (while scanning "
                              "for the next token from line 2); indent with spaces");
}

static void test_depth_and_aliases_are_bounded(void **)
{
    AUTO_BUFFER deep = {}, chain = {}, laughs = {};
    for (int i = 0; i < 100000; i++)
        buffer_add_byte(&deep, '[');
    assert_yaml(buffer_text(&deep), "f:1: nested deeper than 64 levels");
    buffer_add_text(&chain, "- &a0 x\n");
    buffer_add_text(&laughs, "- &a0 x\n");
    for (int i = 0; i < 70; i++) {
        buffer_format(&chain, "- &a%d [*a%d]\n", i + 1, i);
        buffer_format(&laughs, "- &a%d [*a%d, *a%d]\n", i + 1, i, i);
    }
    assert_yaml(buffer_text(&chain), "f:65: nested deeper than 64 levels");
    assert_yaml(buffer_text(&laughs), "f:19: more than 1000000 values");
}

static void test_json_round_trips(void **)
{
    const char *json = "{\"a\":[1.0,\"2\",true,null,12345678901234567890],\"b\":{}}";
    struct arena arena = {};
    AUTO_BUFFER out = {};
    struct error error;
    json_tree_write(&out, json_tree_read(span_of(json), &arena, &error));
    assert_string_equal(buffer_text(&out), json);
    assert_null(json_tree_read(SPAN("{\"a\":1,\"\\u0061\":2}"), &arena, &error));
    assert_string_equal(error.text, "duplicate key \"a\"; remove one of them");
    assert_null(json_tree_read(SPAN("{\"a\":\"x\\u0000\"}"), &arena, &error));
    arena_free(&arena);
}

static void test_quantities(void **)
{
    static const struct {
        bool (*read)(const char *, int64_t *);
        const char *text;
        int64_t number; /* -1 if rejected */
    } cases[] = {
        {quantity_read_duration, "250ms", 250},    {quantity_read_duration, "1.5s", 1500},
        {quantity_read_duration, "30", 30000},     {quantity_read_duration, "1h 30m", 5400000},
        {quantity_read_duration, "5 Min", 300000}, {quantity_read_duration, "7 days", 604800000},
        {quantity_read_duration, "1h30", -1},      {quantity_read_duration, "-1s", -1},
        {quantity_read_duration, "1,5s", -1},      {quantity_read_duration, "s", -1},
        {quantity_read_duration, "1e3", -1},       {quantity_read_duration, "99999999999999d", -1},
        {quantity_read_size, "512", 512},          {quantity_read_size, "8MiB", 8388608},
        {quantity_read_size, "8 mb", 8000000},     {quantity_read_size, "0.5G", 536870912},
        {quantity_read_size, "8 parsecs", -1},     {quantity_read_size, "", -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        int64_t number = -1;
        assert_int_equal(cases[i].read(cases[i].text, &number), cases[i].number >= 0);
        assert_int_equal(number, cases[i].number);
    }
    double rate;
    assert_true(quantity_read_rate("600/min", &rate) && rate == 10);
    assert_true(quantity_read_rate("5 / 10s", &rate) && rate == 0.5);
    assert_true(quantity_read_rate("2", &rate) && rate == 2);
    assert_false(quantity_read_rate("5/0s", &rate) || quantity_read_rate("5/", &rate) ||
                 quantity_read_rate("5s", &rate));
}

/* `expected` is the text, or how the error starts. */
static void assert_expands(const char *text, bool is_url, const char *expected)
{
    AUTO_BUFFER out = {};
    struct error error;
    if (expansion_add(&out, text, "/nowhere", is_url, &error))
        assert_string_equal(buffer_text(&out), expected);
    else
        assert_memory_equal(error.text, expected, strlen(expected));
}

static void test_expansion(void **)
{
    setenv("WORD", "a/b@${WORD}", 1);
    setenv("BLANK", " ", 1);
    assert_expands("$1 ${WORD} $${WORD} $$", false, "$1 a/b@${WORD} ${WORD} $$");
    assert_expands("x://${WORD}:${WORD}@h/${WORD}@", true, "x://a%2Fb%40${WORD}:a%2Fb%40${WORD}@h/a/b@${WORD}@");
    assert_expands("x://${WORD}/a@b", true, "x://a/b@${WORD}/a@b");
    assert_expands("x://${WORD}${", true, "${ has no closing }");
    assert_expands("${BLANK}", false, "the environment variable BLANK is empty");
    assert_expands("${NO_SUCH_WORD}", false, "the environment variable NO_SUCH_WORD is not set");
    assert_expands("${WORD:-x}", false, "${...} holds neither");
    assert_expands("${file:key}", false, "${file:key}: cannot read /nowhere/key");
    assert_expands("${file:/dev/null}", false, "${file:/dev/null} is empty");
}

static const char *get_suggestion(const char *written)
{
    static const char *const names[] = {"url", "event", "retry", "script", "script_file", "subscriptions"};
    struct spelling_suggestion suggestion = {.written = written};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        spelling_suggestion_add_candidate(&suggestion, names[i]);
    return suggestion.name ? suggestion.name : "";
}

static void test_suggestions(void **)
{
    assert_string_equal(get_suggestion("uri"), "url");
    assert_string_equal(get_suggestion("EVENTS"), "event");
    assert_string_equal(get_suggestion("scirpt-file"), "script_file");
    assert_string_equal(get_suggestion("subs"), "subscriptions");
    assert_string_equal(get_suggestion("colour"), "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_scalars_keep_their_spelling),
        cmocka_unit_test(test_own_keys_win_a_merge_and_then_the_earlier_map),
        cmocka_unit_test(test_bad_yaml_is_rejected_with_its_line),
        cmocka_unit_test(test_depth_and_aliases_are_bounded),
        cmocka_unit_test(test_json_round_trips),
        cmocka_unit_test(test_quantities),
        cmocka_unit_test(test_expansion),
        cmocka_unit_test(test_suggestions),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
