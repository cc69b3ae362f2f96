/* certificate.h: A listener's reference-counted certificate and key. Connections keep theirs across a reload. */
#pragma once

#include <gnutls/gnutls.h>

#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

struct certificate {
    struct buffer chain, key; /* in PEM */
    gnutls_certificate_credentials_t credentials;
    size_t references;
};

[[nodiscard]] struct certificate *certificate_load(const char *chain_path, const char *key_path, struct error *error);
/* Sets the certificate of a TLS session before its handshake, and returns a new reference. */
struct certificate *certificate_attach(struct certificate *certificate, gnutls_session_t session);
/* Accepts NULL. */
void certificate_release(struct certificate *certificate);
