#include "common/lib/json/validate.h"

#include <ctype.h>

#include "common/lib/base/utf8.h"

struct json_scanner {
    const char *at, *end;
    const char *problem;
};

static bool fail_scan(struct json_scanner *scanner, const char *problem)
{
    scanner->problem = scanner->at == scanner->end ? "the text ends too soon" : problem;
    return false;
}

static int peek_byte(const struct json_scanner *scanner)
{
    return scanner->at < scanner->end ? (unsigned char)*scanner->at : -1;
}

static bool accept_byte(struct json_scanner *scanner, char expected)
{
    bool is_match = peek_byte(scanner) == expected;
    scanner->at += is_match;
    return is_match;
}

static void skip_space(struct json_scanner *scanner)
{
    for (int next; (next = peek_byte(scanner)) <= ' ' && (next == ' ' || next == '\n' || next == '\r' || next == '\t');)
        scanner->at++;
}

/* Skips eight bytes at a time until a quote, a backslash, a control character or a non-ASCII byte. */
static void skip_plain_text(struct json_scanner *scanner)
{
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    const uint64_t ones = UINT64_C(0x0101010101010101);
    for (uint64_t word; scanner->end - scanner->at >= (ptrdiff_t)sizeof word; scanner->at += sizeof word) {
        memcpy(&word, scanner->at, sizeof word);
        uint64_t special = word | (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
        if ((special &= ones * 0x80)) {
            scanner->at += __builtin_ctzll(special) / 8;
            return;
        }
    }
#else
    (void)scanner;
#endif
}

static bool scan_escape(struct json_scanner *scanner)
{
    if (accept_byte(scanner, 'u')) {
        for (int i = 0; i < 4; i++, scanner->at++)
            if (!isxdigit(peek_byte(scanner)))
                return fail_scan(scanner, "\\u needs four hexadecimal digits");
        return true;
    }
    if (peek_byte(scanner) <= 0 || !strchr("\"\\/bfnrt", peek_byte(scanner)))
        return fail_scan(scanner, "unknown escape in a string");
    scanner->at++;
    return true;
}

/* The scanner is positioned after the opening quote. */
static bool scan_string(struct json_scanner *scanner)
{
    for (;;) {
        skip_plain_text(scanner);
        if (accept_byte(scanner, '"'))
            return true;
        if (accept_byte(scanner, '\\')) {
            if (!scan_escape(scanner))
                return false;
        } else if (peek_byte(scanner) < ' ') {
            return fail_scan(scanner, "a control character or line break in a string must be escaped");
        } else {
            size_t size = utf8_read(span_between(scanner->at, scanner->end), nullptr);
            if (size == 0)
                return fail_scan(scanner, "the text is not UTF-8");
            scanner->at += size;
        }
    }
}

static bool scan_digits(struct json_scanner *scanner)
{
    const char *start = scanner->at;
    while (peek_byte(scanner) >= '0' && peek_byte(scanner) <= '9')
        scanner->at++;
    return scanner->at > start || fail_scan(scanner, "expected a digit");
}

static bool scan_number(struct json_scanner *scanner)
{
    accept_byte(scanner, '-');
    if (!accept_byte(scanner, '0') && !scan_digits(scanner))
        return false;
    if (accept_byte(scanner, '.') && !scan_digits(scanner))
        return false;
    if (!accept_byte(scanner, 'e') && !accept_byte(scanner, 'E'))
        return true;
    if (!accept_byte(scanner, '+'))
        accept_byte(scanner, '-');
    return scan_digits(scanner);
}

static bool accept_word(struct json_scanner *scanner, struct span word)
{
    bool is_match = span_starts_with(span_between(scanner->at, scanner->end), word);
    scanner->at += is_match ? word.size : 0;
    return is_match;
}

static bool scan_value(struct json_scanner *scanner, int depth);

static bool scan_name(struct json_scanner *scanner)
{
    skip_space(scanner);
    if (!accept_byte(scanner, '"'))
        return fail_scan(scanner, "expected a member's name in double quotes");
    if (!scan_string(scanner))
        return false;
    skip_space(scanner);
    return accept_byte(scanner, ':') || fail_scan(scanner, "expected ':' after a member's name");
}

static bool scan_container(struct json_scanner *scanner, int depth)
{
    static_assert(JSON_MAX_DEPTH == 256, "the message names the limit");
    if (depth == JSON_MAX_DEPTH)
        return fail_scan(scanner, "nested more than 256 levels deep");
    bool is_object = *scanner->at++ == '{';
    char closing_bracket = is_object ? '}' : ']';
    skip_space(scanner);
    if (accept_byte(scanner, closing_bracket))
        return true;
    do {
        if ((is_object && !scan_name(scanner)) || !scan_value(scanner, depth + 1))
            return false;
        skip_space(scanner);
    } while (accept_byte(scanner, ','));
    return accept_byte(scanner, closing_bracket) ||
           fail_scan(scanner, is_object ? "expected ',' or '}'" : "expected ',' or ']'");
}

static bool scan_value(struct json_scanner *scanner, int depth)
{
    skip_space(scanner);
    int next = peek_byte(scanner);
    if (accept_byte(scanner, '"'))
        return scan_string(scanner);
    if (next == '{' || next == '[')
        return scan_container(scanner, depth);
    if (next == '-' || (next >= '0' && next <= '9'))
        return scan_number(scanner);
    if (accept_word(scanner, SPAN("true")) || accept_word(scanner, SPAN("false")) || accept_word(scanner, SPAN("null")))
        return true;
    return fail_scan(scanner, next == '\''                ? "strings need double quotes"
                              : next >= 0xfe || next == 0 ? "the text is not UTF-8"
                                                          : "expected a value");
}

static void format_error(const struct json_scanner *scanner, struct span text, struct error *error)
{
    size_t line = 1, column = 1;
    for (const char *at = text.data; at < scanner->at; at++) {
        column = *at == '\n' ? 1 : column + ((*at & 0xc0) != 0x80);
        line += *at == '\n';
    }
    error_set(error, "not valid JSON at line %zu, column %zu: %s", line, column, scanner->problem);
}

struct span json_validate(struct span text, struct error *error)
{
    text = utf8_skip_bom(text);
    if (text.size == 0) {
        error_set(error, "not valid JSON: it is empty");
        return SPAN_ABSENT;
    }
    struct json_scanner scanner = {text.data, text.data + text.size, nullptr};
    if (scan_value(&scanner, 0)) {
        skip_space(&scanner);
        if (scanner.at == scanner.end)
            return span_trim(text);
        fail_scan(&scanner, "more text follows the value");
    }
    if (error)
        format_error(&scanner, text, error);
    return SPAN_ABSENT;
}
