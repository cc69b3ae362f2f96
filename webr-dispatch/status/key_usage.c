#include "webr-dispatch/status/key_usage.h"

#include <sys/param.h>

#include "common/lib/base/memory.h"

void key_usage_free(struct key_usage *usage)
{
    map_free(&usage->last_used_ms, free);
}

static void record_use(struct key_usage *usage, struct span key_id, int64_t at_ms)
{
    int64_t *last_used_ms = map_get_or_create(&usage->last_used_ms, key_id, sizeof *last_used_ms);
    *last_used_ms = MAX(*last_used_ms, at_ms);
}

void key_usage_apply_record(struct key_usage *usage, const struct record *record)
{
    if (record->kind == RECORD_KEY_USED)
        record_use(usage, record->route, record->at_ms);
}

int64_t key_usage_get_last_used_ms(const struct key_usage *usage, struct span key_id)
{
    const int64_t *last_used_ms = map_get(&usage->last_used_ms, key_id);
    return last_used_ms ? *last_used_ms : 0;
}

void key_usage_save(struct buffer *out, const struct key_usage *usage)
{
    wire_add_number(out, usage->last_used_ms.count);
    MAP_FOREACH (const int64_t, last_used_ms, &usage->last_used_ms) {
        wire_add_bytes(out, MAP_KEY_OF(last_used_ms));
        wire_add_number(out, (uint64_t)*last_used_ms);
    }
}

void key_usage_restore(struct wire_reader *reader, struct key_usage *usage)
{
    for (uint64_t count = wire_read_number(reader); count > 0 && !reader->has_failed; count--) {
        struct span key_id = wire_read_bytes(reader);
        record_use(usage, key_id, wire_read_time(reader));
    }
}
