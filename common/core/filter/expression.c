#include "common/core/filter/expression.h"

#include <stdio.h>

#include "common/core/filter/regexp.h"
#include "common/core/filter/text.h"
#include "common/lib/base/wire.h"

enum { MAX_DEPTH = 400 };

/* Expression ids, and therefore queue names, derive from these strings, so they must not change. */
static const char *const operation_names[] = {
    [OP_CONSTANT] = "constant",
    [OP_DOCUMENT] = "$$",
    [OP_HEADERS] = "headers",
    [OP_BODY] = "body",
    [OP_ENVELOPE] = "envelope",
    [OP_ITEM] = "item",
    [OP_AND] = "and",
    [OP_OR] = "or",
    [OP_IN] = "in",
    [OP_ANY] = "any",
    [OP_COALESCE] = "coalesce",
    [OP_IS_NULL] = "is null",
    [OP_DISTINCT] = "distinct",
    [OP_NOT] = "not",
    [OP_MEMBER] = "member",
    [OP_MEMBER_ANY_CASE] = "member*",
    [OP_ELEMENT] = "element",
    [OP_UNQUOTE] = "unquote",
    [OP_SCALAR] = "scalar",
    [OP_CAST] = "cast",
    [OP_INTERPRET] = "interpret",
    [OP_LOWER] = "lower",
    [OP_LESS] = "<",
    [OP_LESS_OR_EQUAL] = "<=",
    [OP_GREATER] = ">",
    [OP_GREATER_OR_EQUAL] = ">=",
    [OP_HAS] = "?",
    [OP_CONTAINS] = "@>",
    [OP_LIKE] = "like",
    [OP_REGEXP] = "~",
    [OP_REGEXP_ANY_CASE] = "~*",
};

void expression_pool_free(struct expression_pool *pool)
{
    for (size_t i = 0; i < pool->regexps.count; i++)
        regexp_destroy(pool->regexps.items[i]);
    vector_free(&pool->regexps);
    arena_free(&pool->arena);
}

const struct expression *expression_fail(struct expression_pool *pool, struct span source, const char *format, ...)
{
    if (pool->error_at)
        return nullptr;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(pool->error.text, sizeof pool->error.text, format, arguments);
    va_end(arguments);
    pool->error_at = source.data;
    return nullptr;
}

static struct sha256 compute_id(const struct expression *expression)
{
    AUTO_BUFFER encoded = {};
    wire_add_bytes(&encoded, span_of(operation_names[expression->operation]));
    wire_add_bytes(&encoded, span_of(datum_get_type_name(expression->type)));
    wire_add_number(&encoded, expression->constant.data != nullptr);
    wire_add_bytes(&encoded, expression->constant);
    for (size_t i = 0; i < expression->operand_count; i++)
        buffer_add(&encoded, sha256_span(&expression->operands[i]->id));
    return crypto_sha256(buffer_span(&encoded));
}

const struct expression *expression_create_constant(struct expression_pool *pool, struct span source,
                                                    enum datum_type type, struct span value)
{
    struct expression *constant = arena_new(&pool->arena, sizeof *constant);
    *constant = (struct expression){.operation = OP_CONSTANT, .type = type, .source = source};
    if (value.data)
        constant->constant = arena_copy_span(&pool->arena, value);
    constant->id = compute_id(constant);
    return constant;
}

static bool is_path(const struct expression *expression)
{
    switch (expression->operation) {
    case OP_DOCUMENT:
    case OP_HEADERS:
    case OP_BODY:
    case OP_ENVELOPE:
        return true;
    case OP_MEMBER:
    case OP_MEMBER_ANY_CASE:
    case OP_ELEMENT:
        return expression->operands[0]->is_path && expression->operands[1]->operation == OP_CONSTANT;
    case OP_COALESCE:
        return expression->operands[0]->is_path && expression->operands[1]->is_path;
    default:
        return false;
    }
}

/* Validates a constant pattern, and compiles it if it is a regular expression. */
static bool prepare_pattern(struct expression_pool *pool, struct expression *match)
{
    const struct expression *pattern = match->operands[1];
    struct error error;
    if (!pattern->constant.data)
        return true;
    struct regexp *regexp;
    if (match->operation == OP_LIKE) {
        if (text_check_like_pattern(pattern->constant, &error))
            return true;
    } else if ((regexp = regexp_compile(pattern->constant, match->operation == OP_REGEXP_ANY_CASE, &error))) {
        match->regexp = vector_push(&pool->regexps, regexp);
        return true;
    }
    expression_fail(pool, pattern->source, "%s", error.text);
    return false;
}

const struct expression *expression_create(struct expression_pool *pool, struct span source,
                                           enum filter_operation operation, enum datum_type type,
                                           const struct expression *const *operands, size_t count)
{
    if (pool->error_at)
        return nullptr;
    struct expression *created = arena_new(&pool->arena, sizeof *created + count * sizeof(struct expression *));
    *created = (struct expression){.operation = operation, .type = type, .source = source, .operand_count = count};
    for (size_t i = 0; i < count; i++) {
        created->operands[i] = operands[i];
        if (operands[i]->depth >= created->depth)
            created->depth = operands[i]->depth + 1;
    }
    if (created->depth > MAX_DEPTH)
        return expression_fail(pool, source, "more than %d operations are applied one to another", MAX_DEPTH);
    bool has_pattern = operation == OP_LIKE || operation == OP_REGEXP || operation == OP_REGEXP_ANY_CASE;
    if (has_pattern && !prepare_pattern(pool, created))
        return nullptr;
    created->is_path = is_path(created);
    created->id = compute_id(created);
    return created;
}

const struct expression *expression_make(struct expression_pool *pool, struct span source,
                                         enum filter_operation operation, enum datum_type type,
                                         const struct expression *a, const struct expression *b)
{
    const struct expression *operands[] = {a, b};
    return expression_create(pool, source, operation, type, operands, (size_t)(a != nullptr) + (b != nullptr));
}

void expression_list_add(struct expression_pool *pool, struct expression_list *list, const struct expression *item)
{
    bool is_full = (list->count & (list->count - 1)) == 0;
    if (is_full) {
        const struct expression **items = arena_new(&pool->arena, (2 * list->count + 1) * sizeof(struct expression *));
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        list->items = items;
    }
    list->items[list->count++] = item;
}
