/* key_reporter.h: writes a RECORD_KEY_USED when a key authenticates a request, at most once a minute for each key. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "common/core/registry/key_id.h"

/* Zero it, then set `daemon`. */
struct key_reporter {
    const struct daemon *daemon;
    struct map next_report_ms; /* steady time, by owner and key */
};

void key_reporter_free(struct key_reporter *reporter);
/* A NULL `key` is ignored. */
void key_reporter_record_use(struct key_reporter *reporter, struct key_owner owner, const char *key);
