#include "common/core/registry/key_id.h"

#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"

struct key_id key_id_derive(struct span registry_secret, struct key_owner owner, const char *key)
{
    struct key_id id = {""};
    AUTO_FREE char *prefix = memory_format("key id %d %jd ", (int)owner.kind, (intmax_t)owner.id);
    struct sha256 digest = crypto_hmac_sha256(registry_secret, (struct span[]){span_of(prefix), span_of(key)}, 2);
    crypto_write_hex(id.text, span_head(sha256_span(&digest), KEY_ID_SIZE / 2));
    return id;
}
