/* login_token.h: the token that POST /login returns to a publisher. It is signed with the key used to log in, so
 * nothing is stored, every gerouter accepts it, and removing the key revokes it. No I/O and no clock. */
#pragma once

#include "common/core/config/routing.h"
#include "common/lib/base/clock.h"

constexpr int64_t LOGIN_TOKEN_TTL_MS = DAY_MS;

void login_token_add(struct buffer *out, const char *publisher, const char *key, int64_t now_ms);

enum login_token_state { LOGIN_TOKEN_INVALID, LOGIN_TOKEN_EXPIRED, LOGIN_TOKEN_VALID };

enum login_token_state login_token_check(struct span token, const struct publisher *publisher, int64_t now_ms);
