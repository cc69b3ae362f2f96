/* Which subscriptions match an event, and that the indexes do not change the result. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/core/config/load.h"
#include "common/core/filter/filter_index.h"
#include "common/core/match/match_result.h"
#include "common/core/match/router.h"
#include "common/lib/base/file.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"

#define PICK(seed, choices) ((choices)[(size_t)rand_r(seed) % COUNT_OF(choices)])

static const char preamble[] = "brokers: {name: main, uri: amqp://127.0.0.1}\n"
                               "events: [{name: Build.Done}, {name: Job, type: queue}, {name: Ask, type: sync},\n"
                               "  {name: orders, input_schema: CustomEventSchema,\n"
                               "   input_mapping: {eventType: {sourceField: a}, subject: {defaultValue: /s}}}]\n"
                               "publishers: [{name: p, auth: none}, {name: q, auth: none}]\n"
                               "subscribers:\n- name: s\n  subscriptions:\n";

struct fixture {
    struct buffer yaml, headers, text;
    const struct model *model;
    struct router *router;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = memory_new(sizeof *fixture);
    buffer_add_text(&fixture->yaml, preamble);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    router_destroy(fixture->router);
    model_release(fixture->model);
    buffer_free(&fixture->yaml);
    buffer_free(&fixture->headers);
    buffer_free(&fixture->text);
    free(fixture);
    return 0;
}

static void add_subscription(struct fixture *fixture, const char *keys)
{
    buffer_format(&fixture->yaml, "  - {url: 'http://127.0.0.1/', %s}\n", keys);
}

static void start_router(struct fixture *fixture)
{
    char path[] = "/tmp/webr-router-XXXXXX";
    struct error error;
    close(mkstemp(path));
    assert_true(file_replace(path, buffer_span(&fixture->yaml), &error));
    fixture->model = model_read(path, &error);
    unlink(path);
    if (!fixture->model)
        fail_msg("%s", error.text);
    fixture->router = router_create(fixture->model);
}

static struct event make_event(struct fixture *fixture, const char *name, const char *publisher, const char *body)
{
    return (struct event){.id = SPAN("0123456789abcdef0123456789abcdef"),
                          .name = span_of(name),
                          .publisher = span_of(publisher),
                          .content_type = SPAN("application/json"),
                          .headers = buffer_span(&fixture->headers),
                          .body = span_of(body)};
}

/* The matching subscriptions' names, each with ! after it if its filter failed, or ? if it was deferred. */
static const char *get_matches(struct fixture *fixture, struct event event)
{
    const struct route_match *matches;
    size_t count = router_match(fixture->router, &event, &matches);
    buffer_clear(&fixture->text);
    for (size_t i = 0; i < count; i++)
        buffer_format(&fixture->text, "%s%s ", matches[i].subscription->identity.name,
                      matches[i].failure            ? "!"
                      : matches[i].deferred_filters ? "?"
                                                    : "");
    return buffer_text(&fixture->text);
}

static const char *explain_mismatch(struct fixture *fixture, const char *label, struct event event)
{
    buffer_clear(&fixture->text);
    const struct subscription *subscription = model_find_subscription(fixture->model, span_of(label));
    assert_false(router_explain(fixture->router, subscription, &event, &fixture->text));
    return buffer_text(&fixture->text);
}

static void test_names_patterns_publishers_and_headers(void **state)
{
    struct fixture *f = *state;
    add_subscription(f, "name: all, event: '#'");
    add_subscription(f, "name: twice, event: [build.done, 'Build.*']");
    add_subscription(f, "name: off, event: Build.Done, active: false");
    add_subscription(f, "name: from-q, event: Build.Done, publisher: q");
    add_subscription(f, "name: tagged, event: Build.Done, header_filter: \"it's\"");
    start_router(f);
    struct event event = make_event(f, "BUILD.done", "p", "{}");
    assert_string_equal(get_matches(f, event), "all twice ");
    assert_string_equal(get_matches(f, make_event(f, "Unknown", "", "")), "all ");
    assert_string_equal(get_matches(f, make_event(f, "Job", "p", "{}")), "");
    assert_string_equal(explain_mismatch(f, "s/off", event), "it is inactive");
    assert_string_equal(explain_mismatch(f, "s/from-q", event), "it is for the publisher q, not p");
    assert_string_equal(explain_mismatch(f, "s/tagged", event),
                        "header_filter: FILTER_STRING = 'it's' is NULL, as FILTER_STRING is missing");
    assert_string_equal(explain_mismatch(f, "s/twice", make_event(f, "Job", "p", "")),
                        "it is for the event build.done or Build.*, not Job");
    headers_add(&f->headers, SPAN("filter_string"), SPAN("it's"));
    assert_string_equal(get_matches(f, make_event(f, "Build.Done", "q", "{}")), "all twice from-q tagged ");
}

static void test_each_kind_of_event_has_its_destination(void **state)
{
    struct fixture *f = *state;
    add_subscription(f, "name: off, event: Job, active: false, filter: \"$$->'Body'->>'a' = '1'\"");
    add_subscription(f, "name: first, event: Job, filter: \"$$->'Body'->>'a'='1'\"");
    add_subscription(f, "name: second, event: Job, filter: \"($$->'Body'->>'a' = '1')\"");
    add_subscription(f, "name: any, event: Job");
    add_subscription(f, "name: ask, event: Ask");
    add_subscription(f, "name: topic, event: Build.Done");
    start_router(f);
    const struct route_match *matches;
    struct event job = make_event(f, "Job", "p", "{\"a\": 1}"), ask = make_event(f, "Ask", "p", "{}");
    struct event topic = make_event(f, "Build.Done", "p", "{}");
    assert_string_equal(get_matches(f, job), "first any ");
    assert_int_equal(router_match(f->router, &job, &matches), 2);
    assert_int_equal(matches->destination->member_count, 3);
    assert_true(span_equals(matches->route, span_of(matches->destination->name)));
    assert_int_equal(router_match(f->router, &ask, &matches), 1);
    assert_null(matches->destination);
    assert_int_equal(router_match(f->router, &topic, &matches), 1);
    assert_ptr_equal(matches->destination, model_find_destination(f->model, SPAN("s")));
    assert_true(span_equals(matches->route, SPAN("s/topic")));
}

static void test_a_failure_counts_unless_an_equality_rejects_the_event(void **state)
{
    struct fixture *f = *state;
    add_subscription(f, "name: cast, event: '#', filter: \"($$->'Body'->>'n')::int > 1 AND $$->'Body'->>'a' = 'x'\"");
    start_router(f);
    assert_string_equal(get_matches(f, make_event(f, "e", "p", "{\"n\": \"two\", \"a\": \"x\"}")), "cast! ");
    assert_string_equal(get_matches(f, make_event(f, "e", "p", "{\"n\": \"two\", \"a\": \"y\"}")), "");
    assert_string_equal(get_matches(f, make_event(f, "e", "p", "{\"n\": \"two\"}")), "");
}

static void test_a_grid_filter_reads_the_envelope_and_a_filter_the_body(void **state)
{
    struct fixture *f = *state;
    add_subscription(f, "name: both, event: orders, filter: \"$$->'Body'->>'n' = 1\", "
                        "eventgrid_filter: {includedEventTypes: [made], subjectBeginsWith: /s}");
    start_router(f);
    assert_string_equal(get_matches(f, make_event(f, "orders", "p", "{\"a\": \"Made\", \"n\": 1}")), "both ");
    assert_string_equal(get_matches(f, make_event(f, "orders", "p", "{\"a\": \"Gone\", \"n\": 1}")), "");
}

#define COSTLY "$$->'Body'->>'text' ~ '^(a+)+$|!$'"

static void test_a_costly_filter_is_deferred_unless_something_cheap_rejects(void **state)
{
    struct fixture *f = *state;
    add_subscription(f, "name: a, event: Build.Done, filter: \"" COSTLY "\"");
    add_subscription(f, "name: probe, event: Build.Done, filter: \"(" COSTLY ") = true\"");
    add_subscription(f, "name: cheap, event: Build.Done, filter: \"$$->'Body' ? 'text'\"");
    add_subscription(f, "name: tagged, event: Build.Done, header_filter: x, filter: \"" COSTLY "\"");
    add_subscription(f, "name: other, event: Build.Done, filter: \"" COSTLY " AND $$->'Body'->>'n' = '1'\"");
    add_subscription(f,
                     "name: grid, event: Build.Done, filter: \"" COSTLY "\", eventgrid_filter: {subjectEndsWith: x}");
    add_subscription(f, "name: sync, event: Ask, filter: \"" COSTLY "\"");
    start_router(f);
    const char *body = "{\"text\": \"aaaaaaaaaaaaa!\"}";
    assert_string_equal(get_matches(f, make_event(f, "Build.Done", "p", "{\"text\": \"a\"}")), "a probe cheap ");
    assert_string_equal(get_matches(f, make_event(f, "Build.Done", "p", body)), "a? probe? cheap ");
    assert_string_equal(get_matches(f, make_event(f, "Ask", "p", body)), "sync ");
}

static void test_deferred_filters_are_evaluated_without_the_model(void **state)
{
    static const struct {
        const char *body;
        enum filter_result result;
    } cases[] = {
        {"{\"subject\": \"x\", \"text\": \"aaaaaaaaaaaaa!\"}", FILTER_TRUE},
        {"{\"subject\": \"y\", \"text\": \"aaaaaaaaaaaaa!\"}", FILTER_FALSE},
        {"{\"subject\": \"x\", \"text\": \"aaaaaaaaaaaaa?\"}", FILTER_FALSE},
        {"{\"subject\": \"x\", \"text\": \"aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa?\"}", FILTER_FAILED},
    };
    struct fixture *f = *state;
    add_subscription(f, "name: a, event: Build.Done, filter: \"" COSTLY "\", eventgrid_filter: {subjectEndsWith: x}");
    start_router(f);
    const struct route_match *match;
    struct event event = make_event(f, "Build.Done", "p", cases[0].body);
    assert_int_equal(router_match(f->router, &event, &match), 1);
    struct filter_input *input = filter_input_create();
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        filter_input_set(input, SPAN(""), span_of(cases[i].body));
        assert_int_equal(match_result_evaluate_deferred(span_of(match->deferred_filters), input, nullptr),
                         cases[i].result);
    }
    assert_int_equal(match_result_evaluate_deferred(SPAN("no filter"), input, nullptr), FILTER_FAILED);
    filter_input_set(input, SPAN(""), span_of(cases[0].body));
    filter_input_interrupt(input);
    assert_int_equal(match_result_evaluate_deferred(span_of(match->deferred_filters), input, nullptr), FILTER_FAILED);
    filter_input_destroy(input);
}

static void test_more_names_than_are_cached(void **state)
{
    struct fixture *f = *state;
    add_subscription(f, "name: odd, event: '*.1'");
    start_router(f);
    for (int i = 0; i < 3000; i++) {
        AUTO_FREE char *name = memory_format("%0*d.%d", i % 300, i, i % 2);
        assert_string_equal(get_matches(f, make_event(f, name, "p", "{}")), i % 2 ? "odd " : "");
    }
}

static void test_the_filter_index_offers_one_of_a_thousand(void **state)
{
    struct fixture *f = *state;
    enum { COUNT = 1000 };
    struct filter_index_entry entries[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        buffer_clear(&f->text);
        buffer_format(&f->text, "$$->'Body'->>'type' = 'merged' AND $$->'Body'->>'project' IN ('p%zu', 'q%zu')", i, i);
        entries[i] = (struct filter_index_entry){i, {filter_compile(buffer_span(&f->text), nullptr)}};
    }
    struct filter_index *index = filter_index_create(entries, COUNT);
    struct filter_input *input = filter_input_create();
    filter_input_set(input, SPAN_ABSENT, SPAN("{\"type\": \"merged\", \"project\": \"q77\"}"));
    AUTO_FREE filter_id_vector ids = {};
    filter_index_add_candidates(index, input, &ids);
    assert_int_equal(ids.count, 1);
    assert_int_equal(ids.items[0], 77);
    filter_input_destroy(input);
    filter_index_destroy(index);
    for (size_t i = 0; i < COUNT; i++)
        filter_destroy((struct filter *)entries[i].filters[0]);
}

static void subscribe_at_random(struct fixture *fixture, unsigned *seed, int number)
{
    static const char *const events[] = {"'#'", "Build.Done", "[build.done, '*.Done']", "'Gerrit.*'", "orders"};
    static const char *const extras[] = {"active: true", "active: true", "active: false", "publisher: q",
                                         "header_filter: x"};
    static const char *const grid_filters[] = {
        "{includedEventTypes: [X, y]}", "{subjectEndsWith: s}",
        "{advancedFilters: [{operatorType: NumberIn, key: data.b, values: [1, 2]}]}",
        "{advancedFilters: [{operatorType: StringNotIn, key: data.b, values: [x]}]}"};
    static const char *const probes[] = {"$$->'Body'->>'a'", "$$->'Body'->'a'", "$$->'Body'->>'b'", "$$->'Body'->'b'",
                                         "$$->'Header'->>'FILTER_STRING'"};
    static const char *const tests[] = {
        "= 'x'",  "= '1'",       "= 1.0",  "IN (2, 1e0, NULL)", "IN ('x', 'y', 'x')", "= true",
        "!= 'x'", "IS NOT NULL", "= NULL", "= '[1.0]'",         "::int = 1",          "::int > 0"};
    static const char *const joints[] = {"AND", "AND", "OR"};
    AUTO_BUFFER keys = {};
    const char *event = PICK(seed, events);
    buffer_format(&keys, "name: n%d, event: %s, %s, filter: \"", number, event, PICK(seed, extras));
    for (int more = rand_r(seed) % 3; more >= 0; more--) {
        const char *probe = PICK(seed, probes), *test = PICK(seed, tests);
        buffer_format(&keys, "(%s) %s %s ", probe, test, more ? PICK(seed, joints) : "\"");
    }
    if (strcmp(event, "orders") == 0)
        buffer_format(&keys, ", eventgrid_filter: %s", PICK(seed, grid_filters));
    add_subscription(fixture, buffer_text(&keys));
}

static void test_the_indexes_give_what_asking_each_subscription_gives(void **state)
{
    static const char *const names[] = {"Build.Done", "build.DONE", "Gerrit.x", "orders", "orders", "other"};
    static const char *const values[] = {"\"x\"", "\"\\u0078\"", "\"y\"", "1",    "1.00",
                                         "\"1\"", "2",           "true",  "null", "[1]"};
    struct fixture *f = *state;
    unsigned seed = 1;
    for (int i = 0; i < 400; i++)
        subscribe_at_random(f, &seed, i);
    start_router(f);
    AUTO_BUFFER body = {}, expected = {}, explanation = {};
    size_t matched = 0, failed = 0;
    for (int i = 0; i < 300; i++) {
        buffer_clear(&f->headers);
        headers_add(&f->headers, SPAN("FILTER_STRING"), i % 3 ? SPAN("x") : SPAN("1"));
        buffer_clear(&body);
        buffer_format(&body, "{\"a\": %s", PICK(&seed, values));
        buffer_format(&body, ", \"%s\": %s}", i % 7 ? "b" : "c", PICK(&seed, values));
        struct event event = make_event(f, PICK(&seed, names), i % 2 ? "p" : "q", buffer_text(&body));
        buffer_clear(&expected);
        for (size_t j = 0; j < f->model->subscription_count; j++) {
            buffer_clear(&explanation);
            bool is_match = router_explain(f->router, &f->model->subscriptions[j], &event, &explanation);
            bool has_failed = span_starts_with(buffer_span(&explanation), SPAN("its filter fails"));
            if (is_match || has_failed)
                buffer_format(&expected, "n%zu%s ", j, has_failed ? "!" : "");
            matched += is_match;
            failed += has_failed;
        }
        assert_string_equal(get_matches(f, event), buffer_text(&expected));
    }
    assert_true(matched > 1000 && failed > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_names_patterns_publishers_and_headers, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_each_kind_of_event_has_its_destination, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_a_failure_counts_unless_an_equality_rejects_the_event, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_a_grid_filter_reads_the_envelope_and_a_filter_the_body, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_a_costly_filter_is_deferred_unless_something_cheap_rejects, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(test_deferred_filters_are_evaluated_without_the_model, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_more_names_than_are_cached, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_the_filter_index_offers_one_of_a_thousand, set_up, tear_down),
        cmocka_unit_test_setup_teardown(test_the_indexes_give_what_asking_each_subscription_gives, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
