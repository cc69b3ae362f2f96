/* admin_auth.h: authenticates admin clients by password or by session. No I/O and no clock.
 * Sessions are local to this process, and expire when idle or when their account's password changes. */
#pragma once

#include "common/core/api/admin_password.h"
#include "common/lib/base/buffer.h"

struct admin_auth;

enum { ADMIN_AUTH_IDLE_TIMEOUT_MS = 60 * 60 * 1000, ADMIN_AUTH_MAX_ACCOUNT_SESSIONS = 1000 };

struct admin_auth *admin_auth_create(void);
/* Accepts NULL. */
void admin_auth_destroy(struct admin_auth *auth);

/* Authenticates by the Authorization header: Basic, or a session token with or without "Bearer". */
struct admin_auth_result admin_auth_check_headers(struct admin_auth *auth, const struct admin_client *client,
                                                  struct span headers);
/* If the password is correct, creates a session and appends its token to `token`. */
struct admin_auth_result admin_auth_log_in(struct admin_auth *auth, const struct admin_client *client, struct span user,
                                           struct span password, struct buffer *token);
/* Ends the session whose token is in `headers`, if any. */
void admin_auth_log_out(struct admin_auth *auth, struct span headers);

/* The session cookie authenticates what a browser fetches without a token. It expires with its session, and does not
 * reveal the token, because browsers send cookies automatically and to every port of a host. */

/* Adds Set-Cookie for the session whose token is in `headers`, if there is a token. */
void admin_auth_add_cookie(struct buffer *response_headers, struct span headers);
/* Like admin_auth_check_headers, but also accepts the session cookie. */
struct admin_auth_result admin_auth_check_cookie(struct admin_auth *auth, const struct admin_client *client,
                                                 struct span headers);

/* Whether a page of another origin sent the request (CSRF). Browsers attach cached Basic credentials automatically. */
bool admin_auth_is_cross_site(struct span headers);
