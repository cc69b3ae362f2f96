#include "common/core/filter/text.h"

#include <ctype.h>
#include <locale.h>
#include <pthread.h>
#include <sys/param.h>
#include <wctype.h>

#include "common/core/filter/work_budget.h"
#include "common/lib/base/utf8.h"

/* A LIKE step is one byte compared in a failed attempt. */
enum { EXCERPT_SIZE = 160, BASE_LIKE_STEPS = 1 << 20, LIKE_STEPS_PER_BYTE = 16, LIKE_STEPS_PER_ATTEMPT = 3 };

int text_compare(struct span a, struct span b)
{
    size_t shared = MIN(a.size, b.size);
    int order = shared ? memcmp(a.data, b.data, shared) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

/* Set once. The process's own locale stays "C". */
static locale_t utf8_locale;

static void open_utf8_locale(void)
{
    utf8_locale = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
}

static uint32_t to_lower_case(uint32_t code)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_utf8_locale);
    return utf8_locale ? towlower_l(code, utf8_locale) : code;
}

static bool is_continuation(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

struct span text_to_lower(struct span text, struct buffer *scratch)
{
    size_t offset = 0;
    while (offset < text.size && isascii(text.data[offset]) && !isupper((unsigned char)text.data[offset]))
        offset++;
    if (offset == text.size)
        return text;
    while (text.size > 0) {
        for (offset = 0; offset < text.size && isascii(text.data[offset]);)
            offset++;
        buffer_add_lower_case(scratch, span_head(text, offset));
        uint32_t code = UTF8_REPLACEMENT;
        size_t size = offset < text.size ? utf8_read(span_after(text, offset), &code) : 0;
        if (offset < text.size)
            utf8_add(scratch, to_lower_case(code));
        text = span_after(text, offset + (size ? size : 1));
    }
    return buffer_span(scratch);
}

void text_add_excerpt(struct buffer *out, struct span text)
{
    size_t offset = 0;
    for (size_t added = 0; offset < text.size && (added < EXCERPT_SIZE || is_continuation(text.data[offset]));
         offset++) {
        bool is_control = iscntrl((unsigned char)text.data[offset]);
        buffer_add(out, is_control ? SPAN(" ") : (struct span){text.data + offset, 1});
        added++;
        while (is_control && offset + 1 < text.size && isspace((unsigned char)text.data[offset + 1]))
            offset++;
    }
    if (offset < text.size)
        buffer_add_text(out, "...");
}

bool text_check_like_pattern(struct span pattern, struct error *error)
{
    size_t backslashes = 0;
    while (backslashes < pattern.size && pattern.data[pattern.size - 1 - backslashes] == '\\')
        backslashes++;
    return backslashes % 2 == 0 || error_set(error, "a LIKE pattern cannot end with a backslash; write \\\\ for one");
}

static bool is_like_symbol(char byte)
{
    return byte == '%' || byte == '_' || byte == '\\';
}

static size_t skip_character(struct span text, size_t offset)
{
    for (offset++; offset < text.size && is_continuation(text.data[offset]);)
        offset++;
    return offset;
}

/* Matches the pattern, up to its next %, against `text` at `*offset`, advancing both offsets while they match. */
static bool match_segment(struct span text, size_t *offset, struct span pattern, size_t *pattern_offset)
{
    for (; *pattern_offset < pattern.size && pattern.data[*pattern_offset] != '%'; ++*pattern_offset) {
        if (*offset == text.size)
            return false;
        if (pattern.data[*pattern_offset] == '_') {
            *offset = skip_character(text, *offset);
            continue;
        }
        *pattern_offset += pattern.data[*pattern_offset] == '\\';
        if (text.data[(*offset)++] != pattern.data[*pattern_offset])
            return false;
    }
    return *pattern_offset < pattern.size || *offset == text.size;
}

/* As match_segment, at the first match from `*offset` on. A later position could not help any later segment. */
static bool find_segment(struct span text, size_t *offset, struct span pattern, size_t *pattern_offset, int64_t *budget)
{
    size_t segment = *pattern_offset, literal_size = 0;
    while (segment + literal_size < pattern.size && !is_like_symbol(pattern.data[segment + literal_size]))
        literal_size++;
    if (segment + literal_size == pattern.size) {
        *pattern_offset = pattern.size;
        return span_ends_with(span_after(text, *offset), span_after(pattern, segment));
    }
    for (size_t start = *offset; start <= text.size && *budget >= 0; start = skip_character(text, start)) {
        const char *found = memmem(text.data + start, text.size - start, pattern.data + segment, literal_size);
        if (!found)
            return false;
        *offset = start = (size_t)(found - text.data);
        *pattern_offset = segment;
        if (match_segment(text, offset, pattern, pattern_offset))
            return true;
        *budget -= LIKE_STEPS_PER_ATTEMPT + (int64_t)(*offset - start);
    }
    return false;
}

bool text_match_like(struct span text, struct span pattern, bool *is_like, int64_t *quota, struct error *error)
{
    if (!text_check_like_pattern(pattern, error))
        return false;
    struct work_budget budget = work_budget_open(quota, BASE_LIKE_STEPS + LIKE_STEPS_PER_BYTE * (int64_t)text.size);
    size_t offset = 0, pattern_offset = 0;
    *is_like = match_segment(text, &offset, pattern, &pattern_offset);
    while (*is_like && pattern_offset < pattern.size) {
        pattern_offset++;
        *is_like = find_segment(text, &offset, pattern, &pattern_offset, &budget.remaining);
    }
    return work_budget_close(&budget) || error_set(error, "the LIKE pattern took too much work on this text");
}

void text_add_like_literal(struct buffer *out, struct span text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (is_like_symbol(text.data[i]))
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, text.data[i]);
    }
}
