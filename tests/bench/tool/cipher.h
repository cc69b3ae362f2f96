/* cipher.h: In-memory TLS for one connection. Verifies no certificate, and any failure terminates the process. */
#pragma once

#include <openssl/ssl.h>

#include "common/lib/base/buffer.h"

/* Returns a server context for `cert` and `key`, or a client context if they are NULL. */
SSL_CTX *cipher_context_new(const char *cert, const char *key);

struct cipher;

struct cipher *cipher_new(SSL_CTX *context);
void cipher_free(struct cipher *cipher);

/* Decrypts `received` and appends the result to `plain`. */
void cipher_read(struct cipher *cipher, struct span received, struct buffer *plain);
void cipher_write(struct cipher *cipher, struct span plain);
/* Returns the bytes to send, valid until the next call. Written plaintext is buffered until the handshake ends. */
struct span cipher_take_output(struct cipher *cipher);
