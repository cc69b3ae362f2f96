#include "gerouter/http/credentials.h"

#include "common/core/signature/sas.h"
#include "common/core/signature/webhook.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/fields.h"
#include "common/lib/http/url.h"
#include "gerouter/http/login_token.h"

/* Every credential in a request, since a proxy may have added its own Authorization header. */
struct presented_credentials {
    struct span keys[4], sas_token;
    size_t key_count;
    struct buffer decoded[2];
    const struct http_request *request;
    int64_t now_ms;
};

static void free_credentials(struct presented_credentials *presented)
{
    for (size_t i = 0; i < COUNT_OF(presented->decoded); i++)
        buffer_free(&presented->decoded[i]);
}

#define AUTO_CREDENTIALS [[gnu::cleanup(free_credentials)]] struct presented_credentials

static void add_key(struct presented_credentials *presented, struct span key)
{
    if (key.size > 0)
        presented->keys[presented->key_count++] = key;
}

static struct span get_authorization_key(struct span headers)
{
    struct span key = http_get_authorization(headers, SPAN("Bearer"));
    if (!key.data)
        key = http_get_authorization(headers, SPAN("SharedAccessKey"));
    return key.data ? key : span_trim(headers_get(headers, SPAN("Authorization")));
}

/* Sets `error` to the default cause of a refusal, which later checks may replace. */
static void read_credentials(struct presented_credentials *presented, const struct http_request *request,
                             int64_t now_ms, struct error *error)
{
    *presented = (struct presented_credentials){
        .sas_token = sas_get_token(request->headers), .request = request, .now_ms = now_ms};
    add_key(presented, get_authorization_key(request->headers));
    add_key(presented, span_trim(headers_get(request->headers, SPAN("aeg-sas-key"))));
    add_key(presented, url_get_secret_parameter(request->query, SPAN("key"), &presented->decoded[0]));
    add_key(presented, url_get_secret_parameter(request->query, SPAN("aeg-sas-key"), &presented->decoded[1]));
    if (presented->key_count == 0 && !presented->sas_token.data)
        error_set(error, "the request has no key; send it as `Authorization: Bearer KEY`, `aeg-sas-key` or `?key=`");
    else
        error_set(error, "the key or token is wrong");
}

const char *credentials_match(struct string_list keys, struct span presented_key)
{
    for (size_t i = 0; i < keys.count; i++)
        if (crypto_equals(span_of(keys.items[i]), presented_key))
            return keys.items[i];
    return nullptr;
}

static bool has_valid_key(const struct presented_credentials *presented, struct string_list keys, struct error *error)
{
    for (size_t i = 0; i < presented->key_count; i++)
        if (credentials_match(keys, presented->keys[i]))
            return true;
    return presented->sas_token.data && sas_is_signed_by(presented->sas_token, keys) &&
           sas_permits_request(presented->sas_token, presented->request->path, presented->now_ms, error);
}

static bool has_valid_key_or_login(const struct presented_credentials *presented, const struct publisher *publisher,
                                   struct error *error)
{
    if (has_valid_key(presented, publisher->keys, error))
        return true;
    for (size_t i = 0; i < presented->key_count; i++) {
        enum login_token_state state = login_token_check(presented->keys[i], publisher, presented->now_ms);
        if (state != LOGIN_TOKEN_INVALID)
            return state == LOGIN_TOKEN_VALID || error_set(error, "the login token has expired; log in again");
    }
    return false;
}

const char *credentials_find_key(const struct http_request *request, struct string_list keys, int64_t now_ms,
                                 struct error *error)
{
    AUTO_CREDENTIALS presented;
    read_credentials(&presented, request, now_ms, error);
    for (size_t i = 0; i < keys.count; i++)
        if (has_valid_key(&presented, (struct string_list){keys.items + i, 1}, error))
            return keys.items[i];
    return nullptr;
}

bool credentials_need_body(const struct publisher *publisher)
{
    return publisher->auth == AUTH_GITHUB || publisher->auth == AUTH_STANDARD_WEBHOOKS;
}

static const char *find_publisher_key(const struct presented_credentials *presented, const struct publisher *publisher,
                                      struct error *error)
{
    const struct http_request *request = presented->request;
    struct publisher candidate = *publisher;
    for (size_t i = 0; i < publisher->keys.count; i++) {
        candidate.keys = (struct string_list){publisher->keys.items + i, 1};
        if (publisher->auth == AUTH_KEY
                ? has_valid_key_or_login(presented, &candidate, error)
                : webhook_verify(&candidate, request->headers, request->body, presented->now_ms, error))
            return publisher->keys.items[i];
    }
    return nullptr;
}

bool credentials_check(const struct http_request *request, const struct publisher *publisher, int64_t now_ms,
                       const char **key, struct error *error)
{
    if (publisher->auth == AUTH_NONE)
        return true;
    AUTO_CREDENTIALS presented;
    read_credentials(&presented, request, now_ms, error);
    *key = find_publisher_key(&presented, publisher, error);
    return *key != nullptr;
}

const struct publisher *credentials_find(const struct http_request *request, const struct model *model, int64_t now_ms,
                                         const char **key, struct error *error)
{
    AUTO_CREDENTIALS presented;
    read_credentials(&presented, request, now_ms, error);
    for (size_t i = 0; i < model->publisher_count; i++)
        if (model->publishers[i].auth == AUTH_KEY &&
            (*key = find_publisher_key(&presented, &model->publishers[i], error)))
            return &model->publishers[i];
    return nullptr;
}
