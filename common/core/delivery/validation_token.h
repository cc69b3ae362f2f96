/* validation_token.h: A validationUrl's token, created by a worker and verified by gerouter at GET /validate/TOKEN. */
#pragma once

#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

/* Borrows its bytes. gerouter writes them to a RECORD_VALIDATED, as `route` and `detail`. */
struct validation_token {
    struct span label; /* the subscription's */
    struct span code;
};

/* `secret` comes from the live configuration. The token is valid for ten minutes. */
void validation_token_encode(struct buffer *out, struct span secret, const struct validation_token *validation,
                             int64_t now_ms);
/* `validation` borrows from `storage`. The error says whether the token is forged or has expired. */
[[nodiscard]] bool validation_token_decode(struct span secret, struct span token, int64_t now_ms,
                                           struct buffer *storage, struct validation_token *validation,
                                           struct error *error);
