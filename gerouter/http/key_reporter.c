#include "gerouter/http/key_reporter.h"

#include "common/lib/base/checksum.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"

void key_reporter_free(struct key_reporter *reporter)
{
    map_free(&reporter->next_report_ms, free);
}

void key_reporter_record_use(struct key_reporter *reporter, struct key_owner owner, const char *key)
{
    struct span secret = live_config_get_secret(reporter->daemon->live_config);
    if (!key || !secret.data)
        return;
    uint64_t map_key[] = {owner.kind, (uint64_t)owner.id, checksum_compute(span_of(key))};
    int64_t *next_report_ms = map_get(&reporter->next_report_ms, MAP_KEY(map_key)), now_ms = clock_get_steady_ms();
    if (!next_report_ms) {
        next_report_ms = memory_new(sizeof *next_report_ms);
        map_put(&reporter->next_report_ms, MAP_KEY(map_key), next_report_ms);
    } else if (now_ms < *next_report_ms) {
        return;
    }
    *next_report_ms = now_ms + MINUTE_MS;
    struct key_id id = key_id_derive(secret, owner, key);
    journal_write(reporter->daemon->journal, &(struct record){.kind = RECORD_KEY_USED, .route = span_of(id.text)});
}
