#include "webr-dispatch/admin/admin_auth.h"

#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/fields.h"

#define SESSION_COOKIE_NAME "webr_pass"

struct admin_session {
    struct sha256 token_digest, account_digest;
    int64_t last_used_ms;
};

struct admin_auth {
    struct map sessions; /* keyed by token digest, so that lookup timing reveals nothing about a token */
    struct login_throttle throttle;
};

struct admin_auth *admin_auth_create(void)
{
    return memory_new(sizeof(struct admin_auth));
}

void admin_auth_destroy(struct admin_auth *auth)
{
    if (!auth)
        return;
    map_free(&auth->sessions, free);
    login_throttle_free(&auth->throttle);
    free(auth);
}

static struct admin_auth_result check_basic_auth(struct admin_auth *auth, const struct admin_client *client,
                                                 struct span headers)
{
    AUTO_BUFFER storage = {};
    struct span user, password;
    return http_parse_basic_credentials(headers, &storage, &user, &password)
               ? admin_password_check(&auth->throttle, client, user, password)
               : admin_password_reject(client, "Basic credentials must be USER:PASSWORD in base64");
}

static struct sha256 hash_token(struct span headers)
{
    struct span token = http_get_authorization(headers, SPAN("Bearer"));
    return crypto_sha256(token.data ? token : span_trim(headers_get(headers, SPAN("Authorization"))));
}

static struct admin_auth_result check_session(struct admin_auth *auth, const struct admin_client *client,
                                              struct span token_digest)
{
    struct admin_session *session = map_get(&auth->sessions, token_digest);
    bool is_live = session && client->now_ms - session->last_used_ms < ADMIN_AUTH_IDLE_TIMEOUT_MS;
    const struct account *account =
        is_live ? admin_password_find_account(client->settings, &session->account_digest) : nullptr;
    if (!account)
        return admin_password_reject(client, "the token is unknown or has expired; log in again");
    session->last_used_ms = client->now_ms;
    return (struct admin_auth_result){.account = account};
}

struct admin_auth_result admin_auth_check_headers(struct admin_auth *auth, const struct admin_client *client,
                                                  struct span headers)
{
    if (headers_get(headers, SPAN("Authorization")).size == 0)
        return admin_password_reject(client,
                                     "this needs credentials: use Basic authentication, or a token from POST /login");
    if (http_get_authorization(headers, SPAN("Basic")).data)
        return check_basic_auth(auth, client, headers);
    struct sha256 digest = hash_token(headers);
    return check_session(auth, client, sha256_span(&digest));
}

void admin_auth_add_cookie(struct buffer *response_headers, struct span headers)
{
    if (http_get_authorization(headers, SPAN("Basic")).data)
        return;
    struct sha256 digest = hash_token(headers);
    AUTO_BUFFER cookie = {};
    buffer_add_text(&cookie, SESSION_COOKIE_NAME "=");
    crypto_add_base64(&cookie, sha256_span(&digest));
    buffer_add_text(&cookie, "; HttpOnly; SameSite=Strict");
    headers_add(response_headers, SPAN("Set-Cookie"), buffer_span(&cookie));
}

static struct span get_session_cookie(struct span headers)
{
    for (struct span remaining = headers_get(headers, SPAN("Cookie")); remaining.data;) {
        struct span cookie = span_trim(span_split(&remaining, ';'));
        if (span_equals(span_split(&cookie, '='), SPAN(SESSION_COOKIE_NAME)))
            return cookie;
    }
    return SPAN_ABSENT;
}

struct admin_auth_result admin_auth_check_cookie(struct admin_auth *auth, const struct admin_client *client,
                                                 struct span headers)
{
    AUTO_BUFFER digest = {};
    return crypto_decode_base64(&digest, get_session_cookie(headers)) && digest.size > 0
               ? check_session(auth, client, buffer_span(&digest))
               : admin_auth_check_headers(auth, client, headers);
}

/* Removes expired sessions and, at the account's limit, its least recently used one, affecting no other account. */
static void evict_sessions(struct admin_auth *auth, const struct sha256 *account_digest, int64_t now_ms)
{
    const struct admin_session *oldest = nullptr;
    size_t count = 0;
    MAP_FOREACH (const struct admin_session, session, &auth->sessions) {
        if (now_ms - session->last_used_ms >= ADMIN_AUTH_IDLE_TIMEOUT_MS) {
            free(map_remove(&auth->sessions, MAP_KEY_OF(session)));
        } else if (span_equals(sha256_span(&session->account_digest), sha256_span(account_digest))) {
            count++;
            oldest = oldest && oldest->last_used_ms <= session->last_used_ms ? oldest : session;
        }
    }
    if (oldest && count >= ADMIN_AUTH_MAX_ACCOUNT_SESSIONS)
        free(map_remove(&auth->sessions, sha256_span(&oldest->token_digest)));
}

struct admin_auth_result admin_auth_log_in(struct admin_auth *auth, const struct admin_client *client, struct span user,
                                           struct span password, struct buffer *token)
{
    struct admin_auth_result result = admin_password_check(&auth->throttle, client, user, password);
    if (!result.account)
        return result;
    struct sha256 account_digest = admin_password_hash(user, password);
    evict_sessions(auth, &account_digest, client->now_ms);

    struct sha256 random;
    size_t start = token->size;
    crypto_fill_random(random.bytes, sizeof random.bytes);
    crypto_add_hex(token, sha256_span(&random));
    struct admin_session *session = memory_new(sizeof *session);
    *session =
        (struct admin_session){crypto_sha256(span_after(buffer_span(token), start)), account_digest, client->now_ms};
    map_put(&auth->sessions, sha256_span(&session->token_digest), session);
    return result;
}

void admin_auth_log_out(struct admin_auth *auth, struct span headers)
{
    struct sha256 digest = hash_token(headers);
    free(map_remove(&auth->sessions, sha256_span(&digest)));
}

bool admin_auth_is_cross_site(struct span headers)
{
    struct span site = headers_get(headers, SPAN("Sec-Fetch-Site"));
    if (site.data)
        return !span_equals(site, SPAN("same-origin")) && !span_equals(site, SPAN("none"));
    /* Browsers send Sec-Fetch-Site only over HTTPS and to localhost. */
    struct span origin = headers_get(headers, SPAN("Origin"));
    if (!origin.data)
        return false;
    span_split(&origin, ':');
    return !span_starts_with(origin, SPAN("//")) ||
           !span_equals_any_case(span_after(origin, 2), headers_get(headers, SPAN("Host")));
}
