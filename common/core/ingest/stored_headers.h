/* stored_headers.h: Selects the request headers stored with an event, for filters, scripts and the history. No I/O. */
#pragma once

#include "common/core/config/values.h"
#include "common/lib/base/buffer.h"

/* Appends all headers except credentials, cookies, signatures, hop-by-hop headers, any that contains one of `keys` or a
 * URL with a key, and the two that the caller sets itself: Content-Type and CallbackURL. */
void stored_headers_add(struct buffer *out, struct span headers, struct string_list keys);
