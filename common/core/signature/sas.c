#include "common/core/signature/sas.h"

#include "common/core/eventgrid/timestamp.h"
#include "common/core/signature/secret.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/http/fields.h"
#include "common/lib/http/url.h"

struct span sas_get_token(struct span headers)
{
    struct span token = headers_get(headers, SPAN("aeg-sas-token"));
    return token.data ? token : http_get_authorization(headers, SPAN("SharedAccessSignature"));
}

/* Returns everything before the signature. Anything after it is unauthenticated. */
static struct span get_signed_part(struct span token)
{
    const char *end = token.size ? memmem(token.data, token.size, "&s=", 3) : nullptr;
    return end ? span_between(token.data, end) : SPAN_ABSENT;
}

bool sas_is_signed_by(struct span token, struct string_list keys)
{
    struct span claims = get_signed_part(token);
    AUTO_BUFFER scratch = {}, key = {}, expected = {};
    struct span given = url_get_secret_parameter(span_after(token, claims.size), SPAN("s"), &scratch);
    bool is_signed = false;
    for (size_t i = 0; claims.data && i < keys.count; i++) {
        if (!secret_decode(&key, span_of(keys.items[i])))
            continue;
        struct sha256 digest = crypto_hmac_sha256(buffer_span(&key), &claims, 1);
        buffer_clear(&expected);
        crypto_add_base64(&expected, sha256_span(&digest));
        is_signed |= crypto_equals(given, buffer_span(&expected));
    }
    return is_signed;
}

static bool check_expiry(struct span expiry, int64_t now_ms, struct error *error)
{
    int64_t expiry_ms;
    if (!timestamp_parse(expiry, &expiry_ms) && !timestamp_parse_us(expiry, &expiry_ms))
        return error_set(error, "the token's expiry is neither 2030-01-02T15:04:05Z nor 1/2/2030 3:04:05 PM");
    return now_ms <= expiry_ms || error_set(error, "the token has expired");
}

/* The last segment of a request may end in an action, such as :publish. */
static bool is_same_segment(struct span granted, struct span requested, bool is_last)
{
    const char *colon = is_last ? memrchr(requested.data, ':', requested.size) : nullptr;
    return span_equals_any_case(granted, requested) ||
           (colon && span_equals_any_case(granted, span_between(requested.data, colon)));
}

static bool covers_path(struct span resource, struct span request_path)
{
    struct span path = span_split(&resource, '?');
    if (span_starts_with_any_case(path, SPAN("http://")) || span_starts_with_any_case(path, SPAN("https://")))
        for (int slashes = 0; slashes < 3; slashes++)
            span_split(&path, '/');
    else if (!span_starts_with(path, SPAN("/")))
        return false;
    struct url_path granted = {}, requested = {};
    bool is_covered =
        url_path_parse(&granted, path) && url_path_parse(&requested, request_path) && granted.count <= requested.count;
    for (size_t i = 0; is_covered && i < granted.count; i++)
        is_covered = is_same_segment(granted.segments[i], requested.segments[i], i + 1 == requested.count);
    url_path_free(&granted);
    url_path_free(&requested);
    return is_covered;
}

bool sas_permits_request(struct span token, struct span request_path, int64_t now_ms, struct error *error)
{
    struct span claims = get_signed_part(token);
    AUTO_BUFFER scratch = {};
    return check_expiry(url_get_parameter(claims, SPAN("e"), &scratch), now_ms, error) &&
           (covers_path(url_get_parameter(claims, SPAN("r"), &scratch), request_path) ||
            error_set(error, "the token is for another resource"));
}
