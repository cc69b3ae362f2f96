#include "gerouter/http/login_token.h"

#include "common/lib/base/crypto.h"

/* A token is PREFIX, the expiry time, a dot, and an HMAC of those and the publisher's name. */
#define PREFIX "webr1."

static void add_token(struct buffer *out, const char *publisher, const char *key, uint64_t expiry_ms)
{
    size_t start = out->size;
    buffer_format(out, PREFIX "%ju.", (uintmax_t)expiry_ms);
    const struct span signed_parts[] = {span_after(buffer_span(out), start), span_of(publisher)};
    struct sha256 signature = crypto_hmac_sha256(span_of(key), signed_parts, 2);
    crypto_add_hex(out, sha256_span(&signature));
}

void login_token_add(struct buffer *out, const char *publisher, const char *key, int64_t now_ms)
{
    add_token(out, publisher, key, (uint64_t)(now_ms + LOGIN_TOKEN_TTL_MS));
}

enum login_token_state login_token_check(struct span token, const struct publisher *publisher, int64_t now_ms)
{
    struct span rest = span_after(token, SPAN(PREFIX).size);
    uint64_t expiry_ms;
    if (!span_starts_with(token, SPAN(PREFIX)) || !span_to_unsigned(span_split(&rest, '.'), &expiry_ms))
        return LOGIN_TOKEN_INVALID;
    bool is_authentic = false;
    AUTO_BUFFER expected = {};
    for (size_t i = 0; i < publisher->keys.count; i++) {
        buffer_clear(&expected);
        add_token(&expected, publisher->identity.name, publisher->keys.items[i], expiry_ms);
        is_authentic |= crypto_equals(token, buffer_span(&expected));
    }
    if (!is_authentic)
        return LOGIN_TOKEN_INVALID;
    return (uint64_t)now_ms < expiry_ms ? LOGIN_TOKEN_VALID : LOGIN_TOKEN_EXPIRED;
}
