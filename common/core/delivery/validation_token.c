#include "common/core/delivery/validation_token.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/seal.h"
#include "common/lib/base/wire.h"

#define PURPOSE "validation 1"

void validation_token_encode(struct buffer *out, struct span secret, const struct validation_token *validation,
                             int64_t now_ms)
{
    AUTO_BUFFER contents = {};
    wire_add_number(&contents, (uint64_t)(now_ms + 10 * MINUTE_MS));
    wire_add_bytes(&contents, validation->label);
    wire_add_bytes(&contents, validation->code);
    seal_add(out, secret, PURPOSE, buffer_span(&contents));
}

bool validation_token_decode(struct span secret, struct span token, int64_t now_ms, struct buffer *storage,
                             struct validation_token *validation, struct error *error)
{
    buffer_clear(storage);
    if (!seal_open(storage, secret, PURPOSE, token))
        return error_set(error, "this validation URL has an invalid token");
    struct wire_reader reader = {buffer_span(storage), false};
    int64_t expiry_ms = wire_read_time(&reader);
    validation->label = wire_read_bytes(&reader);
    validation->code = wire_read_bytes(&reader);
    return now_ms <= expiry_ms || error_set(error, "this validation URL is over ten minutes old; use the latest one");
}
