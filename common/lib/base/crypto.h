/* crypto.h: digests, their text forms and random bytes, from OpenSSL. */
#pragma once

#include "common/lib/base/buffer.h"

struct sha256 {
    unsigned char bytes[32];
};

static inline struct span sha256_span(const struct sha256 *digest)
{
    return (struct span){(const char *)digest->bytes, sizeof digest->bytes};
}

struct sha256 crypto_sha256(struct span bytes);
/* Hashes each field with its size, so that moving a field boundary changes the digest. Used to derive ids. */
struct sha256 crypto_sha256_fields(const struct span *fields, size_t count);
/* Returns the HMAC of the concatenated `parts`. */
struct sha256 crypto_hmac_sha256(struct span key, const struct span *parts, size_t count);
/* Constant-time comparison: the duration does not reveal where `a` and `b` differ. */
bool crypto_equals(struct span a, struct span b);

void crypto_fill_random(void *bytes, size_t size);
uint64_t crypto_get_random_number(void);

/* Writes 2 * bytes.size lower-case digits, with no NUL. */
void crypto_write_hex(char *out, struct span bytes);
void crypto_add_hex(struct buffer *out, struct span bytes);
void crypto_add_base64(struct buffer *out, struct span bytes);
/* Appends the decoded bytes. Returns false if `text` is not padded base64. */
bool crypto_decode_base64(struct buffer *out, struct span text);
