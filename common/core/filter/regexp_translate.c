#include "common/core/filter/regexp_translate.h"

#include <ctype.h>

#include "common/lib/base/memory.h"

/* PCRE2 equivalents of PostgreSQL's escapes. An escape with NULL `in_brackets` is rejected inside brackets. */
static const struct regexp_escape {
    char letter;
    const char *outside, *in_brackets;
} escapes[] = {
    {'a', "\\a", "\\a"},           {'b', "\\x08", "\\x08"}, {'B', "\\\\", "\\\\"},
    {'c', "\\c", "\\c"},           {'e', "\\e", "\\e"},     {'f', "\\f", "\\f"},
    {'n', "\\n", "\\n"},           {'r', "\\r", "\\r"},     {'t', "\\t", "\\t"},
    {'v', "\\x0b", "\\x0b"},       {'d', "[0-9]", "0-9"},   {'D', "[^0-9]", "\\x00-/:-\\x{10ffff}"},
    {'s', "\\s", "\\s"},           {'S', "\\S", "\\S"},     {'w', "\\w", "\\w"},
    {'W', "\\W", "\\W"},           {'A', "\\A", nullptr},   {'Z', "\\z", nullptr},
    {'y', "\\b", nullptr},         {'Y', "\\B", nullptr},   {'m', "\\b(?=\\w)", nullptr},
    {'M', "\\b(?<=\\w)", nullptr},
};

/* \xh..., \uhhhh and \Uhhhhhhhh. `rest` starts at the letter. */
static bool translate_code_point(struct buffer *out, struct span *rest, struct error *error)
{
    char letter = rest->data[0];
    size_t expected = letter == 'u' ? 4 : 8, digits = 0;
    *rest = span_after(*rest, 1);
    while (digits < rest->size && (letter == 'x' || digits < expected) && isxdigit((unsigned char)rest->data[digits]))
        digits++;
    if (digits == 0 || (letter != 'x' && digits != expected))
        return error_set(error, "\\%c lacks its hexadecimal digits", letter);
    buffer_format(out, "\\x{%.*s}", (int)digits, rest->data);
    *rest = span_after(*rest, digits);
    return true;
}

/* `rest` starts after the backslash. */
static bool translate_escape(struct buffer *out, struct span *rest, bool is_in_brackets, struct error *error)
{
    if (rest->size == 0)
        return error_set(error, "it ends with a backslash; write \\\\ for one");
    char letter = rest->data[0];
    if (letter == 'x' || letter == 'u' || letter == 'U')
        return translate_code_point(out, rest, error);
    *rest = span_after(*rest, 1);
    if (!isalpha((unsigned char)letter)) {
        buffer_add(out, (struct span){(char[]){'\\', letter}, 2});
        return true;
    }
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        const char *translation = is_in_brackets ? escapes[i].in_brackets : escapes[i].outside;
        if (escapes[i].letter == letter && translation) {
            buffer_add_text(out, translation);
            return true;
        }
    }
    return error_set(error, "\\%c has no meaning there in PostgreSQL's regular expressions", letter);
}

static bool move_prefix(struct buffer *out, struct span *rest, struct span prefix)
{
    if (!span_starts_with(*rest, prefix))
        return false;
    buffer_add(out, prefix);
    *rest = span_after(*rest, prefix.size);
    return true;
}

/* Option letters other than i, s and x have different meanings in PostgreSQL and PCRE2. */
static bool check_options(struct span pattern, struct error *error)
{
    if (!span_starts_with(pattern, SPAN("(?")))
        return true;
    for (size_t i = 2; i < pattern.size && isalpha((unsigned char)pattern.data[i]); i++)
        if (!strchr("isx", pattern.data[i]))
            return error_set(error, "the option (?%c) is not supported; i, s and x are", pattern.data[i]);
    return true;
}

/* Only the existence of a match matters, so a repeat of the first item is reduced to its minimum. That keeps \w+@ from
 * rescanning a long word from each of its letters. */
static void shorten_first_repeat(struct buffer *out, struct span *rest)
{
    bool is_star = span_starts_with(*rest, SPAN("*"));
    if (out->data[out->size - 1] == '(' || (!is_star && !span_starts_with(*rest, SPAN("+"))))
        return;
    buffer_add_text(out, is_star ? "{0}" : "{1}");
    *rest = span_after(*rest, 1);
}

/* Pruning is unsafe with a back reference, which makes the match after a skip depend on the text before it, or with a
 * comment, which may contain unbalanced parentheses. */
static bool may_mark_skips(struct span pattern)
{
    for (size_t i = 1; i < pattern.size; i++)
        if ((pattern.data[i - 1] == '\\' && isdigit((unsigned char)pattern.data[i])) ||
            (pattern.data[i] == '#' && span_starts_with(pattern, SPAN("(?"))))
            return false;
    return true;
}

/* The skip is made lazy, so that a later skip is tried at its earliest position first. */
static bool mark_skip(struct buffer *out, struct span *rest, int number)
{
    bool is_skip = span_starts_with(*rest, SPAN(".*")) || span_starts_with(*rest, SPAN(".+"));
    if (!is_skip || span_starts_with(span_after(*rest, 2), SPAN("+")))
        return false;
    buffer_format(out, "(?C%d)%.2s?", number, rest->data);
    *rest = span_after(*rest, span_starts_with(span_after(*rest, 2), SPAN("?")) ? 3 : 2);
    return true;
}

static bool translate_pattern(struct buffer *out, struct span rest, struct error *error)
{
    int brackets = 0; /* 2 within a class name such as [[:alpha:]] */
    int parentheses = 0, skips_left = may_mark_skips(rest) ? REGEXP_MAX_SKIPS : 0;
    bool is_first_item = true;
    while (rest.size > 0) {
        if (rest.data[0] == '\\') {
            rest = span_after(rest, 1);
            if (!translate_escape(out, &rest, brackets > 0, error))
                return false;
        } else if (!is_first_item && brackets == 0 && parentheses == 0 && skips_left > 0 &&
                   mark_skip(out, &rest, skips_left - 1)) {
            skips_left--;
        } else if (brackets == 0 && move_prefix(out, &rest, SPAN("["))) {
            brackets = 1;
            move_prefix(out, &rest, SPAN("^"));
            move_prefix(out, &rest, SPAN("]"));
        } else if (brackets == 1 && span_starts_with(rest, SPAN("[:digit:]"))) {
            buffer_add_text(out, "0-9");
            rest = span_after(rest, SPAN("[:digit:]").size);
        } else if (brackets == 1 && move_prefix(out, &rest, SPAN("[:"))) {
            brackets = 2;
        } else {
            parentheses += brackets == 0 ? (rest.data[0] == '(') - (rest.data[0] == ')') : 0;
            brackets -= brackets > 0 && rest.data[0] == ']';
            move_prefix(out, &rest, span_head(rest, 1));
        }
        if (is_first_item && brackets == 0) {
            shorten_first_repeat(out, &rest);
            is_first_item = false;
        }
    }
    return true;
}

bool regexp_translate(struct buffer *out, struct span pattern, struct error *error)
{
    return check_options(pattern, error) && translate_pattern(out, pattern, error);
}
