/* callback_token.h: the URL that a QUEUE job's receiver gets instead of the publisher's CallbackURL. Its token holds
 * everything needed to forward the result, so nothing is stored, and any gerouter of the suite accepts it. No I/O. */
#pragma once

#include "common/lib/base/buffer.h"

enum { CALLBACK_MAX_URL = 2048 };

/* Borrows its bytes. */
struct callback_token {
    struct span publisher, event_name, url;
};

/* Appends PUBLIC_URL/callback/TOKEN. */
void callback_token_add_url(struct buffer *out, const char *public_url, struct span secret,
                            const struct callback_token *callback);
/* `callback` borrows from `storage`. Returns false if `token` is not authentic. */
bool callback_token_open(struct span secret, struct span token, struct buffer *storage,
                         struct callback_token *callback);
