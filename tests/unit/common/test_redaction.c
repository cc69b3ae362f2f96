/* Redaction of URLs, and of responses that echo a request. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/core/config/uri.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/redaction.h"

static void test_url_is_reduced_to_its_origin(void **)
{
    static const char *const cases[][2] = {
        {"https://hooks.example/services/T0/token", "https://hooks.example/***"},
        {"PUT:http://user:pass@[::1]:8080?a=b", "PUT:http://[::1]:8080/***"},
        {"https://host/", "https://host/"},
        {"https://host#token", "https://host/***"},
        {"${BASE}/token", "${BASE}/***"},
        {"${file:/run/secrets/url}", "${file:/run/secrets/url}"},
        {"queue://team/jobs", "queue://team/jobs"},
        {"pull://", "pull://"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER redacted = {};
        uri_add_redacted(&redacted, span_of(cases[i][0]));
        assert_string_equal(buffer_text(&redacted), cases[i][1]);
    }
}

static void test_echoed_secrets_are_hidden(void **)
{
    enum { EXCERPT_SIZE = 32 };
    static const char *const cases[][2] = {
        {"no route: /v1/path-token", "no route: /v1/***"},
        {"query%2Btoken or query+token", "*** or ***"},
        {"Basic Ym90OnVzZXItcGFzc3dvcmQ=", "Basic ***"},
        {"bearer-token, tenant-value", "***, ***"},
        {"application/json is expected", "application/json is expected"},
        {"the excerpt ends in the path-token", "the excerpt ends in the ***"},
    };
    AUTO_BUFFER headers = {};
    headers_add(&headers, SPAN("Authorization"), SPAN("Bearer bearer-token"));
    headers_add(&headers, SPAN("X-Tenant"), SPAN("tenant-value"));
    headers_add(&headers, SPAN("Content-Type"), SPAN("application/json"));
    struct http_outgoing request = {.url = "https://bot:user-password@host/v1/path-token?a=query%2Btoken",
                                    .headers = buffer_span(&headers)};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER storage = {};
        struct span body = span_of(cases[i][0]);
        AUTO_FREE char *excerpt = span_copy(redaction_apply(span_head(body, EXCERPT_SIZE), body, &request, &storage));
        assert_string_equal(excerpt, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_url_is_reduced_to_its_origin),
        cmocka_unit_test(test_echoed_secrets_are_hidden),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
