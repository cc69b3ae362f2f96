/* uri.h: Parses a configured URL, and redacts its secrets for display. */
#pragma once

#include "common/lib/base/arena.h"
#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

/* Components are decoded and allocated in the arena. Missing components are NULL or 0. */
struct uri {
    const char *scheme; /* in lower case */
    const char *user, *password;
    const char *host; /* an IPv6 address has no brackets */
    int port;
    const char *path, *query, *fragment;
};

/* `schemes` are separated by spaces. An error never quotes the text. */
[[nodiscard]] bool uri_parse(struct uri *url, const char *text, const char *schemes, struct arena *arena,
                             struct error *error);
/* Appends the URL with HIDDEN_VALUE for its password and for query values whose names suggest a secret. */
void uri_add_without_secrets(struct buffer *out, struct span text);
/* Appends only the scheme, host and port, and HIDDEN_VALUE in place of any path, query or fragment, because services
 * such as Slack put their token there. Names such as queue://NAME are appended whole. */
void uri_add_redacted(struct buffer *out, struct span text);
