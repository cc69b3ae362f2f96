#include "common/lib/base/seal.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"

/* A token consists of the nonce, the tag and the ciphertext. */
enum { NONCE_SIZE = 12, TAG_SIZE = 16, OVERHEAD = NONCE_SIZE + TAG_SIZE, MAX_TOKEN_SIZE = 64 << 10 };

static bool run_cipher(unsigned char *token, size_t size, struct span secret, const char *purpose, bool is_sealing)
{
    struct sha256 key = crypto_hmac_sha256(secret, (struct span[]){span_of(purpose)}, 1);
    unsigned char *tag = token + NONCE_SIZE, *contents = token + OVERHEAD;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    int written;
    bool is_valid = EVP_CipherInit(cipher, EVP_aes_256_gcm(), key.bytes, token, is_sealing) &&
                    (is_sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, tag)) &&
                    EVP_CipherUpdate(cipher, contents, &written, contents, (int)(size - OVERHEAD)) &&
                    EVP_CipherFinal(cipher, contents, &written) &&
                    (!is_sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag));
    EVP_CIPHER_CTX_free(cipher);
    return is_valid;
}

void seal_add(struct buffer *out, struct span secret, const char *purpose, struct span contents)
{
    AUTO_BUFFER token = {};
    crypto_fill_random(buffer_reserve(&token, OVERHEAD), OVERHEAD);
    token.size = OVERHEAD;
    buffer_add(&token, contents);
    if (!run_cipher((unsigned char *)token.data, token.size, secret, purpose, true))
        abort();
    crypto_add_hex(out, buffer_span(&token));
}

bool seal_open(struct buffer *out, struct span secret, const char *purpose, struct span token)
{
    if (secret.size == 0 || token.size > MAX_TOKEN_SIZE)
        return false;
    AUTO_FREE char *digits = span_copy(token);
    long size = 0;
    unsigned char *bytes = OPENSSL_hexstr2buf(digits, &size);
    bool is_authentic = bytes && size >= OVERHEAD && run_cipher(bytes, (size_t)size, secret, purpose, false);
    if (is_authentic)
        buffer_add(out, (struct span){(char *)bytes + OVERHEAD, (size_t)size - OVERHEAD});
    OPENSSL_free(bytes);
    return is_authentic;
}
