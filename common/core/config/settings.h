/* settings.h: The part of the model that configures the daemons themselves. */
#pragma once

#include "common/core/config/values.h"
#include "common/lib/base/buffer.h"
#include "common/lib/http/options.h"

struct ingest_settings {
    struct listener_options listener; /* default 127.0.0.1:3000 */
    const char *public_url;           /* without a trailing slash; default: from the listener */
    int64_t sync_timeout_ms;
};

struct account {
    const char *user, *password;
    bool is_viewer;
};

struct admin_settings {
    struct listener_options listener; /* default 127.0.0.1:3001 */
    const struct account *accounts;   /* the admin, if it has a password, then the viewers */
    size_t account_count;
};

struct worker_settings {
    struct listener_options listener; /* host is NULL if there is no listener */
    size_t memory_budget;             /* bytes of held packs, beyond which they spill to disk */
    int64_t consumer_timeout_ms;      /* the broker's setting; held messages are requeued before it expires */
    int64_t script_time_limit_ms;
    size_t script_memory_limit;
};

struct history_settings {
    bool is_enabled;
    int64_t max_age_ms;
    uint64_t max_size;
};

struct settings {
    const char *state_dir; /* absolute */
    bool has_json_logs;
    uint64_t outbox_max_size; /* for each source */
    uint64_t dead_letters_max_size;
    struct ingest_settings ingest;
    struct admin_settings admin;
    struct worker_settings worker;
    struct history_settings history;
    struct proxy_options proxy;
};

/* Appends the URL, with no path, at which this host reaches `listener`. */
void settings_add_listener_url(struct buffer *out, const struct listener_options *listener);
