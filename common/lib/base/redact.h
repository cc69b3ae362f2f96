/* redact.h: Removes secret words from messages, including messages written by a server. */
#pragma once

#include <stddef.h>

#include "common/lib/base/error.h"

#define HIDDEN_VALUE "***"

struct string_list {
    const char *const *items;
    size_t count;
};

/* Whether `word` occurs in `text` with no letter or digit on either side. */
bool redact_has_word(const char *text, const char *word);
/* Replaces each whole-word occurrence of `words` in `message` with HIDDEN_VALUE. */
void redact_message(struct string_list words, struct error *message);
