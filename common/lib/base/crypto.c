#include "common/lib/base/crypto.h"

/* The EVP calls look the algorithm up and allocate each time, which costs more than hashing a typical event. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <endian.h>
#include <limits.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdlib.h>

struct sha256 crypto_sha256(struct span bytes)
{
    struct sha256 digest;
    SHA256_CTX state;
    SHA256_Init(&state);
    SHA256_Update(&state, bytes.data, bytes.size);
    SHA256_Final(digest.bytes, &state);
    return digest;
}

struct sha256 crypto_sha256_fields(const struct span *fields, size_t count)
{
    struct sha256 digest;
    SHA256_CTX state;
    SHA256_Init(&state);
    for (size_t i = 0; i < count; i++) {
        uint64_t size = htole64(fields[i].size);
        SHA256_Update(&state, &size, sizeof size);
        SHA256_Update(&state, fields[i].data, fields[i].size);
    }
    SHA256_Final(digest.bytes, &state);
    return digest;
}

struct sha256 crypto_hmac_sha256(struct span key, const struct span *parts, size_t count)
{
    struct sha256 digest;
    HMAC_CTX *state = HMAC_CTX_new();
    if (!state || !HMAC_Init_ex(state, key.size ? key.data : "", (int)key.size, EVP_sha256(), nullptr))
        abort();
    for (size_t i = 0; i < count; i++)
        HMAC_Update(state, (const unsigned char *)parts[i].data, parts[i].size);
    HMAC_Final(state, digest.bytes, nullptr);
    HMAC_CTX_free(state);
    return digest;
}

bool crypto_equals(struct span a, struct span b)
{
    struct sha256 first = crypto_sha256(a), second = crypto_sha256(b);
    return CRYPTO_memcmp(first.bytes, second.bytes, sizeof first.bytes) == 0;
}

void crypto_fill_random(void *bytes, size_t size)
{
    arc4random_buf(bytes, size);
}

uint64_t crypto_get_random_number(void)
{
    uint64_t number;
    crypto_fill_random(&number, sizeof number);
    return number;
}

void crypto_write_hex(char *out, struct span bytes)
{
    static const char digits[] = "0123456789abcdef";
    for (size_t i = 0; i < bytes.size; i++) {
        *out++ = digits[(unsigned char)bytes.data[i] >> 4];
        *out++ = digits[(unsigned char)bytes.data[i] & 15];
    }
}

void crypto_add_hex(struct buffer *out, struct span bytes)
{
    crypto_write_hex(buffer_reserve(out, bytes.size * 2), bytes);
    out->size += bytes.size * 2;
}

void crypto_add_base64(struct buffer *out, struct span bytes)
{
    unsigned char *text = (unsigned char *)buffer_reserve(out, (bytes.size + 2) / 3 * 4 + 1);
    out->size += (size_t)EVP_EncodeBlock(text, (const unsigned char *)bytes.data, (int)bytes.size);
}

bool crypto_decode_base64(struct buffer *out, struct span text)
{
    if (text.size == 0 || text.size > INT_MAX)
        return text.size == 0;
    unsigned char *bytes = (unsigned char *)buffer_reserve(out, text.size);
    int size = EVP_DecodeBlock(bytes, (const unsigned char *)text.data, (int)text.size);
    int padding = span_ends_with(text, SPAN("==")) ? 2 : span_ends_with(text, SPAN("="));
    if (size < padding)
        return false;
    out->size += (size_t)(size - padding);
    return true;
}
