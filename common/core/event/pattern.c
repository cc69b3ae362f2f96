#include "common/core/event/pattern.h"

bool pattern_matches(struct span pattern, struct span name)
{
    /* Only the latest # ever needs to backtrack, so the time is at worst quadratic. */
    struct span after_hash = SPAN_ABSENT, unmatched = SPAN_ABSENT;
    bool has_hash = false;
    while (pattern.data || name.data) {
        struct span expected = pattern.data ? span_split(&pattern, '.') : SPAN_ABSENT;
        if (span_equals(expected, SPAN("#"))) {
            has_hash = true;
            after_hash = pattern;
            unmatched = name;
            continue;
        }
        struct span word = name.data ? span_split(&name, '.') : SPAN_ABSENT;
        if (expected.data && word.data && (span_equals(expected, SPAN("*")) || span_equals_any_case(expected, word)))
            continue;
        if (!has_hash || !unmatched.data)
            return false;
        span_split(&unmatched, '.');
        pattern = after_hash;
        name = unmatched;
    }
    return true;
}

bool pattern_has_wildcard(struct span pattern)
{
    while (pattern.data) {
        struct span word = span_split(&pattern, '.');
        if (span_equals(word, SPAN("*")) || span_equals(word, SPAN("#")))
            return true;
    }
    return false;
}
