#include "common/core/api/admin_password.h"

struct admin_auth_result admin_password_reject(const struct admin_client *client, const char *cause)
{
    if (client->settings->account_count == 0)
        cause = "nobody can log in, since the configuration has no admin.password";
    return (struct admin_auth_result){.status = 401, .cause = cause};
}

struct sha256 admin_password_hash(struct span user, struct span password)
{
    return crypto_sha256_fields((struct span[]){user, password}, 2);
}

const struct account *admin_password_find_account(const struct admin_settings *settings, const struct sha256 *digest)
{
    const struct account *found = nullptr;
    for (size_t i = 0; i < settings->account_count; i++) {
        struct sha256 known =
            admin_password_hash(span_of(settings->accounts[i].user), span_of(settings->accounts[i].password));
        if (crypto_equals(sha256_span(&known), sha256_span(digest)) && !found)
            found = &settings->accounts[i];
    }
    return found;
}

struct admin_auth_result admin_password_check(struct login_throttle *throttle, const struct admin_client *client,
                                              struct span user, struct span password)
{
    if (!login_throttle_allows(throttle, client->address, client->now_ms))
        return (struct admin_auth_result){nullptr, 429, "too many failed logins from this address; wait a few seconds"};
    struct sha256 digest = admin_password_hash(user, password);
    const struct account *account = admin_password_find_account(client->settings, &digest);
    if (account)
        return (struct admin_auth_result){.account = account};
    login_throttle_count_failure(throttle, client->address, client->now_ms);
    return admin_password_reject(client, "the user name or the password is wrong");
}
