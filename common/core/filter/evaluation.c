#include "common/core/filter/evaluation.h"

#include <assert.h>

#include "common/core/filter/decimal.h"
#include "common/core/filter/filter_input.h"
#include "common/core/filter/jsonb.h"
#include "common/core/filter/regexp.h"
#include "common/core/filter/text.h"
#include "common/lib/json/json.h"

/* Charged in addition to the size of the operands. */
enum { WORK_PER_OPERATION = 4, WORK_PER_COMPILED_BYTE = 1024 };

struct filter_evaluation {
    struct filter_input *input;
    int64_t *quota;
    struct span item;
    struct error *error;
    const struct expression *failed; /* once set, all values are invalid */
};

static struct span evaluate_node(struct filter_evaluation *evaluation, const struct expression *expression);

static bool charge_work(struct filter_evaluation *evaluation, size_t work)
{
    return filter_input_charge_work(evaluation->input, WORK_PER_OPERATION + work) ||
           error_set(evaluation->error, "it was cut short");
}

/* AND and OR: returns at the first operand that equals `short_circuit_value`. */
static struct span evaluate_chain(struct filter_evaluation *evaluation, const struct expression *chain,
                                  bool short_circuit_value)
{
    struct span result = datum_from_bool(!short_circuit_value);
    for (size_t i = 0; i < chain->operand_count; i++) {
        struct span truth = evaluate_node(evaluation, chain->operands[i]);
        if (!truth.data)
            result = SPAN_ABSENT;
        else if (datum_is_true(truth) == short_circuit_value)
            return truth;
    }
    return result;
}

static bool are_equal(struct filter_evaluation *evaluation, const struct expression *test, struct span a, struct span b)
{
    enum datum_type type = test->operands[0]->type;
    int order = 1;
    bool is_within_quota = charge_work(evaluation, type == DATUM_TEXT ? 0 : a.size + b.size);
    if (is_within_quota && type == DATUM_TEXT)
        return span_equals(a, b);
    if (!is_within_quota || !datum_compare(type, a, b, &order, evaluation->quota, evaluation->error))
        evaluation->failed = test;
    return order == 0;
}

static struct span evaluate_in(struct filter_evaluation *evaluation, const struct expression *in)
{
    struct span value = evaluate_node(evaluation, in->operands[0]), result = datum_from_bool(false);
    size_t depth = filter_input_get_scratch_depth(evaluation->input);
    for (size_t i = 1; i < in->operand_count && !evaluation->failed; i++) {
        struct span choice = evaluate_node(evaluation, in->operands[i]);
        if (!value.data || !choice.data)
            result = SPAN_ABSENT;
        else if (are_equal(evaluation, in, value, choice))
            return datum_from_bool(true);
        filter_input_pop_scratch(evaluation->input, depth);
    }
    return result;
}

static struct span evaluate_any(struct filter_evaluation *evaluation, const struct expression *any)
{
    struct span all = evaluation->item = evaluate_node(evaluation, any->operands[0]);
    if (json_get_kind(all) != JSON_ARRAY)
        return evaluate_node(evaluation, any->operands[1]);
    struct json_cursor elements = json_iterate_items(all);
    while (!evaluation->failed && json_next(&elements, nullptr, &evaluation->item))
        if (datum_is_true(evaluate_node(evaluation, any->operands[1])))
            return datum_from_bool(true);
    return datum_from_bool(false);
}

static struct span evaluate_distinct(struct filter_evaluation *evaluation, const struct expression *distinct)
{
    struct span a = evaluate_node(evaluation, distinct->operands[0]);
    struct span b = evaluate_node(evaluation, distinct->operands[1]);
    return datum_from_bool(a.data && b.data ? !are_equal(evaluation, distinct, a, b) : a.data || b.data);
}

/* Prefers the member whose name matches `key` exactly. */
static struct span find_member_any_case(struct span object, struct span key, struct buffer *scratch)
{
    struct span exact = SPAN_ABSENT, case_insensitive = SPAN_ABSENT;
    struct json_cursor members = json_iterate_items(object);
    for (struct span name, value; (name = json_next_any_case(&members, key, &value, scratch)).data;)
        *(span_equals(name, key) ? &exact : &case_insensitive) = value;
    return exact.data ? exact : case_insensitive;
}

static struct span convert_scalar(enum datum_type type, struct span json, struct buffer *scratch)
{
    static const enum json_kind kinds[] = {
        [DATUM_TEXT] = JSON_STRING, [DATUM_NUMERIC] = JSON_NUMBER, [DATUM_BOOLEAN] = JSON_BOOLEAN};
    if (type == DATUM_JSON)
        return json_get_kind(json) == JSON_NULL ? SPAN_ABSENT : json;
    return json_get_kind(json) == kinds[type] ? json_get_text(json, scratch) : SPAN_ABSENT;
}

static bool search_regexp(struct filter_evaluation *evaluation, const struct expression *search, struct span text,
                          struct span pattern, bool *is_found)
{
    if (!search->regexp && !charge_work(evaluation, WORK_PER_COMPILED_BYTE * pattern.size))
        return false;
    struct regexp *created =
        search->regexp ? nullptr : regexp_compile(pattern, search->operation == OP_REGEXP_ANY_CASE, evaluation->error);
    const struct regexp *regexp = created ? created : search->regexp;
    bool is_done = regexp && regexp_search(filter_input_get_searcher(evaluation->input), regexp, text, is_found,
                                           evaluation->quota, evaluation->error);
    regexp_destroy(created);
    return is_done;
}

/* Applies a binary operation that has a boolean result. */
static bool apply_predicate(struct filter_evaluation *evaluation, const struct expression *test, struct span a,
                            struct span b, bool *truth)
{
    switch (test->operation) {
    case OP_HAS:
        *truth = jsonb_has(a, b);
        return true;
    case OP_CONTAINS:
        return jsonb_contains(a, b, truth, evaluation->quota, evaluation->error);
    case OP_LIKE:
        return text_match_like(a, b, truth, evaluation->quota, evaluation->error);
    case OP_REGEXP:
    case OP_REGEXP_ANY_CASE:
        return search_regexp(evaluation, test, a, b, truth);
    default:
        break;
    }
    assert(test->operation == OP_LESS || test->operation == OP_LESS_OR_EQUAL || test->operation == OP_GREATER ||
           test->operation == OP_GREATER_OR_EQUAL);
    int order;
    if (!datum_compare(test->operands[0]->type, a, b, &order, evaluation->quota, evaluation->error))
        return false;
    if (order == 0)
        *truth = test->operation == OP_LESS_OR_EQUAL || test->operation == OP_GREATER_OR_EQUAL;
    else
        *truth = (order < 0) == (test->operation == OP_LESS || test->operation == OP_LESS_OR_EQUAL);
    return true;
}

/* Replaces the first operand's value with the result. */
static bool apply_operation(struct filter_evaluation *evaluation, const struct expression *expression,
                            struct span *value, struct span second)
{
    struct buffer *scratch = filter_input_push_scratch(evaluation->input);
    int64_t index;
    bool truth = false;
    switch (expression->operation) {
    case OP_NOT:
        *value = datum_from_bool(!datum_is_true(*value));
        return true;
    case OP_MEMBER:
        *value = json_get_member(*value, second);
        return true;
    case OP_MEMBER_ANY_CASE:
        *value = find_member_any_case(*value, second, scratch);
        return true;
    case OP_ELEMENT:
        decimal_round(decimal_of(second), &index);
        *value = jsonb_get_element(*value, index);
        return true;
    case OP_UNQUOTE:
        return datum_unquote(value, scratch, evaluation->quota, evaluation->error);
    case OP_SCALAR:
        *value = convert_scalar(expression->type, *value, scratch);
        return true;
    case OP_CAST:
        return datum_cast(expression->operands[0]->type, expression->type, value, scratch, evaluation->quota,
                          evaluation->error);
    case OP_INTERPRET:
        *value = datum_interpret(expression->type, *value);
        *value = value->data ? *value : second;
        return true;
    case OP_LOWER:
        *value = text_to_lower(*value, scratch);
        return true;
    default:
        if (!apply_predicate(evaluation, expression, *value, second, &truth))
            return false;
        *value = datum_from_bool(truth);
        return true;
    }
}

static struct span evaluate_strict(struct filter_evaluation *evaluation, const struct expression *expression)
{
    assert(expression->operand_count == 1 || expression->operand_count == 2);
    bool is_binary = expression->operand_count == 2;
    struct span value = evaluate_node(evaluation, expression->operands[0]);
    struct span second = is_binary ? evaluate_node(evaluation, expression->operands[1]) : SPAN_ABSENT;
    if (!value.data || (is_binary && !second.data))
        return SPAN_ABSENT;
    if (!charge_work(evaluation, value.size + second.size) || !apply_operation(evaluation, expression, &value, second))
        evaluation->failed = expression;
    return value;
}

static struct span evaluate_uncached(struct filter_evaluation *evaluation, const struct expression *expression)
{
    struct span first;
    switch (expression->operation) {
    case OP_DOCUMENT:
    case OP_HEADERS:
    case OP_BODY:
    case OP_ENVELOPE:
        return filter_input_get_part(evaluation->input, expression->operation);
    case OP_ITEM:
        return evaluation->item;
    case OP_AND:
    case OP_OR:
        return evaluate_chain(evaluation, expression, expression->operation == OP_OR);
    case OP_IN:
        return evaluate_in(evaluation, expression);
    case OP_ANY:
        return evaluate_any(evaluation, expression);
    case OP_COALESCE:
        first = evaluate_node(evaluation, expression->operands[0]);
        return first.data ? first : evaluate_node(evaluation, expression->operands[1]);
    case OP_IS_NULL:
        return datum_from_bool(!evaluate_node(evaluation, expression->operands[0]).data);
    case OP_DISTINCT:
        return evaluate_distinct(evaluation, expression);
    default:
        return evaluate_strict(evaluation, expression);
    }
}

static struct span evaluate_node(struct filter_evaluation *evaluation, const struct expression *expression)
{
    struct filter_input *input = evaluation->input;
    struct span value;
    if (evaluation->failed)
        return SPAN_ABSENT;
    if (expression->operation == OP_CONSTANT)
        return expression->constant;
    if (expression->is_path && filter_input_find_cached(input, expression, &value))
        return value;
    size_t depth = filter_input_get_scratch_depth(input);
    value = evaluate_uncached(evaluation, expression);
    if (evaluation->failed)
        return SPAN_ABSENT;
    if (expression->is_path)
        filter_input_cache_path(input, expression, value);
    if (expression->type == DATUM_BOOLEAN) /* a boolean never points into a scratch buffer */
        filter_input_pop_scratch(input, depth);
    return value;
}

bool evaluation_run(const struct expression *expression, struct filter_input *input, struct span *value,
                    struct error *error)
{
    struct filter_evaluation evaluation = {.input = input, .quota = filter_input_get_quota(input), .error = error};
    filter_input_pop_scratch(input, 0);
    *value = evaluate_node(&evaluation, expression);
    if (!evaluation.failed)
        return true;
    AUTO_BUFFER excerpt = {};
    text_add_excerpt(&excerpt, evaluation.failed->source);
    error_prefix(error, "%s", buffer_text(&excerpt));
    return false;
}

enum filter_result evaluation_test(const struct expression *condition, struct filter_input *input, struct error *error)
{
    struct span truth;
    if (!evaluation_run(condition, input, &truth, error))
        return FILTER_FAILED;
    if (!truth.data)
        return FILTER_NULL;
    return datum_is_true(truth) ? FILTER_TRUE : FILTER_FALSE;
}
