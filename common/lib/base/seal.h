/* seal.h: Authenticated encryption (AES-256-GCM) of tokens in URLs, which their holders can neither read nor modify. */
#pragma once

#include "common/lib/base/buffer.h"

/* Appends the token in hexadecimal. A token sealed for one `purpose` does not open for another. */
void seal_add(struct buffer *out, struct span secret, const char *purpose, struct span contents);
/* Appends the decrypted contents. Returns false if the token fails authentication. */
bool seal_open(struct buffer *out, struct span secret, const char *purpose, struct span token);
