/* secrets.h: restores, redacts and generates the secrets in an entry's native keys. No I/O. */
#pragma once

#include "common/lib/base/error.h"
#include "common/lib/json/dom.h"

/* Whether an entry's values under `key` may contain secrets. */
bool secrets_is_sensitive_key(const char *key);
/* Replaces each secret of `entry` that equals its form in `redacted` with the value in `stored`. Both are NULL for a
 * new entry. A mask with no stored value is an error, since the mask would otherwise become the secret. */
[[nodiscard]] bool secrets_restore(json_object *entry, json_object *stored, json_object *redacted, struct error *error);
/* Reduces each URL in an item's `redacted` keys to its origin. */
void secrets_redact_urls(json_object *redacted);
/* Returns 256 random bits as a string that is URL-safe and also valid base64, as Event Grid's keys must be. */
json_object *secrets_generate(const char *prefix);
