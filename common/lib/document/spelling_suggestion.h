/* spelling_suggestion.h: Finds the closest known name to a misspelled name, for "did you mean" messages. */
#pragma once

#include <stddef.h>

/* Set `written`, zero the other members, and add each known name as a candidate. */
struct spelling_suggestion {
    const char *written;
    const char *name; /* the best candidate; NULL if none is close */
    size_t distance;
};

void spelling_suggestion_add_candidate(struct spelling_suggestion *suggestion, const char *name);
