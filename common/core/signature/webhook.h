/* webhook.h: Signs webhooks; verifies GitHub, GitLab and Standard Webhooks ones in constant time. No I/O or clock. */
#pragma once

#include "common/core/config/routing.h"
#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

#define WEBHOOK_GITHUB_HEADER "X-Hub-Signature-256"

/* What Standard Webhooks signs. */
struct webhook {
    struct span id, timestamp, body;
};

/* Appends the value of webhook-signature: one signature for each secret. A secret is base64 after an optional whsec_
 * prefix; any other secret is used as raw bytes. */
void webhook_add_signatures(struct buffer *out, const struct webhook *webhook, struct string_list secrets);
/* Appends the value of WEBHOOK_GITHUB_HEADER. */
void webhook_add_github_signature(struct buffer *out, struct span body, const char *secret);

/* For a publisher whose `auth` is GitHub, GitLab or Standard Webhooks. Any of its keys is accepted. */
[[nodiscard]] bool webhook_verify(const struct publisher *publisher, struct span headers, struct span body,
                                  int64_t now_ms, struct error *error);
