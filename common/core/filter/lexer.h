/* lexer.h: Splits a filter's text, which must be valid UTF-8, into words, literals and symbols. */
#pragma once

#include "common/lib/base/buffer.h"

enum lexer_token_kind {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_SYMBOL,   /* also any unrecognized character */
    TOKEN_UNCLOSED, /* an unterminated string or comment */
};

struct lexer_token {
    enum lexer_token_kind kind;
    struct span source;
};

struct lexer {
    struct span rest;
    /* Whether a curly quote closes a string opened by a straight quote. Otherwise it is part of the string. */
    bool mixes_quotes;
    struct buffer string; /* the text of the last TOKEN_STRING; the owner frees it */
};

/* Skips white space and comments. */
struct lexer_token lexer_next_token(struct lexer *lexer);
/* Whether `token` is the keyword (case-insensitive) or symbol `spelling`. */
bool lexer_token_is(struct lexer_token token, const char *spelling);
