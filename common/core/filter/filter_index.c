#include "common/core/filter/filter_index.h"

#include <sys/param.h>

#include "common/core/filter/evaluation.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"

/* `operand` must equal one of the constants. */
struct filter_equality {
    const struct expression *test, *operand;
    const struct expression *const *constants;
    size_t constant_count;
};

/* One value of one indexed expression. */
struct filter_index_bucket {
    size_t frequency;     /* number of equalities that accept the value */
    filter_id_vector ids; /* entries indexed under the value */
};

struct indexed_expression {
    const struct expression *expression;
    struct map buckets;   /* by datum_make_key */
    filter_id_vector ids; /* entries in any of the buckets */
};

struct filter_index {
    struct map expressions;                     /* by expression id */
    VECTOR(struct indexed_expression *) in_use; /* the expressions that have entries */
    filter_id_vector unindexed;                 /* the entries without an equality */
    struct buffer key;
};

static bool are_constants(const struct expression *const *operands, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (operands[i]->operation != OP_CONSTANT)
            return false;
    return true;
}

typedef VECTOR(struct filter_equality) equality_vector;

static void collect_equalities(equality_vector *equalities, const struct expression *test)
{
    const struct expression *const *operands = test->operands;
    struct filter_equality equality = {.test = test};
    if (test->operation == OP_AND) {
        for (size_t i = 0; i < test->operand_count; i++)
            collect_equalities(equalities, operands[i]);
    } else if (test->operation == OP_COALESCE && span_equals(operands[1]->constant, datum_from_bool(false))) {
        collect_equalities(equalities, operands[0]);
    } else if (test->operation == OP_IN && are_constants(operands + 1, test->operand_count - 1)) {
        equality = (struct filter_equality){test, operands[0], operands + 1, test->operand_count - 1};
    } else if (test->operation == OP_IN && test->operand_count == 2 && are_constants(operands, 1)) {
        equality = (struct filter_equality){test, operands[1], operands, 1};
    }
    if (equality.operand)
        vector_push(equalities, equality);
}

/* The caller frees the result. */
static equality_vector get_equalities(const struct filter *const *filters, size_t filter_count)
{
    equality_vector equalities = {};
    for (size_t i = 0; i < filter_count; i++)
        if (filters[i])
            collect_equalities(&equalities, filter_get_root(filters[i]));
    return equalities;
}

static struct span make_key(struct filter_index *index, const struct indexed_expression *indexed, struct span value)
{
    buffer_clear(&index->key);
    return datum_make_key(indexed->expression->type, value, &index->key);
}

static struct indexed_expression *get_indexed_expression(struct filter_index *index,
                                                         const struct filter_equality *equality)
{
    struct indexed_expression *indexed = map_get(&index->expressions, sha256_span(&equality->operand->id));
    if (!indexed) {
        indexed = memory_new(sizeof *indexed);
        indexed->expression = equality->operand;
        map_put(&index->expressions, sha256_span(&equality->operand->id), indexed);
    }
    return indexed;
}

/* Returns the next bucket of an equality's constants, created if needed, or NULL. `*position` starts at 0. */
static struct filter_index_bucket *get_next_bucket(struct filter_index *index, const struct filter_equality *equality,
                                                   size_t *position)
{
    while (*position < equality->constant_count && !equality->constants[*position]->constant.data)
        ++*position;
    if (*position == equality->constant_count)
        return nullptr;
    struct indexed_expression *indexed = get_indexed_expression(index, equality);
    struct span key = make_key(index, indexed, equality->constants[(*position)++]->constant);
    return map_get_or_create(&indexed->buckets, key, sizeof(struct filter_index_bucket));
}

static void count_entry(struct filter_index *index, const struct filter_index_entry *entry)
{
    AUTO_FREE equality_vector equalities = get_equalities(entry->filters, FILTERS_PER_ENTRY);
    for (size_t i = 0; i < equalities.count; i++) {
        size_t position = 0;
        for (struct filter_index_bucket *bucket; (bucket = get_next_bucket(index, &equalities.items[i], &position));)
            bucket->frequency++;
    }
}

static size_t get_max_frequency(struct filter_index *index, const struct filter_equality *equality)
{
    size_t max_frequency = 0, position = 0;
    for (const struct filter_index_bucket *bucket; (bucket = get_next_bucket(index, equality, &position));)
        max_frequency = MAX(bucket->frequency, max_frequency);
    return max_frequency;
}

static void index_by_equality(struct filter_index *index, const struct filter_equality *equality, size_t id)
{
    struct indexed_expression *indexed = get_indexed_expression(index, equality);
    if (indexed->ids.count == 0)
        vector_push(&index->in_use, indexed);
    vector_push(&indexed->ids, id);
    size_t position = 0;
    for (struct filter_index_bucket *bucket; (bucket = get_next_bucket(index, equality, &position));)
        vector_push(&bucket->ids, id);
}

/* Indexes `entry` by its most selective equality: for `type = 'merged' AND project = 'p7'`, the project. */
static void index_entry(struct filter_index *index, const struct filter_index_entry *entry)
{
    size_t min_frequency = SIZE_MAX;
    AUTO_FREE equality_vector equalities = get_equalities(entry->filters, FILTERS_PER_ENTRY);
    const struct filter_equality *rarest = nullptr;
    for (size_t i = 0; i < equalities.count; i++) {
        size_t frequency = get_max_frequency(index, &equalities.items[i]);
        if (frequency < min_frequency) {
            min_frequency = frequency;
            rarest = &equalities.items[i];
        }
    }
    if (rarest)
        index_by_equality(index, rarest, entry->id);
    else
        vector_push(&index->unindexed, entry->id);
}

struct filter_index *filter_index_create(const struct filter_index_entry *entries, size_t count)
{
    struct filter_index *index = memory_new(sizeof *index);
    for (size_t i = 0; i < count; i++)
        count_entry(index, &entries[i]);
    for (size_t i = 0; i < count; i++)
        index_entry(index, &entries[i]);
    return index;
}

static void destroy_bucket(void *value)
{
    struct filter_index_bucket *bucket = value;
    vector_free(&bucket->ids);
    free(bucket);
}

static void destroy_indexed_expression(void *value)
{
    struct indexed_expression *indexed = value;
    map_free(&indexed->buckets, destroy_bucket);
    vector_free(&indexed->ids);
    free(indexed);
}

void filter_index_destroy(struct filter_index *index)
{
    if (!index)
        return;
    map_free(&index->expressions, destroy_indexed_expression);
    vector_free(&index->in_use);
    vector_free(&index->unindexed);
    buffer_free(&index->key);
    free(index);
}

void filter_index_add_candidates(struct filter_index *index, struct filter_input *input, filter_id_vector *ids)
{
    vector_push_all(ids, &index->unindexed);
    struct indexed_expression *const *expressions = index->in_use.items;
    for (size_t i = 0; i < index->in_use.count; i++) {
        struct span value;
        filter_input_set_quota(input, true);
        if (!evaluation_run(expressions[i]->expression, input, &value, nullptr)) {
            vector_push_all(ids, &expressions[i]->ids);
            continue;
        }
        const struct filter_index_bucket *bucket =
            value.data ? map_get(&expressions[i]->buckets, make_key(index, expressions[i], value)) : nullptr;
        if (bucket)
            vector_push_all(ids, &bucket->ids);
    }
    filter_input_set_quota(input, false);
}

bool filter_index_excludes_input(const struct filter *filter, struct filter_input *input)
{
    AUTO_FREE equality_vector equalities = get_equalities(&filter, 1);
    bool is_excluded = false;
    for (size_t i = 0; i < equalities.count && !is_excluded; i++) {
        enum filter_result result = evaluation_test(equalities.items[i].test, input, nullptr);
        is_excluded = result == FILTER_FALSE || result == FILTER_NULL;
    }
    return is_excluded;
}
