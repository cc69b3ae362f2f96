#include "gerouter/http/callback_token.h"

#include "common/lib/base/seal.h"
#include "common/lib/base/wire.h"

#define PURPOSE "callback, version 1"

void callback_token_add_url(struct buffer *out, const char *public_url, struct span secret,
                            const struct callback_token *callback)
{
    AUTO_BUFFER contents = {};
    wire_add_bytes(&contents, callback->publisher);
    wire_add_bytes(&contents, callback->event_name);
    wire_add_bytes(&contents, callback->url);
    buffer_format(out, "%s/callback/", public_url);
    seal_add(out, secret, PURPOSE, buffer_span(&contents));
}

bool callback_token_open(struct span secret, struct span token, struct buffer *storage, struct callback_token *callback)
{
    buffer_clear(storage);
    if (!seal_open(storage, secret, PURPOSE, token))
        return false;
    struct wire_reader reader = {buffer_span(storage), false};
    callback->publisher = wire_read_bytes(&reader);
    callback->event_name = wire_read_bytes(&reader);
    callback->url = wire_read_bytes(&reader);
    return !reader.has_failed;
}
