/* The parts of HTTP that need no socket. test_transport.py has the listener and the client. */
#include "tests/unit/common/http_support.h"

#include "common/lib/http/fields.h"
#include "common/lib/http/peer.h"
#include "common/lib/http/url.h"

static void test_a_path_is_split_before_it_is_decoded(void **)
{
    struct url_path path = {};
    assert_true(url_path_parse(&path, SPAN("//a%2Fb/c+%zz%4/%00%41/")));
    assert_int_equal(path.count, 3);
    assert_string_equal(copy_to_string(path.segments[0]), "a/b");
    assert_string_equal(copy_to_string(path.segments[1]), "c+%zz%4");
    assert_true(span_equals(path.segments[2], SPAN("\0A")));
    assert_false(url_path_parse(&path, SPAN("/1/2/3/4/5/6/7/8/9")));
    url_path_free(&path);
}

static void test_parameters(void **)
{
    AUTO_BUFFER scratch = {};
    struct span query = SPAN("monkey=1&key=a+b%3D=&key=2&flag");
    assert_string_equal(copy_to_string(url_get_parameter(query, SPAN("key"), &scratch)), "a b==");
    assert_string_equal(copy_to_string(url_get_secret_parameter(query, SPAN("key"), &scratch)), "a+b==");
    assert_string_equal(copy_to_string(url_get_parameter(query, SPAN("flag"), &scratch)), "");
    assert_null(url_get_parameter(query, SPAN("other"), &scratch).data);
    assert_null(url_get_parameter(SPAN_ABSENT, SPAN("key"), &scratch).data);
}

static void test_what_is_under_a_prefix(void **)
{
    const char *inside[] = {"https://ci.example/hooks", "HTTPS://CI.Example:443/hooks/a?b=/../c",
                            "https://ci.example/x/../hooks/a", "https://ci.example/hooks/a%2Fb..c"};
    const char *outside[] = {"http://ci.example/hooks",
                             "https://ci.example:444/hooks",
                             "https://ci.example.other.example/hooks",
                             "https://ci.example@other.example/hooks",
                             "https://other.example\\@ci.example/hooks",
                             "https://other.example#@ci.example/hooks",
                             "https://user:word@ci.example/hooks",
                             "https://ci.example/hooksmore",
                             "https://ci.example/Hooks",
                             "https://ci.example/hooks/../admin",
                             "https://ci.example/hooks/%2e%2E/admin",
                             "https://ci.example/hooks/..%2fadmin",
                             "https://ci.example/hooks/..;/admin",
                             "https://ci.example/hooks/..\\admin",
                             "https://ci.example/hooks/a b",
                             "https://ci.example/hooks/\r\nX: 1",
                             "ci.example/hooks",
                             "file:///hooks",
                             ""};
    for (size_t i = 0; i < COUNT_OF(inside); i++)
        if (!url_is_under(span_of(inside[i]), "https://ci.example/hooks/"))
            fail_msg("%s was refused", inside[i]);
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        if (url_is_under(span_of(outside[i]), "https://ci.example/hooks"))
            fail_msg("%s was allowed", outside[i]);
    assert_false(url_is_under(SPAN("https://ci.example/hooks\0/x"), "https://ci.example/hooks"));
    assert_false(url_is_under(SPAN("https://ci.example.org/"), "https://ci.example"));
    assert_true(url_has_origin_of(SPAN("http://[::1]/other"), "http://user:word@[::1]:80/hook"));
    assert_false(url_has_origin_of(SPAN("http://ci.example/"), "pull://"));
}

static void test_authorization(void **)
{
    AUTO_BUFFER storage = {};
    struct span user, password;
    assert_string_equal(
        copy_to_string(http_get_authorization(parse_headers("authorization: bearer  k"), SPAN("Bearer"))), "k");
    assert_null(http_get_authorization(parse_headers("Authorization: Bearerk"), SPAN("Bearer")).data);
    assert_true(
        http_parse_basic_credentials(parse_headers("Authorization: Basic YTpiOmM="), &storage, &user, &password));
    assert_string_equal(copy_to_string(user), "a");
    assert_string_equal(copy_to_string(password), "b:c");
    assert_false(http_parse_basic_credentials(parse_headers("Authorization: Basic YWJj"), &storage, &user, &password));
    assert_false(http_parse_basic_credentials(parse_headers(""), &storage, &user, &password));
}

static void test_retry_after(void **)
{
    const int64_t now_ms = 1893553445000; /* 2030-01-02T03:04:05Z */
    assert_int_equal(http_parse_retry_after_ms(SPAN(" 120 "), now_ms), 120000);
    assert_int_equal(http_parse_retry_after_ms(SPAN("Wed, 02 Jan 2030 03:04:35 GMT"), now_ms), 30000);
    assert_int_equal(http_parse_retry_after_ms(SPAN("Wed, 02 Jan 2030 03:00:00 GMT"), now_ms), 0);
    assert_int_equal(http_parse_retry_after_ms(SPAN("soon"), now_ms), 0);
    assert_int_equal(http_parse_retry_after_ms(SPAN("18446744073709551615"), now_ms), INT64_C(365) * 86400000);
}

static void test_ambiguous_body_framing_is_rejected(void **)
{
    const char *rejected[] = {"Content-Length: 1\ncontent-length: 2",
                              "Content-Length: 1\nTransfer-Encoding: chunked",
                              "Content-Length: -1",
                              "Content-Length: 1, 1",
                              "Transfer-Encoding: gzip, chunked",
                              "Content-Length : 1"};
    for (size_t i = 0; i < COUNT_OF(rejected); i++)
        assert_non_null(framing_parse(parse_headers(rejected[i])).error);
    assert_int_equal(framing_parse(parse_headers("Content-Length: 7\nContent-Length: 7")).length, 7);
    assert_true(framing_parse(parse_headers("Transfer-Encoding: Chunked")).is_chunked);
}

static void assert_client(const char *nearest, const char *lines, const char *expected)
{
    struct peer_name name = {};
    memcpy(name.text, nearest, strlen(nearest));
    name = peer_resolve_client(name, parse_headers(lines), "10.0.0.0/9, fd00::/8");
    assert_string_equal(name.text, expected);
}

static void test_only_trusted_proxies_set_the_client_address(void **)
{
    assert_client("10.128.0.1", "X-Forwarded-For: 192.0.2.1", "10.128.0.1");
    assert_client("10.127.0.1", "X-Forwarded-For: 192.0.2.9, 192.0.2.1, 10.0.0.2", "192.0.2.1");
    assert_client("fd00::1", "X-Forwarded-For: 192.0.2.9\nX-Forwarded-For: 2001:DB8::1", "2001:db8::1");
    assert_client("10.0.0.1", "X-Forwarded-For: 192.0.2.9, <b>", "10.0.0.1");
    assert_client("10.0.0.1", "X-Forwarded-For: 10.0.0.3, 10.0.0.2", "10.0.0.3");
    assert_false(peer_check_ranges("10.0.0.0/33", nullptr));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_path_is_split_before_it_is_decoded),
        cmocka_unit_test(test_parameters),
        cmocka_unit_test(test_what_is_under_a_prefix),
        cmocka_unit_test(test_authorization),
        cmocka_unit_test(test_retry_after),
        cmocka_unit_test(test_ambiguous_body_framing_is_rejected),
        cmocka_unit_test(test_only_trusted_proxies_set_the_client_address),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
