#include "common/core/filter/eventgrid_filter.h"

#include "common/core/filter/decimal.h"
#include "common/core/filter/jsonb.h"
#include "common/core/filter/text.h"
#include "common/core/filter/typing.h"
#include "common/lib/base/memory.h"
#include "common/lib/json/json.h"

enum polarity {
    POSITIVE,
    NEGATED,            /* true when the key is missing */
    NEGATED_IF_PRESENT, /* false when the key is missing */
};

struct grid_operator {
    const char *name;
    enum datum_type type;
    enum filter_operation operation; /* OP_AND stands for a range */
    enum polarity polarity;
    const char *prefix, *suffix; /* around the value, in a LIKE pattern */
};

static const struct grid_operator operators[] = {
    {"NumberIn", DATUM_NUMERIC, OP_IN, POSITIVE, "", ""},
    {"NumberNotIn", DATUM_NUMERIC, OP_IN, NEGATED, "", ""},
    {"NumberLessThan", DATUM_NUMERIC, OP_LESS, POSITIVE, "", ""},
    {"NumberGreaterThan", DATUM_NUMERIC, OP_GREATER, POSITIVE, "", ""},
    {"NumberLessThanOrEquals", DATUM_NUMERIC, OP_LESS_OR_EQUAL, POSITIVE, "", ""},
    {"NumberGreaterThanOrEquals", DATUM_NUMERIC, OP_GREATER_OR_EQUAL, POSITIVE, "", ""},
    {"NumberInRange", DATUM_NUMERIC, OP_AND, POSITIVE, "", ""},
    {"NumberNotInRange", DATUM_NUMERIC, OP_AND, NEGATED, "", ""},
    {"BoolEquals", DATUM_BOOLEAN, OP_IN, POSITIVE, "", ""},
    {"StringIn", DATUM_TEXT, OP_IN, POSITIVE, "", ""},
    {"StringNotIn", DATUM_TEXT, OP_IN, NEGATED, "", ""},
    {"StringContains", DATUM_TEXT, OP_LIKE, POSITIVE, "%", "%"},
    {"StringNotContains", DATUM_TEXT, OP_LIKE, NEGATED_IF_PRESENT, "%", "%"},
    {"StringBeginsWith", DATUM_TEXT, OP_LIKE, POSITIVE, "", "%"},
    {"StringNotBeginsWith", DATUM_TEXT, OP_LIKE, NEGATED_IF_PRESENT, "", "%"},
    {"StringEndsWith", DATUM_TEXT, OP_LIKE, POSITIVE, "%", ""},
    {"StringNotEndsWith", DATUM_TEXT, OP_LIKE, NEGATED_IF_PRESENT, "%", ""},
    {"IsNullOrUndefined", DATUM_JSON, OP_IS_NULL, POSITIVE, "", ""},
    {"IsNotNull", DATUM_JSON, OP_IS_NULL, NEGATED, "", ""},
};

/* One test of one key. */
struct grid_filter_clause {
    struct expression_pool *pool;
    struct span source;
    const struct grid_operator *op;
    struct span key;    /* as text */
    struct span values; /* JSON: one value, or an array of them */
    bool is_case_sensitive, looks_into_arrays;
};

static const struct grid_operator *find_operator(struct span name)
{
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        if (span_equals_any_case(name, span_of(operators[i].name)))
            return &operators[i];
    return nullptr;
}

/* Returns the unescaped text of a JSON string, allocated in `pool`. */
static struct span copy_string_text(struct expression_pool *pool, struct span string)
{
    AUTO_BUFFER scratch = {};
    struct span text = json_get_text(string, &scratch);
    text.data = arena_copy(&pool->arena, text);
    return text;
}

static const struct expression *make_test(const struct grid_filter_clause *clause, enum filter_operation operation,
                                          const struct expression *a, const struct expression *b)
{
    return expression_make(clause->pool, clause->source, operation, DATUM_BOOLEAN, a, b);
}

static const struct expression *make_member_access(const struct grid_filter_clause *clause, struct span source,
                                                   enum filter_operation operation, const struct expression *object,
                                                   struct span name)
{
    const struct expression *key = expression_create_constant(clause->pool, source, DATUM_TEXT, name);
    return expression_make(clause->pool, source, operation, DATUM_JSON, object, key);
}

static const struct expression *compile_key_path(const struct grid_filter_clause *clause)
{
    /* Pairs of Event Grid and CloudEvents names. A key with either name matches both. */
    static const char *const synonyms[][2] = {
        {"eventType", "type"}, {"topic", "source"}, {"eventTime", "time"}, {"eventId", "id"}};
    struct span rest = clause->key;
    const struct expression *path = expression_make(clause->pool, rest, OP_ENVELOPE, DATUM_JSON, nullptr, nullptr);
    for (size_t i = 0; i < COUNT_OF(synonyms); i++) {
        for (size_t variant = 0; variant < 2; variant++)
            if (span_equals_any_case(rest, span_of(synonyms[i][variant])))
                return expression_make(
                    clause->pool, rest, OP_COALESCE, DATUM_JSON,
                    make_member_access(clause, rest, OP_MEMBER, path, span_of(synonyms[i][variant])),
                    make_member_access(clause, rest, OP_MEMBER, path, span_of(synonyms[i][1 - variant])));
    }
    while (rest.data) {
        struct span name = span_split(&rest, '.');
        if (name.size == 0)
            return expression_fail(clause->pool, clause->source, "a key is a name such as subject or data.size.width");
        path = make_member_access(clause, span_between(clause->key.data, name.data + name.size), OP_MEMBER_ANY_CASE,
                                  path, name);
    }
    return path;
}

static const struct expression *fold_case(const struct grid_filter_clause *clause, const struct expression *value)
{
    return clause->op->type == DATUM_TEXT && !clause->is_case_sensitive ? typing_to_lower(clause->pool, value) : value;
}

static const struct expression *compile_constant(const struct grid_filter_clause *clause, struct span json)
{
    static const struct {
        enum json_kind kind;
        const char *name;
    } expected[] = {[DATUM_TEXT] = {JSON_STRING, "a string"},
                    [DATUM_NUMERIC] = {JSON_NUMBER, "a number"},
                    [DATUM_BOOLEAN] = {JSON_BOOLEAN, "true or false"}};
    const struct grid_operator *op = clause->op;
    if (json_get_kind(json) != expected[op->type].kind)
        return expression_fail(clause->pool, json, "%.*s is compared with %.*s, which is not %s",
                               SPAN_PRINT(clause->key), SPAN_PRINT(json), expected[op->type].name);
    AUTO_BUFFER pattern = {};
    struct span value = copy_string_text(clause->pool, json);
    if (op->operation == OP_LIKE) {
        buffer_add_text(&pattern, op->prefix);
        text_add_like_literal(&pattern, value);
        buffer_add_text(&pattern, op->suffix);
        value = buffer_span(&pattern);
    }
    const struct expression *constant = expression_create_constant(clause->pool, json, op->type, value);
    return fold_case(clause, constant);
}

static const struct expression *compile_range(const struct grid_filter_clause *clause, const struct expression *number,
                                              struct span range)
{
    struct span low = jsonb_get_element(range, 0), high = jsonb_get_element(range, 1);
    if (!high.data || jsonb_get_element(range, 2).data)
        return expression_fail(clause->pool, range, "%s takes pairs, such as [[1, 5], [10, 20]]", clause->op->name);
    const struct expression *from = make_test(clause, OP_GREATER_OR_EQUAL, number, compile_constant(clause, low));
    const struct expression *to = make_test(clause, OP_LESS_OR_EQUAL, number, compile_constant(clause, high));
    if (to && decimal_compare(decimal_of(low), decimal_of(high)) > 0)
        return expression_fail(clause->pool, range, "this range is empty; put the lower number first");
    return make_test(clause, OP_AND, from, to);
}

/* Builds the test that `json` matches any of the clause's values. The test is NULL if `json` has another type. */
static const struct expression *compile_value_tests(const struct grid_filter_clause *clause,
                                                    const struct expression *json)
{
    struct expression_pool *pool = clause->pool;
    enum filter_operation operation = clause->op->operation;
    const struct expression *actual =
        fold_case(clause, expression_make(pool, clause->key, OP_SCALAR, clause->op->type, json, nullptr));
    struct expression_list operands = {};
    if (operation == OP_IN)
        expression_list_add(pool, &operands, actual);
    bool is_list = json_get_kind(clause->values) == JSON_ARRAY;
    struct json_cursor others = json_iterate_items(is_list ? clause->values : SPAN_ABSENT);
    struct span value = clause->values;
    if (!value.data || (is_list && !json_next(&others, nullptr, &value)))
        return expression_fail(pool, clause->source, "%s needs a value, or values", clause->op->name);
    do {
        if (operation == OP_AND)
            expression_list_add(pool, &operands, compile_range(clause, actual, value));
        else if (operation == OP_IN)
            expression_list_add(pool, &operands, compile_constant(clause, value));
        else
            expression_list_add(pool, &operands, make_test(clause, operation, actual, compile_constant(clause, value)));
    } while (json_next(&others, nullptr, &value));
    return expression_create(pool, clause->source, operation == OP_IN ? OP_IN : OP_OR, DATUM_BOOLEAN, operands.items,
                             operands.count);
}

static const struct expression *coalesce_to_false(const struct grid_filter_clause *clause,
                                                  const struct expression *test)
{
    const struct expression *no =
        expression_create_constant(clause->pool, clause->source, DATUM_BOOLEAN, SPAN("false"));
    return make_test(clause, OP_COALESCE, test, no);
}

static const struct expression *compile_clause(const struct grid_filter_clause *clause)
{
    struct expression_pool *pool = clause->pool;
    const struct expression *path = compile_key_path(clause), *test;
    const struct expression *is_missing = make_test(
        clause, OP_IS_NULL, expression_make(pool, clause->key, OP_SCALAR, DATUM_JSON, path, nullptr), nullptr);
    if (clause->op->operation == OP_IS_NULL)
        test = is_missing;
    else if (clause->looks_into_arrays)
        test = make_test(
            clause, OP_ANY, path,
            compile_value_tests(clause, expression_make(pool, clause->key, OP_ITEM, DATUM_JSON, nullptr, nullptr)));
    else
        test = compile_value_tests(clause, path);
    if (clause->op->polarity == NEGATED_IF_PRESENT)
        test = make_test(clause, OP_OR, is_missing, test);
    test = coalesce_to_false(clause, test);
    return clause->op->polarity == POSITIVE ? test : make_test(clause, OP_NOT, test, nullptr);
}

struct grid_filter_field {
    const char *name;
    enum json_kind kind; /* JSON_ABSENT for any */
    struct span value;   /* absent if omitted or null */
    struct span source;  /* the whole member, including its name */
};

static void fail_unknown_key(struct expression_pool *pool, struct span name, const struct grid_filter_field *fields,
                             size_t count)
{
    AUTO_BUFFER known = {};
    for (size_t i = 0; i < count; i++)
        buffer_format(&known, "%s%s", i ? ", " : "", fields[i].name);
    expression_fail(pool, name, "unknown key %.*s; the keys here are %s", SPAN_PRINT(name), buffer_text(&known));
}

static bool read_fields(struct expression_pool *pool, struct span object, struct grid_filter_field *fields,
                        size_t count)
{
    static const char *const kind_names[] = {
        [JSON_BOOLEAN] = "true or false", [JSON_STRING] = "a string", [JSON_ARRAY] = "a list"};
    if (json_get_kind(object) != JSON_OBJECT)
        expression_fail(pool, object, "a filter is an object, with keys such as %s", fields[0].name);
    struct json_cursor members = json_iterate_items(object);
    for (struct span name, value; !pool->error_at && json_next(&members, &name, &value);) {
        struct span text = copy_string_text(pool, name);
        struct grid_filter_field *field = fields;
        while (field < fields + count && !span_equals_any_case(text, span_of(field->name)))
            field++;
        if (field == fields + count)
            fail_unknown_key(pool, name, fields, count);
        else if (field->value.data)
            expression_fail(pool, name, "%s is given twice", field->name);
        else if (json_get_kind(value) == JSON_NULL)
            continue;
        else if (field->kind != JSON_ABSENT && json_get_kind(value) != field->kind)
            expression_fail(pool, value, "%s must be %s", field->name, kind_names[field->kind]);
        else
            *field = (struct grid_filter_field){field->name, field->kind, value,
                                                span_between(name.data, value.data + value.size)};
    }
    return !pool->error_at;
}

static const struct expression *fail_unknown_operator(struct expression_pool *pool, struct span name)
{
    AUTO_BUFFER known = {};
    for (size_t i = 0; i < COUNT_OF(operators); i++)
        buffer_format(&known, "%s%s", i ? ", " : "", operators[i].name);
    expression_fail(pool, name, "unknown operatorType %.*s; it is one of %s", SPAN_PRINT(name), buffer_text(&known));
    return nullptr;
}

static const struct expression *compile_advanced_filter(struct expression_pool *pool, struct span json,
                                                        bool looks_into_arrays)
{
    enum { OPERATOR, KEY, VALUE, VALUES };
    struct grid_filter_field fields[] = {[OPERATOR] = {.name = "operatorType", .kind = JSON_STRING},
                                         [KEY] = {.name = "key", .kind = JSON_STRING},
                                         [VALUE] = {.name = "value"},
                                         [VALUES] = {.name = "values"}};
    if (!read_fields(pool, json, fields, COUNT_OF(fields)))
        return nullptr;
    if (!fields[OPERATOR].value.data || !fields[KEY].value.data)
        return expression_fail(pool, json, "an advanced filter needs an operatorType and a key");
    if (fields[VALUE].value.data && fields[VALUES].value.data)
        return expression_fail(pool, json, "an advanced filter has a value or values, not both");
    struct grid_filter_clause clause = {.pool = pool,
                                        .source = json,
                                        .op = find_operator(copy_string_text(pool, fields[OPERATOR].value)),
                                        .key = copy_string_text(pool, fields[KEY].value),
                                        .values = fields[fields[VALUE].value.data ? VALUE : VALUES].value,
                                        .looks_into_arrays = looks_into_arrays};
    if (!clause.op)
        return fail_unknown_operator(pool, fields[OPERATOR].value);
    if (clause.op->operation == OP_IS_NULL && clause.values.data)
        return expression_fail(pool, clause.values, "%s takes no value", clause.op->name);
    return compile_clause(&clause);
}

/* Event Grid writes "no condition" as null, "", [] or ["All"]. */
static void add_basic_filter(struct expression_pool *pool, struct expression_list *all,
                             const struct grid_filter_field *field, struct span operator_name, struct span key,
                             bool is_case_sensitive)
{
    struct span values = field->value;
    if (!values.data || json_is_text(values, SPAN("")) || !jsonb_get_element(values, 0).data ||
        (field->kind == JSON_ARRAY && jsonb_has(values, SPAN("All"))))
        return;
    struct grid_filter_clause clause = {
        pool, field->source, find_operator(operator_name), key, values, is_case_sensitive, false};
    expression_list_add(pool, all, compile_clause(&clause));
}

const struct expression *eventgrid_filter_compile(struct expression_pool *pool, struct span json)
{
    enum { TYPES, BEGINS, ENDS, CASE, ADVANCED, ARRAYS };
    struct grid_filter_field fields[] = {[TYPES] = {.name = "includedEventTypes", .kind = JSON_ARRAY},
                                         [BEGINS] = {.name = "subjectBeginsWith", .kind = JSON_STRING},
                                         [ENDS] = {.name = "subjectEndsWith", .kind = JSON_STRING},
                                         [CASE] = {.name = "isSubjectCaseSensitive", .kind = JSON_BOOLEAN},
                                         [ADVANCED] = {.name = "advancedFilters", .kind = JSON_ARRAY},
                                         [ARRAYS] = {.name = "enableAdvancedFilteringOnArrays", .kind = JSON_BOOLEAN}};
    if (!read_fields(pool, json, fields, COUNT_OF(fields)))
        return nullptr;
    struct expression_list all = {};
    bool is_case_sensitive = datum_is_true(fields[CASE].value);
    add_basic_filter(pool, &all, &fields[TYPES], SPAN("StringIn"), SPAN("eventType"), false);
    add_basic_filter(pool, &all, &fields[BEGINS], SPAN("StringBeginsWith"), SPAN("subject"), is_case_sensitive);
    add_basic_filter(pool, &all, &fields[ENDS], SPAN("StringEndsWith"), SPAN("subject"), is_case_sensitive);
    struct json_cursor advanced = json_iterate_items(fields[ADVANCED].value);
    for (struct span item; json_next(&advanced, nullptr, &item);)
        expression_list_add(pool, &all, compile_advanced_filter(pool, item, datum_is_true(fields[ARRAYS].value)));
    return expression_create(pool, json, OP_AND, DATUM_BOOLEAN, all.items, all.count);
}
