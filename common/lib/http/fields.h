/* fields.h: Validates HTTP header fields and parses the common ones. No I/O. */
#pragma once

#include "common/lib/base/buffer.h"

/* Whether `text` is a valid method or header name. */
bool http_is_token(struct span text);
/* Whether `text` is a valid header value: it has no control character other than tab. */
bool http_is_field_value(struct span text);
/* Whether this is a hop-by-hop or body framing header, which only the HTTP layer may set. */
bool http_is_framing_header(struct span name);

/* A Content-Type without its parameters. */
struct span http_get_media_type(struct span content_type);
/* Returns the text after `scheme` (such as Bearer, case-insensitive) in the Authorization header, or an absent span. */
struct span http_get_authorization(struct span headers, struct span scheme);
/* Reads Basic authentication. `user` and `password` point into `storage`, which is cleared. */
bool http_parse_basic_credentials(struct span headers, struct buffer *storage, struct span *user,
                                  struct span *password);
/* Returns the delay of a Retry-After value, given as seconds or as a date; 0 if it is absent, past or malformed. */
int64_t http_parse_retry_after_ms(struct span value, int64_t now_ms);

struct framing {
    const char *error; /* NULL if the framing is valid */
    bool is_chunked;
    uint64_t length; /* unless `is_chunked` */
};

/* Determines a request's body length from its headers, and rejects ambiguous framing. */
struct framing framing_parse(struct span headers);
