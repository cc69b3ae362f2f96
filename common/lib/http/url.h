/* url.h: Parses and encodes the parts of URLs, and checks whether a URL is within a trusted prefix. No I/O. */
#pragma once

#include "common/lib/base/buffer.h"

/* Appends `text` with each %XX decoded. A % that starts no such escape, and a +, stay as they are. */
void url_decode(struct buffer *out, struct span text);
/* Appends `text` with everything but letters, digits and -._~ escaped. */
void url_encode(struct buffer *out, struct span text);

enum { URL_MAX_SEGMENTS = 8 };

/* A zeroed path is ready. */
struct url_path {
    struct span segments[URL_MAX_SEGMENTS]; /* decoded; those past `count` are absent */
    size_t count;
    struct buffer storage;
};

/* Splits before decoding, so %2F stays in its segment. Skips empty segments. Returns false for too many segments. */
bool url_path_parse(struct url_path *path, struct span text);
void url_path_free(struct url_path *path);

/* Returns the first `name` parameter, decoded (+ as a space) into `scratch`, which is cleared; or an absent span. */
struct span url_get_parameter(struct span query, struct span name, struct buffer *scratch);
/* As url_get_parameter, for keys and tokens, in which + is literal. */
struct span url_get_secret_parameter(struct span query, struct span name, struct buffer *scratch);

/* Both functions parse an untrusted `url` as the HTTP client will. It passes only if it is http or https, has the
 * scheme, host and port of the trusted URL, and has no user or password other than that URL's. */
bool url_has_origin_of(struct span url, const char *trusted);
/* The path must also equal the prefix's path or lie below it, and contain nothing that a server could read as "..". */
bool url_is_under(struct span url, const char *prefix);
/* Whether `url` is under any of the prefixes. */
bool url_is_allowed(struct span url, const char *const *prefixes, size_t count);
