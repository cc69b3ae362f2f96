/* tls.h: A TLS client with host verification, on a non-blocking socket. Private to this directory. */
#pragma once

#include <sys/types.h>

#include "common/lib/base/error.h"
#include "common/lib/http/options.h"

struct tls;

/* The handshake happens during the first transfers. The caller still owns the socket. */
[[nodiscard]] struct tls *tls_create(int socket, const char *host, const struct tls_options *options,
                                     struct error *error);
/* Accepts NULL. */
void tls_destroy(struct tls *tls);

/* Returns the number of bytes transferred, 0 to wait, or -1. Wait for input unless `awaits_writable` is set. A read of
 * 16 KiB or more leaves no buffered data that polling the socket would miss. */
[[nodiscard]] ssize_t tls_transfer(struct tls *tls, char *bytes, size_t size, bool is_writing, bool *awaits_writable,
                                   struct error *error);
