#include "common/core/filter/parser.h"

#include <sys/param.h>

#include "common/core/filter/lexer.h"
#include "common/core/filter/text.h"
#include "common/core/filter/typing.h"
#include "common/lib/base/memory.h"

enum { MAX_NESTING = 200 };

/* From lowest to highest precedence. PostgreSQL gives arrows and searches one level, and so rejects `a @> b->'c'`. */
enum precedence_level {
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_IS,
    LEVEL_COMPARISON,
    LEVEL_LIKE,
    LEVEL_SEARCH,
    LEVEL_ARROW,
    LEVEL_CAST,
    LEVEL_OPERAND /* above every operator */
};

struct filter_parser {
    struct expression_pool *pool;
    struct lexer reader;
    struct lexer_token next;
    const char *consumed_end;
    int nesting;
};

/* An occurrence of an operator whose left operand and token have been consumed. */
struct operator_use {
    const struct infix_operator *infix;
    const struct expression *left;
    const char *start;
};

struct infix_operator {
    const char *spelling;
    enum precedence_level level;
    const struct expression *(*parse)(struct filter_parser *parser, struct operator_use use);
    enum filter_operation operation;
    enum { PLAIN, NEGATED, ANY_CASE, SWAPPED, AS_TEXT } variant;
};

static const struct expression *parse_from_level(struct filter_parser *parser, enum precedence_level level);
static const struct infix_operator *peek_infix(const struct filter_parser *parser);

static void advance_token(struct filter_parser *parser)
{
    parser->consumed_end = parser->next.source.data + parser->next.source.size;
    parser->next = lexer_next_token(&parser->reader);
}

static bool accept_token(struct filter_parser *parser, const char *spelling)
{
    bool is_present = lexer_token_is(parser->next, spelling);
    if (is_present)
        advance_token(parser);
    return is_present;
}

static struct span get_source_since(const struct filter_parser *parser, const char *start)
{
    return span_between(start, MAX(parser->consumed_end, start));
}

static const char *get_hint(struct lexer_token found)
{
    static const char *const hints[][2] = {
        {"==", "; write ="},
        {"&&", "; write AND"},
        {"||", "; write OR"},
        {"!", "; write NOT"},
        {"\"", "; text goes in single quotes"},
        {"$", "; the event is $$"},
        {".", "; members are reached with ->'name'"},
        {"[", "; elements are reached with ->0, and lists go in parentheses"},
        {"#>", "; write one -> for each step"},
        {"#>>", "; write -> for each step and ->> for the last"},
        {"?|", "; join several ? with OR"},
        {"?&", "; join several ? with AND"},
        {"BETWEEN", "; write >= and <="},
        {"ESCAPE", "; the escape character is always a backslash"},
    };
    for (size_t i = 0; i < COUNT_OF(hints); i++)
        if (lexer_token_is(found, hints[i][0]))
            return hints[i][1];
    return "";
}

static const struct expression *fail_expecting(struct filter_parser *parser, const char *expected)
{
    struct lexer_token found = parser->next;
    if (found.kind == TOKEN_END)
        return expression_fail(parser->pool, found.source, "the filter ends where %s is expected", expected);
    if (found.kind == TOKEN_UNCLOSED)
        return expression_fail(parser->pool, found.source, "this %s is never closed",
                               lexer_token_is(found, "/*") ? "comment" : "quote");
    AUTO_BUFFER excerpt = {};
    text_add_excerpt(&excerpt, found.source);
    expression_fail(parser->pool, found.source, "found %s where %s is expected%s", buffer_text(&excerpt), expected,
                    get_hint(found));
    return nullptr;
}

static void expect_token(struct filter_parser *parser, const char *spelling)
{
    if (!accept_token(parser, spelling))
        fail_expecting(parser, spelling);
}

static const struct expression *make_negation(struct filter_parser *parser, const char *start,
                                              const struct expression *condition)
{
    return expression_make(parser->pool, get_source_since(parser, start), OP_NOT, DATUM_BOOLEAN, condition, nullptr);
}

/* As in PostgreSQL, a whole number has type integer if it fits in 32 bits. */
static const struct expression *parse_number(struct filter_parser *parser)
{
    const char *start = parser->next.source.data;
    bool is_negative = !accept_token(parser, "+") && accept_token(parser, "-");
    if (parser->next.kind != TOKEN_NUMBER)
        return fail_expecting(parser, "a number");
    uint64_t whole;
    bool is_integer = span_to_unsigned(parser->next.source, &whole) && whole <= (uint64_t)INT32_MAX + is_negative;
    AUTO_FREE char *text = memory_format("%s%.*s", is_negative ? "-" : "", SPAN_PRINT(parser->next.source));
    advance_token(parser);
    return expression_create_constant(parser->pool, get_source_since(parser, start),
                                      is_integer ? DATUM_INTEGER : DATUM_NUMERIC, span_of(text));
}

static const struct expression *parse_operand(struct filter_parser *parser)
{
    struct expression_pool *pool = parser->pool;
    struct lexer_token first = parser->next;
    if (first.kind == TOKEN_NUMBER || lexer_token_is(first, "-") || lexer_token_is(first, "+"))
        return parse_number(parser);
    if (first.kind == TOKEN_STRING) {
        const struct expression *text =
            expression_create_constant(pool, first.source, DATUM_LITERAL, buffer_span(&parser->reader.string));
        advance_token(parser);
        return text;
    }
    if (accept_token(parser, "$$"))
        return expression_make(pool, first.source, OP_DOCUMENT, DATUM_JSON, nullptr, nullptr);
    if (accept_token(parser, "NULL"))
        return expression_create_constant(pool, first.source, DATUM_LITERAL, SPAN_ABSENT);
    if (accept_token(parser, "TRUE") || accept_token(parser, "FALSE"))
        return expression_create_constant(pool, first.source, DATUM_BOOLEAN,
                                          datum_from_bool(lexer_token_is(first, "TRUE")));
    if (accept_token(parser, "NOT"))
        return make_negation(parser, first.source.data, typing_to_condition(pool, parse_from_level(parser, LEVEL_NOT)));
    if (!accept_token(parser, "("))
        return fail_expecting(parser, "a value ($$->'Body'..., 'quoted text' or a number)");
    const struct expression *inner = parse_from_level(parser, LEVEL_OR);
    expect_token(parser, ")");
    return inner;
}

static const struct expression *parse_right(struct filter_parser *parser, struct operator_use use)
{
    return parse_from_level(parser, use.infix->level + 1);
}

/* A chain of AND or OR is flattened into one node, however it is grouped, so its length adds no depth. */
static void add_to_chain(struct filter_parser *parser, struct expression_list *chain, enum filter_operation operation,
                         const struct expression *operand)
{
    operand = typing_to_condition(parser->pool, operand);
    if (!operand || operand->operation != operation)
        expression_list_add(parser->pool, chain, operand);
    else
        for (size_t i = 0; i < operand->operand_count; i++)
            expression_list_add(parser->pool, chain, operand->operands[i]);
}

static const struct expression *parse_chain(struct filter_parser *parser, struct operator_use use)
{
    struct expression_list chain = {};
    enum filter_operation operation = use.infix->operation;
    add_to_chain(parser, &chain, operation, use.left);
    do
        add_to_chain(parser, &chain, operation, parse_right(parser, use));
    while (!parser->pool->error_at && accept_token(parser, use.infix->spelling));
    return expression_create(parser->pool, get_source_since(parser, use.start), operation, DATUM_BOOLEAN, chain.items,
                             chain.count);
}

static const struct expression *make_comparison(struct filter_parser *parser, struct operator_use use,
                                                enum filter_operation operation, const struct expression *right)
{
    const struct expression *operands[] = {use.left, right};
    return typing_compare(parser->pool, get_source_since(parser, use.start), operation,
                          (struct expression_list){operands, 2});
}

static const struct expression *parse_comparison(struct filter_parser *parser, struct operator_use use)
{
    const struct expression *comparison = make_comparison(parser, use, use.infix->operation, parse_right(parser, use));
    const struct infix_operator *following = peek_infix(parser);
    if (following && following->level == LEVEL_COMPARISON)
        return expression_fail(parser->pool, parser->next.source, "comparisons cannot be chained; join them with AND");
    return comparison;
}

static const struct expression *parse_is(struct filter_parser *parser, struct operator_use use)
{
    bool is_negated = accept_token(parser, "NOT");
    const struct expression *test;
    if (accept_token(parser, "NULL") || accept_token(parser, "UNKNOWN")) {
        test = expression_make(parser->pool, get_source_since(parser, use.start), OP_IS_NULL, DATUM_BOOLEAN, use.left,
                               nullptr);
    } else if (lexer_token_is(parser->next, "TRUE") || lexer_token_is(parser->next, "FALSE")) {
        test = make_comparison(parser, use, OP_DISTINCT, parse_operand(parser));
        is_negated = !is_negated;
    } else if (accept_token(parser, "DISTINCT")) {
        expect_token(parser, "FROM");
        test = make_comparison(parser, use, OP_DISTINCT, parse_right(parser, use));
    } else {
        return fail_expecting(parser, "NULL, TRUE, FALSE or DISTINCT FROM");
    }
    return is_negated ? make_negation(parser, use.start, test) : test;
}

static const struct expression *parse_in(struct filter_parser *parser, struct operator_use use)
{
    struct expression_list operands = {};
    expression_list_add(parser->pool, &operands, use.left);
    expect_token(parser, "(");
    do
        expression_list_add(parser->pool, &operands, parse_from_level(parser, LEVEL_OR));
    while (!parser->pool->error_at && accept_token(parser, ","));
    if (!accept_token(parser, ")"))
        return fail_expecting(parser, "a comma or )");
    return typing_compare(parser->pool, get_source_since(parser, use.start), OP_IN, operands);
}

static const struct expression *parse_search(struct filter_parser *parser, struct operator_use use)
{
    struct expression_pool *pool = parser->pool;
    const struct expression *left = use.left, *right = parse_right(parser, use);
    if (use.infix->variant == ANY_CASE) {
        left = typing_to_lower(pool, typing_to_text(pool, left));
        right = typing_to_lower(pool, typing_to_text(pool, right));
    }
    bool is_swapped = use.infix->variant == SWAPPED;
    return typing_search(pool, get_source_since(parser, use.start), use.infix->operation, is_swapped ? right : left,
                         is_swapped ? left : right);
}

static const struct expression *parse_not(struct filter_parser *parser, struct operator_use use)
{
    use.infix = peek_infix(parser);
    if (!use.infix || use.infix->level != LEVEL_LIKE || lexer_token_is(parser->next, "NOT"))
        return fail_expecting(parser, "IN, LIKE or ILIKE");
    advance_token(parser);
    return use.infix->parse(parser, use);
}

static const struct expression *parse_cast(struct filter_parser *parser, struct operator_use use)
{
    enum datum_type type;
    if (!datum_parse_type_name(parser->next.source, &type))
        return fail_expecting(parser, "a type (int, bigint, numeric, boolean, text or jsonb)");
    advance_token(parser);
    return typing_cast(parser->pool, get_source_since(parser, use.start), use.left, type);
}

/* PostgreSQL applies the cast in `->>'n'::int` to the key. If that gives no valid key, cast the result. */
static bool next_casts_key(const struct filter_parser *parser, const struct expression *key)
{
    if (!key || !lexer_token_is(parser->next, "::"))
        return false;
    struct lexer ahead = {.rest = parser->reader.rest};
    enum datum_type type = DATUM_LITERAL;
    datum_parse_type_name(lexer_next_token(&ahead).source, &type);
    buffer_free(&ahead.string);
    bool is_name = key->constant.data && !datum_interpret(DATUM_NUMERIC, key->constant).data;
    return type == DATUM_TEXT || (type == DATUM_INTEGER && !is_name);
}

static const struct expression *parse_arrow(struct filter_parser *parser, struct operator_use use)
{
    const char *key_start = parser->next.source.data;
    const struct expression *key = parse_from_level(parser, LEVEL_OPERAND);
    while (next_casts_key(parser, key) && accept_token(parser, "::"))
        key = parse_cast(parser, (struct operator_use){.left = key, .start = key_start});
    const struct expression *found =
        typing_apply_arrow(parser->pool, get_source_since(parser, use.start), use.left, key);
    return use.infix->variant == AS_TEXT ? typing_to_text(parser->pool, found) : found;
}

static const struct infix_operator infixes[] = {
    {"OR", LEVEL_OR, parse_chain, OP_OR, PLAIN},
    {"AND", LEVEL_AND, parse_chain, OP_AND, PLAIN},
    {"IS", LEVEL_IS, parse_is, OP_IS_NULL, PLAIN},
    {"=", LEVEL_COMPARISON, parse_comparison, OP_IN, PLAIN},
    {"!=", LEVEL_COMPARISON, parse_comparison, OP_IN, NEGATED},
    {"<>", LEVEL_COMPARISON, parse_comparison, OP_IN, NEGATED},
    {"<", LEVEL_COMPARISON, parse_comparison, OP_LESS, PLAIN},
    {"<=", LEVEL_COMPARISON, parse_comparison, OP_LESS_OR_EQUAL, PLAIN},
    {">", LEVEL_COMPARISON, parse_comparison, OP_GREATER, PLAIN},
    {">=", LEVEL_COMPARISON, parse_comparison, OP_GREATER_OR_EQUAL, PLAIN},
    {"IN", LEVEL_LIKE, parse_in, OP_IN, PLAIN},
    {"LIKE", LEVEL_LIKE, parse_search, OP_LIKE, PLAIN},
    {"ILIKE", LEVEL_LIKE, parse_search, OP_LIKE, ANY_CASE},
    {"NOT", LEVEL_LIKE, parse_not, OP_NOT, NEGATED},
    {"?", LEVEL_SEARCH, parse_search, OP_HAS, PLAIN},
    {"@>", LEVEL_SEARCH, parse_search, OP_CONTAINS, PLAIN},
    {"<@", LEVEL_SEARCH, parse_search, OP_CONTAINS, SWAPPED},
    {"~", LEVEL_SEARCH, parse_search, OP_REGEXP, PLAIN},
    {"!~", LEVEL_SEARCH, parse_search, OP_REGEXP, NEGATED},
    {"~*", LEVEL_SEARCH, parse_search, OP_REGEXP_ANY_CASE, PLAIN},
    {"!~*", LEVEL_SEARCH, parse_search, OP_REGEXP_ANY_CASE, NEGATED},
    {"->", LEVEL_ARROW, parse_arrow, OP_MEMBER, PLAIN},
    {"->>", LEVEL_ARROW, parse_arrow, OP_MEMBER, AS_TEXT},
    {"::", LEVEL_CAST, parse_cast, OP_CAST, PLAIN},
};

static const struct infix_operator *peek_infix(const struct filter_parser *parser)
{
    for (size_t i = 0; i < COUNT_OF(infixes); i++)
        if (lexer_token_is(parser->next, infixes[i].spelling))
            return &infixes[i];
    return nullptr;
}

static bool may_end_expression(struct lexer_token next)
{
    return next.kind == TOKEN_END || lexer_token_is(next, ")") || lexer_token_is(next, ",") ||
           lexer_token_is(next, ";");
}

/* Parses an operand, and each following operator that binds at least as tightly as `level`. */
static const struct expression *parse_from_level(struct filter_parser *parser, enum precedence_level level)
{
    if (parser->nesting == MAX_NESTING)
        return expression_fail(parser->pool, parser->next.source, "this is nested more than %d deep", MAX_NESTING);
    parser->nesting++;
    struct operator_use use = {.start = parser->next.source.data};
    use.left = parse_operand(parser);
    while (!parser->pool->error_at && (use.infix = peek_infix(parser)) && use.infix->level >= level) {
        advance_token(parser);
        use.left = use.infix->parse(parser, use);
        if (use.infix->variant == NEGATED)
            use.left = make_negation(parser, use.start, use.left);
    }
    /* Report this now; otherwise the error for `a == b` would be that `a` is not a condition. */
    if (!use.infix && !may_end_expression(parser->next))
        fail_expecting(parser, "an operator, AND or OR");
    parser->nesting--;
    return parser->pool->error_at ? nullptr : use.left;
}

const struct expression *parser_parse_filter(struct expression_pool *pool, struct span text, bool mixes_quotes)
{
    struct filter_parser parser = {pool, {text, mixes_quotes, {}}, {.source = span_head(text, 0)}, nullptr, 0};
    advance_token(&parser);
    const struct expression *root = parse_from_level(&parser, LEVEL_OR);
    accept_token(&parser, ";");
    if (parser.next.kind != TOKEN_END)
        root = fail_expecting(&parser, "the end");
    buffer_free(&parser.reader.string);
    return root;
}
