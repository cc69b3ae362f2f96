#include "webr-worker/delivery/retry_wait.h"

#include <sys/param.h>

#include "common/core/script/program.h"
#include "common/lib/base/checksum.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/file.h"

enum { BOOT_ID_MAX_SIZE = 64 };

/* Steady times are comparable only within one boot. Returns 0 if the boot id is unknown. */
static uint64_t read_boot_id(void)
{
    AUTO_BUFFER text = {};
    bool is_read = file_read("/proc/sys/kernel/random/boot_id", BOOT_ID_MAX_SIZE, &text, nullptr);
    return is_read ? checksum_compute(buffer_span(&text)) : 0;
}

static void add_script(struct buffer *fields, const struct script *script)
{
    wire_add_number(fields, script ? checksum_compute(script_get_program(script)->init) : 0);
    wire_add_number(fields, script ? checksum_compute(script_get_program(script)->main) : 0);
}

static uint64_t compute_fingerprint(const struct subscription *subscription)
{
    if (!subscription)
        return 0;
    AUTO_BUFFER fields = {};
    wire_add_number(&fields, subscription->target);
    wire_add_bytes(&fields, span_of(subscription->method));
    wire_add_bytes(&fields, span_of(subscription->address.url));
    wire_add_bytes(&fields, subscription->headers);
    add_script(&fields, subscription->script);
    add_script(&fields, subscription->orchestration);
    wire_add_number(&fields, (uint64_t)subscription->retry.ttl_ms);
    for (size_t i = 0; i < subscription->retry.delay_count; i++)
        wire_add_number(&fields, (uint64_t)subscription->retry.delays_ms[i]);
    return checksum_compute(buffer_span(&fields));
}

struct retry_wait retry_wait_start(const struct subscription *subscription, int64_t duration_ms)
{
    return (struct retry_wait){clock_get_steady_ms() + duration_ms, duration_ms, compute_fingerprint(subscription)};
}

int64_t retry_wait_get_remaining_ms(const struct retry_wait *wait)
{
    int64_t remaining_ms = wait->duration_ms > 0 ? wait->deadline_ms - clock_get_steady_ms() : 0;
    return MAX(remaining_ms, 0);
}

bool retry_wait_applies_to(const struct retry_wait *wait, const struct subscription *subscription)
{
    return subscription && wait->fingerprint == compute_fingerprint(subscription);
}

void retry_wait_encode(struct buffer *out, const struct retry_wait *wait)
{
    int64_t remaining_ms = retry_wait_get_remaining_ms(wait);
    wire_add_number(out, (uint64_t)remaining_ms);
    if (remaining_ms == 0)
        return;
    wire_add_number(out, wait->fingerprint);
    wire_add_number(out, read_boot_id());
    wire_add_number(out, (uint64_t)wait->deadline_ms);
    wire_add_number(out, (uint64_t)(clock_get_wall_ms() + remaining_ms));
}

struct retry_wait retry_wait_decode(struct wire_reader *reader)
{
    struct retry_wait wait = {.duration_ms = wire_read_time(reader)};
    if (wait.duration_ms == 0)
        return wait;
    wait.fingerprint = wire_read_number(reader);
    uint64_t boot_id = wire_read_number(reader);
    int64_t steady_deadline_ms = wire_read_time(reader), wall_deadline_ms = wire_read_time(reader);
    int64_t now_ms = clock_get_steady_ms();
    bool is_same_boot = boot_id != 0 && boot_id == read_boot_id();
    int64_t remaining_ms = is_same_boot ? steady_deadline_ms - now_ms : wall_deadline_ms - clock_get_wall_ms();
    wait.deadline_ms = now_ms + MIN(remaining_ms, wait.duration_ms);
    return wait;
}
