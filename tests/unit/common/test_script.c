/* A script's inputs and results. */
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "tests/unit/common/script_support.h"

#define BOM "\xef\xbb\xbf"

static void expect_event_output(void **state, struct event event, const char *source, const char *message)
{
    struct test_run test = {};
    test_run_start(&test, *state, "owner", source, event);
    assert_output(&test, message);
}

static void expect_output(void **state, const char *body, const char *source, const char *message)
{
    expect_event_output(state, make_json_event(body), source, message);
}

static void expect_failure(void **state, const char *source, const char *failure)
{
    struct test_run test = {};
    test_run_start(&test, *state, "owner", source, make_json_event("{}"));
    assert_fails(&test, failure);
}

static void the_message_is_an_object_only_for_json(void **state)
{
    expect_output(state, BOM "{\"a\": [1]}", "$outmessage = {b: $inmessage.a}", "{\"b\":[1]}");
    expect_output(state, "{\"a\":1}", "$inmessage.a++; $outmessage = $inmessage", "{\"a\":2}");
    expect_output(state, "{}", "var $inmessage = 7; $outmessage = $inmessage", "7");
    expect_output(state, "{'a': 1}", "$outmessage = typeof $inmessage", "string");
    struct event text = {.content_type = SPAN("text/plain"), .body = SPAN(BOM "[1]\xff")};
    expect_event_output(state, text, "$outmessage = $inmessage", "[1]\xef\xbf\xbd");
}

static void headers_and_the_event_can_be_read(void **state)
{
    AUTO_BUFFER headers = {};
    headers_add(&headers, SPAN("X-Kind"), SPAN("a"));
    headers_add(&headers, SPAN("X-Kind"), SPAN("b"));
    struct event event = {
        .name = SPAN("N"), .id = SPAN("i"), .digest = SPAN("d"), .publisher = SPAN("p"), .accepted_ms = 1500};
    event.headers = buffer_span(&headers);
    expect_event_output(state, event,
                        "h = $inheader; $outmessage = [h['x-KIND'], 'x-kind' in h, h.hasOwnProperty('x-kind'), h.z]",
                        "[\"a, b\",true,true,null]");
    expect_event_output(state, event, "r = []; for (n in $inheader) r.push(n); $outmessage = [r, $inheader]",
                        "[[\"X-Kind\"],{\"X-Kind\":\"a, b\"}]");
    expect_event_output(state, event, "$outmessage = $event",
                        "{\"name\":\"N\",\"id\":\"i\",\"digest\":\"d\",\"publisher\":\"p\","
                        "\"time\":\"1970-01-01T00:00:01.500Z\"}");
    struct test_run test = {};
    test_run_start(&test, *state, "owner", "$outheader = $inheader", event);
    assert_text(headers_get(test_run_wait(&test)->headers, SPAN("X-Kind")), "a, b");
    test_run_free(&test);
}

static void only_what_is_set_comes_back(void **state)
{
    struct test_run test = {};
    test_run_start(&test, *state, "owner", "x = [$outmessage, $outheader, $url, $statuscode]; if (0) $outmessage.a = 1",
                   make_json_event("{}"));
    const struct script_result *result = test_run_wait(&test);
    assert_false(result->failure || result->message.data || result->headers.data || result->url.data ||
                 result->method.data || result->param.data || result->status || result->is_dropped);
    test_run_free(&test);

    test_run_start(&test, *state, "owner",
                   "$outheader['X-A'] = 5; $outheader.B = null; $url = 'u'; $method = 'PUT'; $param = 12; $drop = 1;"
                   "$statusCode = '403'; $outmessage.text = $statuscode",
                   make_json_event("{}"));
    result = test_run_wait(&test);
    assert_text(headers_get(result->headers, SPAN("X-A")), "5");
    assert_null(headers_get(result->headers, SPAN("B")).data);
    assert_text(result->url, "u");
    assert_text(result->method, "PUT");
    assert_text(result->param, "12");
    assert_true(result->is_dropped && result->message_is_json && result->status == 403);
    assert_output(&test, "{\"text\":\"403\"}");
    expect_output(state, "{}", "$outmessage = ''", "");
}

static void every_character_is_kept(void **state)
{
    expect_output(state, "[\"😀é\", \"\\ud83d\\ude00é\"]",
                  "m = $inmessage; $outmessage = [m, m[0] === m[1], m[0] === '😀é', m[0].length, /😀/.test(m[0])]",
                  "[[\"😀é\",\"😀é\"],true,true,3,true]");
    expect_output(state, "{}", "$outmessage = encodeURIComponent('😀') + '😀'[0] + '\\ud836\\udc00'",
                  "%F0%9F%98%80\xef\xbf\xbd\xf0\x9d\xa0\x80");
}

static void large_integers_pass_through(void **state)
{
    const char *ids = "[9007199254740993,9007199254740992,-9007199254740995,12345678901234567890,12345678901234567891,"
                      "1000000000000000000000000000001,1000000000000000000000,\"12345678901234567000\",0.5]";
    expect_output(state, ids, "$outmessage = $inmessage", ids);
    expect_output(state, ids, "$outmessage = JSON.stringify($inmessage)", ids);
    expect_output(state, ids, "m = $inmessage; $outmessage = 'v1.' + m[3] + '/' + m[5]",
                  "v1.12345678901234567890/1000000000000000000000000000001");
    expect_output(state, ids,
                  "m = $inmessage; $outmessage = [typeof m[0], m[3] < m[4], m[0] === m[1], m[3] / 1e19 | 0]",
                  "[\"number\",true,false,1]");
    expect_output(state, "9007199254740993", "$outmessage = $inmessage === 9007199254740993", "true");
    expect_output(state, "[0.1234567890123456789e1]", "$outmessage = $inmessage[0].toFixed(2)", "1.23");
}

static void seeded_integers_pass_through(void **state)
{
    unsigned seed = 1;
    AUTO_BUFFER body = {};
    for (int i = 0; i < 3000; i++) {
        buffer_format(&body, "%s%s%d", i ? "," : "[", rand_r(&seed) % 2 ? "-" : "", 1 + rand_r(&seed) % 9);
        for (int left = 14 + rand_r(&seed) % 14; left > 0; left--)
            buffer_format(&body, "%d", i % 2 && left > 2 ? 0 : rand_r(&seed) % 10);
    }
    buffer_add_byte(&body, ']');
    expect_output(state, buffer_text(&body), "$outmessage = $inmessage", buffer_text(&body));
}

static void no_state_passes_between_runs(void **state)
{
    const char *source = "$outmessage = [typeof a, typeof b, typeof ''.has, typeof JSON, typeof $outheader.c].join();"
                         "a = 1; var b = 2; $outheader.c = 3; JSON = null;"
                         "String.prototype.has = function (s) { return this.indexOf(s) >= 0 };"
                         "o = {}; o.toString = function () { return 'ab' }; $outmessage += String(o).has('b')";
    for (int i = 0; i < 3; i++)
        expect_output(state, "{}", source, "undefined,undefined,undefined,object,undefinedtrue");

    struct test_run runs[2] = {};
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        test_run_start(&runs[i], *state, "owner", "$outmessage = Math.random()", make_json_event("{}"));
    assert_false(span_equals(test_run_wait(&runs[0])->message, test_run_wait(&runs[1])->message));
    test_run_free(&runs[0]);
    test_run_free(&runs[1]);
}

static void a_failure_names_its_line_and_cause(void **state)
{
    expect_failure(state, BOM "a = 1;\r\nb = $inmessage.x.y;\r\n", "line 2 of test: TypeError");
    expect_failure(state, "\n\nthrow {code: 7}", "line 3 of test: {\"code\":7}");
    expect_failure(state, "\nJSON.parse('{')", "line 2 of test: SyntaxError");
    expect_failure(state, "function f() { return 1 + f() }\nf()", "line 1 of test: RangeError");
    expect_failure(state, "$outmessage = {}; $outmessage.a = $outmessage", "test: $outmessage: TypeError: cyclic");
    expect_failure(state, "$statuscode = 42", "test: $statuscode: RangeError");
    expect_failure(state, "$outheader = 'a: b'", "test: $outheader: TypeError");
    expect_failure(state, "Duktape.gc()", "line 1 of test: ReferenceError");
}

static void memory_is_limited_but_garbage_is_free(void **state)
{
    /* Under ASan, exhausting the heap takes seconds, and the time limit must not expire first. */
    script_pool_set_limits(*state, (struct script_limits){20 * TEST_LIMITS.time_ms, TEST_LIMITS.memory});
    expect_failure(state, "for (s = 'x';;) s += s", "test: it passed the memory limit of 16 MiB");
    expect_failure(state, "for (l = null;;) l = [l]", "test: it passed the memory limit of 16 MiB");
    expect_output(state, "{}",
                  "for (i = 0, s = ''; i < 2e5; i++) { o = {}; o.o = o; if (i < 2e4) s += 'x' } $outmessage = i",
                  "200000");
    script_pool_set_limits(*state, TEST_LIMITS);
}

static void calls_reach_the_parent(void **state)
{
    struct test_run test = {.reply = &(struct script_reply){.status = 201, .body = SPAN("{\"id\":9007199254740993}")}};
    test_run_start(
        &test, *state, "owner",
        "r = webPost('jira', 'a', {b: '😀'}); webPut('jira', '/' + r.Response.id, 'text'); webDelete('jira');"
        "$outmessage = [r, ctf_get('/c')]",
        make_json_event("{}"));
    test_run_wait(&test);
    assert_string_equal(buffer_text(&test.calls), "1 POST jira a json:{\"b\":\"😀\"}\n"
                                                  "2 PUT jira /9007199254740993 text\n"
                                                  "3 DELETE jira  \n4 GET ctf /c \n");
    assert_output(&test,
                  "[{\"Response\":{\"id\":9007199254740993},\"Status\":201,\"Error\":\"\"},{\"id\":9007199254740993}]");

    test.reply = &(struct script_reply){.status = 404, .body = SPAN("gone")};
    test_run_start(&test, *state, "owner", "$outmessage = webGet('x', 'y')", make_json_event("{}"));
    assert_output(&test, "{\"Response\":\"gone\",\"Status\":404,\"Error\":\"HTTP 404\"}");
    test.reply = &(struct script_reply){.error = SPAN("no such endpoint"), .is_thrown = true};
    test_run_start(&test, *state, "owner", "\nwebGet('x', 'y')", make_json_event("{}"));
    assert_fails(&test, "line 2 of test: Error: no such endpoint");
    test.reply = &(struct script_reply){.status = 200};
    test_run_start(&test, *state, "owner", "for (;;) webGet('x', 'y')", make_json_event("{}"));
    assert_fails(&test, "line 1 of test: RangeError: a script may make 1000 calls");
}

static struct span find_stored(void *, struct span name)
{
    static const char *const stored[][2] = {
        {"my-lib", "function twice(n) {\n  return 2 * n.value\n} // no line end"},
        {"caller", "webGet('a', 'b')"},
        {"loop", "\n$include$loop"},
        {"x1", "$include$x2 $include$x2 $include$x2 $include$x2 $include$x2 $include$x2 $include$x2 $include$x2"},
        {"x2", "$include$x3 $include$x3 $include$x3 $include$x3 $include$x3 $include$x3 $include$x3 $include$x3"},
        {"x3", "$include$x4 $include$x4 $include$x4 $include$x4 $include$x4 $include$x4 $include$x4 $include$x4"},
        {"x4", ""}};
    for (size_t i = 0; i < COUNT_OF(stored); i++)
        if (span_equals(name, span_of(stored[i][0])))
            return span_of(stored[i][1]);
    return SPAN_ABSENT;
}

static struct script *compile_script(const char *source, struct error *error)
{
    const struct script_library library = {find_stored, nullptr, SPAN("'use strict'; var base = $inmessage.a.b;")};
    return script_compile("test", span_of(source), &library, error);
}

static void includes_and_the_init_script_keep_their_lines(void **state)
{
    const char *const cases[][3] = {
        {"$include$my-lib; n = twice({value: base});\nthrow n", "{\"a\":{\"b\":4}}", "line 2 of test: 8"},
        {"\n\n$include$my-lib\ntwice()", "{\"a\":1}", "line 2 of my-lib: TypeError"},
        {"/['\"]/; // $include$a\n/* $include$b */ throw '$include$c'", "{\"a\":1}", "line 2 of test: $include$c"},
        {"1;\n2;", "{}", "line 1 of the init script: TypeError"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct test_run test = {.script = compile_script(cases[i][0], nullptr)};
        assert_false(script_calls_out(test.script));
        test_run_start(&test, *state, "owner", nullptr, make_json_event(cases[i][1]));
        assert_fails(&test, cases[i][2]);
    }
    struct script *script = compile_script("$include$caller", nullptr);
    assert_true(script_calls_out(script));
    script_destroy(script);
}

static void bad_scripts_are_rejected(void **)
{
    const char *const cases[][2] = {
        {"$include$my-lib\nx = ;", "line 2 of test: SyntaxError"},
        {"let a = 1", "scripts are ES5"},
        {"f = x => x", "scripts are ES5"},
        {"s = `a`", "scripts are ES5"},
        {"\n$include$gone", "line 2 of test: $include$gone: there is no stored script"},
        {"$include$loop", "line 2 of loop: $include$loop: that script would include itself"},
        {"$include$x1 $include$x1", "1000 in all"},
        {"\n'caf\xe9'", "line 2 of test: this is not UTF-8"},
        {"/((a{1000}){1000}){1000}/", "too large"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error error;
        assert_null(compile_script(cases[i][0], &error));
        if (!strstr(error.text, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], error.text);
    }
}

int main(int argc, char **argv)
{
    script_child_main(argc, argv);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_message_is_an_object_only_for_json),
        cmocka_unit_test(headers_and_the_event_can_be_read),
        cmocka_unit_test(only_what_is_set_comes_back),
        cmocka_unit_test(every_character_is_kept),
        cmocka_unit_test(large_integers_pass_through),
        cmocka_unit_test(seeded_integers_pass_through),
        cmocka_unit_test(no_state_passes_between_runs),
        cmocka_unit_test(a_failure_names_its_line_and_cause),
        cmocka_unit_test(memory_is_limited_but_garbage_is_free),
        cmocka_unit_test(calls_reach_the_parent),
        cmocka_unit_test(includes_and_the_init_script_keep_their_lines),
        cmocka_unit_test(bad_scripts_are_rejected),
    };
    return cmocka_run_group_tests(tests, create_pool, destroy_pool);
}
