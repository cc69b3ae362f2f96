/* key_id.h: the public id of a key. It is an HMAC under the registry's secret, so it cannot be used to test guesses. */
#pragma once

#include "common/core/config/load.h"

enum { KEY_ID_SIZE = 12 };

struct key_id {
    char text[KEY_ID_SIZE + 1];
};

struct key_owner {
    enum registration_kind kind;
    int64_t id;
};

struct key_id key_id_derive(struct span registry_secret, struct key_owner owner, const char *key);
