/* credentials.h: checks a request's credentials against a publisher's keys. Secrets are compared in constant time, and
 * never quoted in an error. No I/O and no clock. */
#pragma once

#include "common/core/config/model.h"
#include "common/lib/http/server.h"

/* Returns the element of `keys` that equals `presented_key`, or NULL. */
const char *credentials_match(struct string_list keys, struct span presented_key);
/* Returns the element of `keys` in any supported header or parameter, or that signed the SAS token; or NULL. */
[[nodiscard]] const char *credentials_find_key(const struct http_request *request, struct string_list keys,
                                               int64_t now_ms, struct error *error);

/* Whether the publisher's scheme signs the body, and so cannot be checked before that is read. */
bool credentials_need_body(const struct publisher *publisher);
/* On success, both set `key` to the key that matched, if the publisher needs one. */
[[nodiscard]] bool credentials_check(const struct http_request *request, const struct publisher *publisher,
                                     int64_t now_ms, const char **key, struct error *error);
/* The publisher whose key or token the request has, or NULL. */
[[nodiscard]] const struct publisher *credentials_find(const struct http_request *request, const struct model *model,
                                                       int64_t now_ms, const char **key, struct error *error);
