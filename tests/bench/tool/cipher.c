#include "tests/bench/tool/cipher.h"

#include <err.h>

#include "common/lib/base/memory.h"

enum { RECORD_SIZE = 1 << 14 };

struct cipher {
    SSL *session;
    struct buffer pending_plaintext, output;
};

SSL_CTX *cipher_context_new(const char *cert, const char *key)
{
    SSL_CTX *context = SSL_CTX_new(cert ? TLS_server_method() : TLS_client_method());
    if (cert && (SSL_CTX_use_certificate_chain_file(context, cert) != 1 ||
                 SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM) != 1))
        errx(1, "cannot load the certificate %s or its key", cert);
    return context;
}

struct cipher *cipher_new(SSL_CTX *context)
{
    struct cipher *cipher = memory_new(sizeof *cipher);
    cipher->session = SSL_new(context);
    SSL_set_bio(cipher->session, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    (SSL_is_server(cipher->session) ? SSL_set_accept_state : SSL_set_connect_state)(cipher->session);
    return cipher;
}

void cipher_free(struct cipher *cipher)
{
    if (!cipher)
        return;
    SSL_free(cipher->session);
    buffer_free(&cipher->pending_plaintext);
    buffer_free(&cipher->output);
    free(cipher);
}

void cipher_read(struct cipher *cipher, struct span received, struct buffer *plain)
{
    BIO_write(SSL_get_rbio(cipher->session), received.data, (int)received.size);
    int size;
    while ((size = SSL_read(cipher->session, buffer_reserve(plain, RECORD_SIZE), RECORD_SIZE)) > 0)
        plain->size += (size_t)size;
    if (SSL_get_error(cipher->session, size) == SSL_ERROR_SSL)
        errx(1, "TLS failed");
}

void cipher_write(struct cipher *cipher, struct span plain)
{
    buffer_add(&cipher->pending_plaintext, plain);
}

struct span cipher_take_output(struct cipher *cipher)
{
    if (cipher->pending_plaintext.size > 0 && SSL_do_handshake(cipher->session) == 1) {
        SSL_write(cipher->session, cipher->pending_plaintext.data, (int)cipher->pending_plaintext.size);
        cipher->pending_plaintext.size = 0;
    }
    BIO *outgoing = SSL_get_wbio(cipher->session);
    size_t size = BIO_ctrl_pending(outgoing);
    BIO_read(outgoing, buffer_reserve(&cipher->output, size + 1), (int)size);
    return (struct span){cipher->output.data, size};
}
