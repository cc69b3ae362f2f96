#include "webr-dispatch/history/text_search.h"

#include <ctype.h>

#include "common/core/filter/text.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

/* Seven digits may be the prefix of a commit id. */
enum { MAX_WHOLE_NUMBER_DIGITS = 6 };

static bool is_number(struct span text)
{
    return span_to_unsigned(text, &(uint64_t){});
}

static bool is_patch_set(struct span text)
{
    return is_number(span_split(&text, ',')) && is_number(text);
}

/* ASCII-only folding is faster, and suffices for ASCII search text. */
static void fold_case(const struct text_search *search, struct span text, struct buffer *out)
{
    buffer_clear(out);
    if (search->is_ascii)
        buffer_add_lower_case(out, text);
    else if (text_to_lower(text, out).data == text.data)
        buffer_add(out, text);
}

struct text_search text_search_create(struct span text, bool matches_whole_numbers)
{
    struct span after_hash = span_starts_with(text, SPAN("#")) ? span_after(text, 1) : SPAN_ABSENT;
    bool is_reference = matches_whole_numbers && (is_number(after_hash) || is_patch_set(after_hash));
    text = is_reference ? after_hash : text;
    bool is_short_number = text.size <= MAX_WHOLE_NUMBER_DIGITS && is_number(text);
    struct text_search search = {.is_whole_word =
                                     matches_whole_numbers && (is_reference || is_short_number || is_patch_set(text)),
                                 .is_ascii = true};
    search.may_be_escaped = search.is_whole_word; /* an adjacent line break may be escaped */
    for (size_t i = 0; i < text.size; i++) {
        search.may_be_escaped |= !isalnum((unsigned char)text.data[i]) && text.data[i] != ' ';
        search.is_ascii &= isascii(text.data[i]) != 0;
    }
    fold_case(&search, text, &search.text);
    return search;
}

void text_search_free(struct text_search *search)
{
    buffer_free(&search->text);
    buffer_free(&search->folded);
    buffer_free(&search->quoted);
    buffer_free(&search->unescaped);
}

static bool matches_literally(struct text_search *search, struct span bytes)
{
    size_t size = search->text.size;
    fold_case(search, bytes, &search->folded);
    if (search->folded.size < size)
        return false;
    const char *start = search->folded.data, *end = start + search->folded.size;
    for (const char *match = start; (match = memmem(match, (size_t)(end - match), search->text.data, size)); match++) {
        bool is_joined = (match > start && isalnum((unsigned char)match[-1])) ||
                         (match + size < end && isalnum((unsigned char)match[size]));
        if (!search->is_whole_word || !is_joined)
            return true;
    }
    return false;
}

/* Valid JSON has backslashes only in string escapes, so the whole document can be decoded as one string. */
static struct span unescape_json(struct text_search *search, struct span json)
{
    buffer_clear(&search->quoted);
    buffer_add_byte(&search->quoted, '"');
    buffer_add(&search->quoted, json);
    buffer_add_byte(&search->quoted, '"');
    return json_get_text(buffer_span(&search->quoted), &search->unescaped);
}

bool text_search_matches(struct text_search *search, struct span bytes)
{
    if (search->text.size == 0 || matches_literally(search, bytes))
        return true;
    return search->may_be_escaped && bytes.size > 0 && memchr(bytes.data, '\\', bytes.size) &&
           json_validate(bytes, nullptr).data && matches_literally(search, unescape_json(search, bytes));
}
