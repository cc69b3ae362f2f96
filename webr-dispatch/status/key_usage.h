/* key_usage.h: when each key last authenticated a request, from the journal. No I/O. A zeroed struct is valid. */
#pragma once

#include "common/core/journal/record.h"
#include "common/lib/base/map.h"

struct key_usage {
    struct map last_used_ms; /* by key id */
};

void key_usage_free(struct key_usage *usage);
void key_usage_apply_record(struct key_usage *usage, const struct record *record);
/* 0 if no use is recorded. */
int64_t key_usage_get_last_used_ms(const struct key_usage *usage, struct span key_id);

void key_usage_save(struct buffer *out, const struct key_usage *usage);
void key_usage_restore(struct wire_reader *reader, struct key_usage *usage);
