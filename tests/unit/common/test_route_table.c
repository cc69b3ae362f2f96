#include "tests/unit/unit.h"

#include "common/lib/http/route_table.h"

static const char *const routes[][3] = {
    {"GET", "/", "root"},          {"GET", "/items/{id}", "read"}, {"DELETE", "/items/{id}", "delete"},
    {"GET", "/items/all", "list"}, {"POST", "/inbox/*", "inbox"},  {nullptr, "/livez", "liveness"},
};

/* Each case is a method, a path and the expected result: 404, or the route's name, any 405 and the parameters. */
static void check_cases(struct http_route_table table, const char *const cases[][3], size_t count)
{
    for (size_t i = 0; i < COUNT_OF(routes); i++)
        http_route_table_add(&table, routes[i][0], routes[i][1], routes[i][2]);
    for (size_t i = 0; i < count; i++) {
        struct http_route_match match = http_route_table_find(&table, span_of(cases[i][0]), span_of(cases[i][1]));
        AUTO_BUFFER result = {};
        buffer_add_text(&result, match.data ? match.data : "404");
        buffer_add_text(&result, match.data && !match.is_method_allowed ? " 405" : "");
        for (size_t j = 0; j < match.parameters.count; j++)
            buffer_format(&result, " %.*s", SPAN_PRINT(match.parameters.items[j]));
        if (strcmp(buffer_text(&result), cases[i][2]) != 0)
            fail_msg("%s %s: expected %s, got %s", cases[i][0], cases[i][1], cases[i][2], buffer_text(&result));
    }
    http_route_table_free(&table);
}

TEST(paths_match_byte_for_byte_by_default)
{
    static const char *const cases[][3] = {
        {"GET", "/", "root"},
        {"HEAD", "/items/a%2Fb", "read a%2Fb"},
        {"DELETE", "/items/all", "delete all"},
        {"GET", "/items/all", "list"},
        {"PUT", "/items/7", "read 405 7"},
        {"PUT", "/livez", "liveness"},
        {"POST", "/inbox", "inbox"},
        {"POST", "/inbox/a/b", "inbox a b"},
        {"POST", "/inbox/1/2/3/4/5/6/7/8/9/10", "404"},
        {"GET", "/items/", "404"},
        {"GET", "/LIVEZ", "404"},
        {"GET", "/livez/", "404"},
        {"GET", "//livez", "404"},
        {"GET", "x/livez", "404"},
    };
    check_cases((struct http_route_table){}, cases, COUNT_OF(cases));
}

TEST(case_prefix_and_trailing_slash_can_be_ignored)
{
    static const char *const cases[][3] = {
        {"GET", "/API/Items/Ab/", "read Ab"}, {"GET", "/api/", "root"},   {"GET", "/api", "404"},
        {"GET", "/livez//", "404"},           {"GET", "/%6civez", "404"},
    };
    check_cases(
        (struct http_route_table){.ignores_case = true, .ignores_trailing_slash = true, .optional_prefix = SPAN("api")},
        cases, COUNT_OF(cases));
}

TEST(decoding_skips_empty_segments_and_keeps_an_escaped_slash)
{
    static const char *const cases[][3] = {
        {"GET", "//%69tems//a%2Fb/", "read a/b"},
        {"POST", "/inbox/2/3/4/5/6/7/8/9", "404"},
    };
    check_cases((struct http_route_table){.decodes_path = true}, cases, COUNT_OF(cases));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_match_byte_for_byte_by_default),
        cmocka_unit_test(case_prefix_and_trailing_slash_can_be_ignored),
        cmocka_unit_test(decoding_skips_empty_segments_and_keeps_an_escaped_slash),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
