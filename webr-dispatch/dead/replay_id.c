#include "webr-dispatch/dead/replay_id.h"

#include <endian.h>

#include "common/lib/base/crypto.h"

constexpr uint64_t DEAD_LETTER_BIT = (UINT64_C(1) << 47);

uint64_t replay_id_compute_generation(const struct record *dead_letter)
{
    /* Hashes the acceptance time too: an idempotency key reused after a day gives two dead letters one webhook-id. */
    const uint64_t fields[] = {htole64(dead_letter->generation), htole64((uint64_t)dead_letter->accepted_ms)};
    struct sha256 digest = crypto_sha256((struct span){(const char *)fields, sizeof fields});
    uint64_t number;
    memcpy(&number, digest.bytes, sizeof number);
    return DEAD_LETTER_BIT | le64toh(number) % DEAD_LETTER_BIT;
}

struct occurrence_id replay_id_compute(const struct record *dead_letter)
{
    return delivery_get_webhook_id(dead_letter->occurrence_id, dead_letter->route,
                                   replay_id_compute_generation(dead_letter));
}

bool replay_id_is_from_dead_letter(uint64_t generation)
{
    return generation & DEAD_LETTER_BIT;
}

bool replay_id_is_from_history(uint64_t generation)
{
    return generation != 0 && !replay_id_is_from_dead_letter(generation);
}

uint64_t replay_id_create_generation(void)
{
    return 1 + crypto_get_random_number() % (DEAD_LETTER_BIT - 1);
}
