#include "common/lib/http/certificate.h"

#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"

enum { MAX_FILE_SIZE = 1 << 20 };

static gnutls_datum_t datum_of(const struct buffer *pem)
{
    return (gnutls_datum_t){(unsigned char *)pem->data, (unsigned)pem->size};
}

struct certificate *certificate_load(const char *chain_path, const char *key_path, struct error *error)
{
    struct certificate *certificate = memory_new(sizeof *certificate);
    certificate->references = 1;
    if (gnutls_certificate_allocate_credentials(&certificate->credentials) < 0)
        abort();
    if (file_read(chain_path, MAX_FILE_SIZE, &certificate->chain, error) &&
        file_read(key_path, MAX_FILE_SIZE, &certificate->key, error)) {
        gnutls_datum_t chain = datum_of(&certificate->chain), key = datum_of(&certificate->key);
        int result = gnutls_certificate_set_x509_key_mem(certificate->credentials, &chain, &key, GNUTLS_X509_FMT_PEM);
        if (result >= 0)
            return certificate;
        error_set(error, "%s and %s are not a certificate and its unencrypted key in PEM: %s", chain_path, key_path,
                  gnutls_strerror(result));
    }
    certificate_release(certificate);
    return nullptr;
}

struct certificate *certificate_attach(struct certificate *certificate, gnutls_session_t session)
{
    gnutls_credentials_set(session, GNUTLS_CRD_CERTIFICATE, certificate->credentials);
    certificate->references++;
    return certificate;
}

void certificate_release(struct certificate *certificate)
{
    if (!certificate || --certificate->references > 0)
        return;
    gnutls_certificate_free_credentials(certificate->credentials);
    buffer_free(&certificate->chain);
    buffer_free(&certificate->key);
    free(certificate);
}
