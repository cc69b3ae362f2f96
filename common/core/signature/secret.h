/* secret.h: Decodes a base64 secret. */
#pragma once

#include "common/lib/base/buffer.h"

/* Overwrites `key`. Takes standard or URL-safe base64, padded or not. Returns false for other text or an empty key. */
bool secret_decode(struct buffer *key, struct span text);
