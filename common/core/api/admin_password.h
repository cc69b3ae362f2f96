/* admin_password.h: checks the admin's or a viewer's password, and limits the rate of guesses. No I/O and no clock. */
#pragma once

#include "common/core/config/settings.h"
#include "common/lib/base/crypto.h"
#include "common/lib/http/login_throttle.h"

struct admin_client {
    const struct admin_settings *settings;
    const char *address;
    int64_t now_ms;
};

struct admin_auth_result {
    const struct account *account; /* points into the settings; NULL on failure, with `status` and `cause` set */
    int status;
    const char *cause;
};

/* Accounts are compared by this digest, so that timing reveals nothing about a name or a password. */
struct sha256 admin_password_hash(struct span user, struct span password);
/* Returns NULL if no account has this digest. Not rate-limited, so `digest` must not come from a client. */
const struct account *admin_password_find_account(const struct admin_settings *settings, const struct sha256 *digest);
/* Fails with 401, or with 429 whatever the password while the client's address has too many failures. */
[[nodiscard]] struct admin_auth_result admin_password_check(struct login_throttle *throttle,
                                                            const struct admin_client *client, struct span user,
                                                            struct span password);
/* Returns a 401 with `cause`, or with the real cause if no account is configured. */
struct admin_auth_result admin_password_reject(const struct admin_client *client, const char *cause);
