/* script_support.h: Runs scripts through a real pool, and records the result of each run. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/core/script/pool.h"

#define TEST_LIMITS ((struct script_limits){.time_ms = 5000, .memory = 16 << 20})

struct test_run {
    struct script *script;
    struct script_run *run;
    struct script_result *result;
    const struct script_reply *reply; /* if NULL, calls get no reply */
    struct buffer calls;              /* one line per call */
};

static inline void test_run_on_done(void *context, struct script_result *result)
{
    struct test_run *test = context;
    assert_null(test->result);
    test->result = result;
}

static inline void test_run_on_call(void *context, const struct script_call *call)
{
    struct test_run *test = context;
    buffer_format(&test->calls, "%d %.*s %.*s %.*s %s%.*s\n", call->number, SPAN_PRINT(call->method),
                  SPAN_PRINT(call->endpoint), SPAN_PRINT(call->path), call->body_is_json ? "json:" : "",
                  SPAN_PRINT(call->body));
    if (test->reply)
        script_run_reply(test->run, test->reply);
}

static inline struct event make_json_event(const char *body)
{
    return (struct event){.content_type = SPAN("application/json"), .body = span_of(body)};
}

/* Compiles `source`, unless `test` already has a script. */
static inline void test_run_start(struct test_run *test, struct script_pool *pool, const char *owner,
                                  const char *source, struct event event)
{
    static const struct script_handlers handlers = {.done = test_run_on_done, .call = test_run_on_call};
    struct error error;
    if (!test->script && !(test->script = script_compile("test", span_of(source), nullptr, &error)))
        fail_msg("%s", error.text);
    test->run = script_pool_run(pool, owner, test->script, &event, &handlers, test);
}

static inline const struct script_result *test_run_wait(struct test_run *test)
{
    while (!test->result)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
    return test->result;
}

static inline void test_run_free(struct test_run *test)
{
    script_destroy(test->script);
    free(test->result);
    buffer_free(&test->calls);
    *test = (struct test_run){};
}

static inline void assert_text(struct span actual, const char *expected)
{
    if (!actual.data || !span_equals(actual, span_of(expected)))
        fail_msg("got <%.*s>, not <%s>", SPAN_PRINT(actual), expected);
}

/* Both functions wait for `test`, and free it. */
static inline void assert_output(struct test_run *test, const char *message)
{
    if (test_run_wait(test)->failure)
        fail_msg("%s", test->result->failure);
    assert_text(test->result->message, message);
    test_run_free(test);
}

static inline void assert_fails(struct test_run *test, const char *failure)
{
    assert_text(span_head(span_of(test_run_wait(test)->failure), strlen(failure)), failure);
    test_run_free(test);
}

static inline int create_pool(void **state)
{
    *state = script_pool_create(uv_default_loop(), TEST_LIMITS);
    return 0;
}

static inline int destroy_pool(void **state)
{
    script_pool_destroy(*state);
    return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}
