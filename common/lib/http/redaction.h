/* redaction.h: recognizes credential headers, and hides a request's secrets in a reply that echoes them. No I/O. */
#pragma once

#include "common/lib/base/buffer.h"
#include "common/lib/http/client.h"

/* Recognizes any word separator: X-Api-Token, X-Api_Token, x.apiToken and X-APITOKEN are all credentials. */
bool redaction_is_credential_header(struct span name);

/* Returns `excerpt`, which is a part of `body`, with *** for each long part of the request's URL, for its password,
 * and for the values of its headers, except well-known public ones. The result may be in `storage`. */
struct span redaction_apply(struct span excerpt, struct span body, const struct http_outgoing *request,
                            struct buffer *storage);
