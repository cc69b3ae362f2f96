#include "common/core/filter/lexer.h"

#include <ctype.h>

#include "common/lib/base/utf8.h"

static const char *const spaces[] = {" ",      "\t",     "\n",     "\r",     "\f",     "\v",   "\u00a0",
                                     "\u2009", "\u200b", "\u202f", "\u3000", "\ufeff", nullptr};
static const char *const straight_quote[] = {"'", nullptr};
static const char *const single_quotes[] = {"'", "\u2018", "\u2019", nullptr};
static const char *const curly_double_quotes[] = {"\u201c", "\u201d", nullptr};
/* Longest first. Some are not operators, and are listed only so that an error can quote them. */
static const char *const symbols[] = {"->>", "!~*", "#>>", "$$", "->", "::", "<=", ">=", "<>", "!=",   "!~",
                                      "~*",  "@>",  "<@",  "==", "&&", "||", "#>", "?|", "?&", nullptr};

static bool consume_prefix(struct span *rest, struct span prefix)
{
    bool is_present = span_starts_with(*rest, prefix);
    *rest = span_after(*rest, is_present ? prefix.size : 0);
    return is_present;
}

static bool consume_any(struct span *rest, const char *const *choices)
{
    while (*choices && !consume_prefix(rest, span_of(*choices)))
        choices++;
    return *choices != nullptr;
}

static bool consume_while(struct span *rest, int (*predicate)(int))
{
    size_t size = 0;
    while (size < rest->size && predicate((unsigned char)rest->data[size]))
        size++;
    *rest = span_after(*rest, size);
    return size > 0;
}

static int is_within_line(int byte)
{
    return byte != '\n' && byte != '\r';
}

static int is_within_word(int byte)
{
    return isalnum(byte) || byte == '_';
}

/* As in PostgreSQL, block comments nest. An unterminated comment is not consumed. */
static bool consume_block_comment(struct span *rest)
{
    struct span after = *rest;
    if (!consume_prefix(&after, SPAN("/*")))
        return false;
    for (size_t depth = 1; depth > 0;) {
        if (after.size == 0)
            return false;
        if (consume_prefix(&after, SPAN("/*")))
            depth++;
        else if (consume_prefix(&after, SPAN("*/")))
            depth--;
        else
            after = span_after(after, 1);
    }
    *rest = after;
    return true;
}

static void skip_space(struct span *rest)
{
    for (;;) {
        if (consume_prefix(rest, SPAN("--")))
            consume_while(rest, is_within_line);
        else if (!consume_any(rest, spaces) && !consume_block_comment(rest))
            return;
    }
}

static bool consume_number(struct span *rest)
{
    struct span after = *rest;
    bool has_digits = consume_while(&after, isdigit);
    if (consume_prefix(&after, SPAN(".")) && consume_while(&after, isdigit))
        has_digits = true;
    if (!has_digits)
        return false;
    *rest = after;
    static const char *const exponents[] = {"e+", "e-", "e", "E+", "E-", "E", nullptr};
    if (consume_any(&after, exponents) && consume_while(&after, isdigit))
        *rest = after;
    return true;
}

/* The opening quote has been consumed. A doubled quote is a literal quote. */
static enum lexer_token_kind read_string(struct lexer *lexer, const char *const *closers)
{
    buffer_clear(&lexer->string);
    while (lexer->rest.size > 0) {
        if (!consume_any(&lexer->rest, closers)) {
            buffer_add_byte(&lexer->string, lexer->rest.data[0]);
            lexer->rest = span_after(lexer->rest, 1);
        } else if (closers != curly_double_quotes && consume_any(&lexer->rest, closers)) {
            buffer_add_byte(&lexer->string, '\'');
        } else {
            return TOKEN_STRING;
        }
    }
    return TOKEN_UNCLOSED;
}

static enum lexer_token_kind read_token(struct lexer *lexer)
{
    struct span *rest = &lexer->rest;
    if (rest->size == 0)
        return TOKEN_END;
    if (consume_prefix(rest, SPAN("/*")))
        return TOKEN_UNCLOSED;
    if (consume_any(rest, straight_quote))
        return read_string(lexer, lexer->mixes_quotes ? single_quotes : straight_quote);
    if (consume_any(rest, single_quotes))
        return read_string(lexer, single_quotes);
    if (consume_any(rest, curly_double_quotes))
        return read_string(lexer, curly_double_quotes);
    if (consume_number(rest))
        return TOKEN_NUMBER;
    if (consume_while(rest, is_within_word))
        return TOKEN_WORD;
    if (!consume_any(rest, symbols))
        *rest = span_after(*rest, utf8_read(*rest, nullptr));
    return TOKEN_SYMBOL;
}

struct lexer_token lexer_next_token(struct lexer *lexer)
{
    skip_space(&lexer->rest);
    const char *start = lexer->rest.data;
    enum lexer_token_kind kind = read_token(lexer);
    return (struct lexer_token){kind, span_between(start, lexer->rest.data)};
}

bool lexer_token_is(struct lexer_token token, const char *spelling)
{
    return span_equals_any_case(token.source, span_of(spelling));
}
