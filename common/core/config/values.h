/* values.h: Small types shared by the parts of the model. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "common/lib/base/redact.h"

/* Fields common to every entry, whether declared in the file or registered through the API. */
struct identity {
    const char *name;
    const char *description;
    int64_t id;        /* unique within its kind, and stable across restarts */
    bool is_from_file; /* therefore read-only in the API */
    int64_t created_ms;
    /* The entry's configured keys as JSON, spelled as in the file. Secrets and header values are HIDDEN_VALUE, and
     * ${...} is unexpanded. Keys that accept lists are always arrays. A subscriber's object omits `subscriptions`. */
    const char *display_json;
};

/* `url` may contain a password or a value from ${...}. Only `display_url` goes into logs, responses and the history. */
struct address {
    const char *url;
    const char *display_url;
};
