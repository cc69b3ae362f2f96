/* text_search.h: case-insensitive search for a user's text in an event's bytes, also through JSON escapes. */
#pragma once

#include "common/lib/base/buffer.h"

struct text_search {
    struct buffer text, folded, quoted, unescaped;
    bool is_whole_word, may_be_escaped, is_ascii;
};

/* With `matches_whole_numbers`, a short number matches only as a whole word, since any digest or timestamp may contain
 * its digits by chance. So does a change and patch set, such as 4711,2. A leading # on either is then ignored. */
struct text_search text_search_create(struct span text, bool matches_whole_numbers);
void text_search_free(struct text_search *search);

/* Empty text matches everything. */
bool text_search_matches(struct text_search *search, struct span bytes);
