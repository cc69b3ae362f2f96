/* preview.h: a one-line description that identifies an event in a list. */
#pragma once

#include "common/core/event/event.h"
#include "common/lib/base/buffer.h"
#include "webr-dispatch/history/text_search.h"

/* Returns a Gerrit event's change or ref, which the start of its body rarely names; for other events, the start of the
 * body. The result borrows from the body or from `scratch`. */
struct span preview_format(const struct event *event, struct buffer *scratch);

/* Searches for text in an event's body and in its preview, which concatenates members of the body. */
struct preview_search {
    struct text_search phrase;
    struct text_search first_word; /* empty unless the text contains a separator that previews use */
    struct buffer preview;
};

struct preview_search preview_search_create(struct span text, bool matches_whole_numbers);
void preview_search_free(struct preview_search *search);
bool preview_search_matches(struct preview_search *search, const struct event *event);
