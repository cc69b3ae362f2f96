/* posted_event.h: one event as a publisher sent it: body, content type, idempotency key and provider stamp. No I/O. */
#pragma once

#include "common/core/config/routing.h"
#include "common/lib/base/buffer.h"
#include "common/lib/http/server.h"

/* Borrows its bytes. */
struct posted_event {
    struct span body, content_type;
    struct span json;           /* the validated value within `body`, or absent if that is not JSON */
    struct span key, key_scope; /* the idempotency key, equal in a retry; either may be empty */
};

/* Reads the request as one event, validating JSON. Returns 0 or the refusal's HTTP status. The `registered` content
 * type replaces a missing one; if it is JSON, also curl's default form type, unless the body starts like a form. */
[[nodiscard]] int posted_event_read(struct posted_event *posted, const struct http_request *request,
                                    const char *registered, enum publisher_auth auth, struct error *error);

/* Returns false and sets `error` for a compressed body. */
[[nodiscard]] bool posted_event_is_uncompressed(struct span headers, struct error *error);
/* The idempotency key of the whole request, or an empty span. */
struct span posted_event_get_request_key(struct span headers, enum publisher_auth auth);
/* Hashes the headers that are part of an event's content, in any order: a binary CloudEvent's ce-*, and CallbackURL. */
uint64_t posted_event_hash_attributes(struct span headers);

/* Appends the `provider` member, and returns the body offset at which to insert it. Appends nothing unless the body is
 * a JSON object without that member. */
size_t posted_event_add_stamp(struct buffer *out, const struct posted_event *posted, struct span publisher, bool is_tls,
                              struct span digest);
