#include "tests/unit/unit.h"

#include "common/lib/base/memory.h"
#include "gerouter/gerrit/submission_builder.h"

static const struct broker BROKER = {.exchange_name = "gerrit.event"};
static const struct gerrit GERRIT = {
    .name = "review", .host = "h", .port = 1, .broker = &BROKER, .routing_key = "{type}.{project}.{branch}.{x}"};

static struct gerrit_event parse_event(const char *text)
{
    struct gerrit_event event;
    assert_true(gerrit_event_parse(&event, span_of(text), nullptr));
    event.number = 1;
    return event;
}

static int create_builder(void **state)
{
    *state = submission_builder_create(&GERRIT, "gerouter", SPAN(""));
    return 0;
}

static int destroy_builder(void **state)
{
    submission_builder_destroy(*state);
    return 0;
}

static const struct submission *build_submission(void **state, const char *text)
{
    struct gerrit_event event = parse_event(text);
    return submission_builder_build(*state, &event, 0);
}

TEST(a_row_and_its_line_have_one_fingerprint_and_other_events_another)
{
    const char *line = "{\"changeKey\":{\"id\":\"I1\"},\"a\":[1,{\"b\":\"\\u003c\",\"c\":2}],\"project\":\"p\"}";
    const char *row =
        "{\"changeKey\":{\"key\":\"I1\"},\"a\":[1,{\"b\":\"\\u003c\",\"c\":2}],\"project\":{\"name\":\"p\"}}";
    const char *reformatted =
        "{\"project\": \"p\", \"n\": null, \"a\": [1, {\"c\": 2, \"b\": \"<\"}], \"changeKey\": {\"id\": \"I1\"}}";
    assert_int_equal(parse_event(row).key.fingerprint, parse_event(line).key.fingerprint);
    assert_int_equal(parse_event(reformatted).key.fingerprint, parse_event(line).key.fingerprint);
    struct buffer out = {};
    struct gerrit_event event = parse_event(row);
    gerrit_event_add_as_line(&out, &event);
    assert_string_equal(buffer_text(&out), line);
    buffer_free(&out);

    static const char *const distinct[] = {
        "{}",
        "{\"a\":1,\"b\":2}",
        "{\"a\":2,\"b\":1}",
        "{\"a\":\"1\",\"b\":2}",
        "{\"a\":[1,2]}",
        "{\"a\":[2,1]}",
        "{\"a\":{\"b\":2}}",
        "{\"b\":{\"a\":2}}",
        "{\"a\":{}}",
        "{\"a\":[]}",
        "{\"a\":\"a long comment, 1\"}",
        "{\"a\":\"a long comment, 2\"}",
    };
    for (size_t i = 0; i < COUNT_OF(distinct); i++)
        for (size_t j = 0; j < i; j++)
            assert_int_not_equal(parse_event(distinct[i]).key.fingerprint, parse_event(distinct[j]).key.fingerprint);
}

/* Two releases that read the same Gerrit must compute the same id. */
static void the_id_of_an_event_never_changes(void **state)
{
    assert_span(
        build_submission(state, "{\"type\":\"t\",\"a\":[{\"b\":true}],\"eventCreatedOn\":1700000000}")->event.id,
        "8bfcebcb63296060a0103f086d5784e8");
}

static void the_routing_key_finds_the_project_and_branch_of_each_type(void **state)
{
    static const char *const cases[][2] = {
        {"{\"approvals\":[{\"type\":\"V\"}],\"change\":{\"project\":\"a\\u003d\",\"branch\":\"b\"},\"type\":\"t\"}",
         "t.a=.b.{x}"},
        {"{\"refUpdate\":{\"project\":\"a\",\"refName\":\"refs/heads/b\"},\"type\":\"t\"}", "t.a.refs/heads/b.{x}"},
        {"{\"refUpdates\":[{\"project\":\"a\",\"refName\":\"b\"},{\"project\":\"c\"}],\"type\":\"t\"}", "t.a.b.{x}"},
        {"{\"projectName\":\"a\",\"refUpdates\":[],\"type\":\"t\"}", "t.a..{x}"},
        {"{\"project\":{\"name\":\"a\"},\"ref\":\"b\",\"type\":\"t\"}", "t.a.b.{x}"},
        {"{\"type\":\"two\\nlines\"}", "unknown...{x}"},
        {"{\"type\":5}", "unknown...{x}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_span(build_submission(state, cases[i][0])->routing_key, cases[i][1]);
}

static void a_long_routing_key_is_cut_between_characters(void **state)
{
    AUTO_FREE char *text = memory_format("{\"type\":\"t\",\"project\":\"%0252d\xc3\xa9\"}", 0);
    assert_int_equal(build_submission(state, text)->routing_key.size, 254);
}

static void an_empty_object_is_stamped_and_a_provider_of_its_own_is_kept(void **state)
{
    assert_span(build_submission(state, "{}")->event.body,
                "{\"provider\":{\"name\":\"review\",\"host\":\"h\",\"port\":\"1\",\"scheme\":\"ssh\",\"event_id\":"
                "\"44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a\"}}");
    assert_span(build_submission(state, "{\"provider\":1}")->event.body, "{\"provider\":1}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_row_and_its_line_have_one_fingerprint_and_other_events_another),
        cmocka_unit_test(the_id_of_an_event_never_changes),
        cmocka_unit_test(the_routing_key_finds_the_project_and_branch_of_each_type),
        cmocka_unit_test(a_long_routing_key_is_cut_between_characters),
        cmocka_unit_test(an_empty_object_is_stamped_and_a_provider_of_its_own_is_kept),
    };
    return cmocka_run_group_tests(tests, create_builder, destroy_builder);
}
