#include "common/lib/amqp/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "common/lib/base/memory.h"

struct tls {
    SSL_CTX *context;
    SSL *ssl;
};

static const char *get_last_error(void)
{
    unsigned long code = ERR_get_error();
    const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);
    return reason ? reason : "the connection was closed";
}

static bool configure_context(SSL_CTX *context, const struct tls_options *options, struct error *error)
{
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
    SSL_CTX_set_verify(context, options->is_unverified ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, nullptr);
    if (!(options->ca ? SSL_CTX_load_verify_file(context, options->ca) : SSL_CTX_set_default_verify_paths(context)))
        return error_set(error, "cannot load the authorities in tls.ca: %s", get_last_error());
    if (options->cert && !SSL_CTX_use_certificate_chain_file(context, options->cert))
        return error_set(error, "cannot load tls.cert: %s", get_last_error());
    if (options->cert &&
        !SSL_CTX_use_PrivateKey_file(context, options->key ? options->key : options->cert, SSL_FILETYPE_PEM))
        return error_set(error, "cannot load tls.key: %s", get_last_error());
    return true;
}

struct tls *tls_create(int socket, const char *host, const struct tls_options *options, struct error *error)
{
    ERR_clear_error();
    struct tls *tls = memory_new(sizeof *tls);
    tls->context = SSL_CTX_new(TLS_client_method());
    if (!configure_context(tls->context, options, error)) {
        tls_destroy(tls);
        return nullptr;
    }
    tls->ssl = SSL_new(tls->context);
    SSL_set_fd(tls->ssl, socket);
    SSL_set_connect_state(tls->ssl);
    if (!X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls->ssl), host)) {
        SSL_set1_host(tls->ssl, host);
        SSL_set_tlsext_host_name(tls->ssl, host);
    }
    return tls;
}

void tls_destroy(struct tls *tls)
{
    if (!tls)
        return;
    SSL_free(tls->ssl);
    SSL_CTX_free(tls->context);
    free(tls);
}

ssize_t tls_transfer(struct tls *tls, char *bytes, size_t size, bool is_writing, bool *awaits_writable,
                     struct error *error)
{
    size_t count = 0;
    ERR_clear_error();
    if (is_writing ? SSL_write_ex(tls->ssl, bytes, size, &count) : SSL_read_ex(tls->ssl, bytes, size, &count))
        return (ssize_t)count;
    int cause = SSL_get_error(tls->ssl, 0);
    *awaits_writable |= cause == SSL_ERROR_WANT_WRITE;
    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE)
        return 0;
    long verify_result = SSL_get_verify_result(tls->ssl);
    if (verify_result != X509_V_OK && SSL_get_verify_mode(tls->ssl) != SSL_VERIFY_NONE)
        error_set(error,
                  "its certificate is not trusted (%s); name its authority in the broker's tls.ca, and use the "
                  "host name that the certificate has",
                  X509_verify_cert_error_string(verify_result));
    else
        error_set(error, "TLS failed: %s", get_last_error());
    return -1;
}
