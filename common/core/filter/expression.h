/* expression.h: The immutable typed tree that both filter languages compile to. */
#pragma once

#include "common/core/filter/datum.h"
#include "common/lib/base/arena.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/vector.h"

enum filter_operation {
    OP_CONSTANT,
    /* Parts of the filter input. */
    OP_DOCUMENT,
    OP_HEADERS,
    OP_BODY,
    OP_ENVELOPE,
    OP_ITEM, /* the current element of the enclosing OP_ANY */
    /* These evaluate their operands lazily and handle NULL themselves. */
    OP_AND,
    OP_OR,
    OP_IN,  /* the first operand equals one of the others */
    OP_ANY, /* the second operand is true for an element of the first, or for the first itself if it is not an array */
    OP_COALESCE,
    OP_IS_NULL,
    OP_DISTINCT,
    /* These are strict: the result is NULL if any operand is NULL. */
    OP_NOT,
    OP_MEMBER,
    OP_MEMBER_ANY_CASE,
    OP_ELEMENT,
    OP_UNQUOTE,
    OP_SCALAR, /* JSON as `type` if its kind matches, else NULL; for jsonb, any kind but null */
    OP_CAST,
    OP_INTERPRET, /* text parsed as `type`; if invalid, the second operand or NULL */
    OP_LOWER,
    OP_LESS,
    OP_LESS_OR_EQUAL,
    OP_GREATER,
    OP_GREATER_OR_EQUAL,
    OP_HAS,
    OP_CONTAINS,
    OP_LIKE,
    OP_REGEXP,
    OP_REGEXP_ANY_CASE,
};

struct expression {
    enum filter_operation operation;
    enum datum_type type;
    struct span constant;
    const struct regexp *regexp; /* compiled in advance if the pattern is constant */
    struct span source;          /* what the user wrote */
    struct sha256 id;            /* equal for equal trees, whatever their source */
    bool is_path;                /* a constant path into the input, so its value can be cached per event */
    int depth;
    size_t operand_count;
    const struct expression *operands[];
};

/* Owns the memory of one filter, and records the first compile error. Initialize with zeros. */
struct expression_pool {
    struct arena arena;
    VECTOR(struct regexp *) regexps;
    struct error error;
    const char *error_at; /* within the source; NULL if there is no error */
};

void expression_pool_free(struct expression_pool *pool);
/* Records an error at the start of `source`, and returns NULL. */
[[gnu::format(printf, 3, 4)]] const struct expression *expression_fail(struct expression_pool *pool, struct span source,
                                                                       const char *format, ...);

/* Copies `value`. */
const struct expression *expression_create_constant(struct expression_pool *pool, struct span source,
                                                    enum datum_type type, struct span value);
/* Operands must have the types `operation` needs. Returns NULL on an error, including an earlier one in `pool`. */
const struct expression *expression_create(struct expression_pool *pool, struct span source,
                                           enum filter_operation operation, enum datum_type type,
                                           const struct expression *const *operands, size_t count);
/* As expression_create, for up to two operands; pass NULL for unused ones. */
const struct expression *expression_make(struct expression_pool *pool, struct span source,
                                         enum filter_operation operation, enum datum_type type,
                                         const struct expression *a, const struct expression *b);

/* A growable list of operands. Initialize with zeros. */
struct expression_list {
    const struct expression **items;
    size_t count;
};

void expression_list_add(struct expression_pool *pool, struct expression_list *list, const struct expression *item);
