#include "common/core/signature/webhook.h"

#include "common/core/signature/secret.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"

enum { ALLOWED_SKEW_S = 5 * 60 };

static void add_signature(struct buffer *out, const struct webhook *webhook, struct span secret)
{
    AUTO_BUFFER key = {};
    size_t prefix_size = span_starts_with(secret, SPAN("whsec_")) ? SPAN("whsec_").size : 0;
    if (secret_decode(&key, span_after(secret, prefix_size)))
        secret = buffer_span(&key);
    const struct span parts[] = {webhook->id, SPAN("."), webhook->timestamp, SPAN("."), webhook->body};
    struct sha256 digest = crypto_hmac_sha256(secret, parts, COUNT_OF(parts));
    buffer_add_text(out, "v1,");
    crypto_add_base64(out, sha256_span(&digest));
}

void webhook_add_signatures(struct buffer *out, const struct webhook *webhook, struct string_list secrets)
{
    for (size_t i = 0; i < secrets.count; i++) {
        if (i > 0)
            buffer_add_byte(out, ' ');
        add_signature(out, webhook, span_of(secrets.items[i]));
    }
}

void webhook_add_github_signature(struct buffer *out, struct span body, const char *secret)
{
    struct sha256 digest = crypto_hmac_sha256(span_of(secret), &body, 1);
    buffer_add_text(out, "sha256=");
    crypto_add_hex(out, sha256_span(&digest));
}

static bool verify_github(struct string_list keys, struct span headers, struct span body, struct error *error)
{
    struct span given = headers_get(headers, SPAN(WEBHOOK_GITHUB_HEADER));
    if (!given.data)
        return error_set(error, "the request has no " WEBHOOK_GITHUB_HEADER "; set the webhook's secret at GitHub");
    AUTO_BUFFER expected = {};
    bool is_signed = false;
    for (size_t i = 0; i < keys.count; i++) {
        buffer_clear(&expected);
        webhook_add_github_signature(&expected, body, keys.items[i]);
        is_signed |= crypto_equals(given, buffer_span(&expected));
    }
    return is_signed || error_set(error, WEBHOOK_GITHUB_HEADER " does not match the body and this publisher's key");
}

static bool verify_gitlab(struct string_list keys, struct span headers, struct error *error)
{
    struct span given = headers_get(headers, SPAN("X-Gitlab-Token"));
    if (given.size == 0)
        return error_set(error, "the request has no X-Gitlab-Token; set the webhook's secret token at GitLab");
    bool is_known = false;
    for (size_t i = 0; i < keys.count; i++)
        is_known |= crypto_equals(given, span_of(keys.items[i]));
    return is_known || error_set(error, "X-Gitlab-Token is not this publisher's key");
}

static bool verify_standard(struct string_list keys, struct span headers, struct span body, int64_t now_ms,
                            struct error *error)
{
    struct webhook webhook = {headers_get(headers, SPAN("webhook-id")), headers_get(headers, SPAN("webhook-timestamp")),
                              body};
    struct span given = headers_get(headers, SPAN("webhook-signature"));
    if (webhook.id.size == 0 || webhook.timestamp.size == 0 || given.size == 0)
        return error_set(error, "the request needs webhook-id, webhook-timestamp and webhook-signature");
    uint64_t sent_s, now_s = (uint64_t)(now_ms / SECOND_MS);
    if (!span_to_unsigned(webhook.timestamp, &sent_s))
        return error_set(error, "webhook-timestamp is not a number of seconds");
    if ((sent_s > now_s ? sent_s - now_s : now_s - sent_s) > ALLOWED_SKEW_S)
        return error_set(error, "webhook-timestamp is more than five minutes from this server's clock");
    AUTO_BUFFER expected = {};
    bool is_signed = false;
    for (size_t i = 0; i < keys.count; i++) {
        buffer_clear(&expected);
        add_signature(&expected, &webhook, span_of(keys.items[i]));
        for (struct span rest = given; rest.data;) {
            struct span signature = span_split(&rest, ' ');
            is_signed |= signature.size == expected.size && crypto_equals(signature, buffer_span(&expected));
        }
    }
    return is_signed || error_set(error, "webhook-signature does not match the request and this publisher's key");
}

bool webhook_verify(const struct publisher *publisher, struct span headers, struct span body, int64_t now_ms,
                    struct error *error)
{
    switch (publisher->auth) {
    case AUTH_GITHUB:
        return verify_github(publisher->keys, headers, body, error);
    case AUTH_GITLAB:
        return verify_gitlab(publisher->keys, headers, error);
    case AUTH_STANDARD_WEBHOOKS:
        return verify_standard(publisher->keys, headers, body, now_ms, error);
    default:
        return error_set(error, "this publisher does not sign its requests");
    }
}
