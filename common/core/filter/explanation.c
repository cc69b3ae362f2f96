#include "common/core/filter/explanation.h"

#include "common/core/filter/evaluation.h"
#include "common/core/filter/text.h"

enum { MAX_ALTERNATIVES = 5, MAX_PATHS = 3 };

/* The paths that one comparison reads. */
struct path_list {
    const struct expression *items[MAX_PATHS];
    size_t count;
};

static void collect_paths(struct path_list *paths, const struct expression *expression)
{
    if (!expression->is_path) {
        for (size_t i = 0; i < expression->operand_count; i++)
            collect_paths(paths, expression->operands[i]);
        return;
    }
    for (size_t i = 0; i < paths->count; i++)
        if (span_equals(sha256_span(&paths->items[i]->id), sha256_span(&expression->id)))
            return;
    if (paths->count < MAX_PATHS)
        paths->items[paths->count++] = expression;
}

static struct span evaluate_path(const struct expression *path, struct filter_input *input)
{
    struct span value;
    (void)evaluation_run(path, input, &value, nullptr);
    return value;
}

/* For a missing path, names the first step that is missing. */
static void add_path(struct buffer *out, const struct expression *path, struct filter_input *input)
{
    struct span value = evaluate_path(path, input);
    while (!value.data && path->operation != OP_COALESCE && !evaluate_path(path->operands[0], input).data)
        path = path->operands[0];
    text_add_excerpt(out, path->source);
    buffer_add_text(out, " is ");
    text_add_excerpt(out, value.data ? value : SPAN("missing"));
}

static const char *get_hint(const struct expression *test, enum filter_result result)
{
    if (result == FILTER_FALSE && (test->operation == OP_REGEXP || test->operation == OP_REGEXP_ANY_CASE)) {
        struct span pattern = test->operands[1]->constant;
        if (pattern.data && strstr(pattern.data, "\\b"))
            return " (as in PostgreSQL, \\b is a backspace: write \\y for the edge of a word)";
    }
    if (result != FILTER_NULL)
        return "";
    const struct expression *inner = test->operation == OP_NOT ? test->operands[0] : test;
    for (size_t i = 1; inner->operation == OP_IN && i < inner->operand_count; i++)
        if (inner->operands[i]->operation == OP_CONSTANT && !inner->operands[i]->constant.data)
            return " (nothing is equal or unequal to NULL: write IS NULL or IS NOT NULL)";
    if (inner == test)
        return "";
    if (inner->operation == OP_IN && inner->operand_count == 2)
        return " (!= never matches what is missing or null: write IS DISTINCT FROM instead)";
    return " (NOT never matches what is missing or null: write (...) IS NOT TRUE instead)";
}

static void add_comparison(struct buffer *out, const struct expression *test, enum filter_result result,
                           struct filter_input *input)
{
    static const char *const result_texts[] = {
        [FILTER_FALSE] = " is false", [FILTER_TRUE] = " is true", [FILTER_NULL] = " is NULL"};
    struct path_list paths = {};
    collect_paths(&paths, test);
    text_add_excerpt(out, test->source);
    buffer_add_text(out, result_texts[result]);
    for (size_t i = 0; i < paths.count; i++) {
        buffer_add_text(out, i ? " and " : ", as ");
        add_path(out, paths.items[i], input);
    }
    buffer_add_text(out, get_hint(test, result));
}

/* `remaining` is the number of comparisons that may still be appended. */
static void add_condition(struct buffer *out, const struct expression *condition, struct filter_input *input,
                          int *remaining)
{
    struct error error;
    enum filter_result result = evaluation_test(condition, input, &error);
    if (result == FILTER_FAILED) {
        buffer_add_text(out, error.text);
    } else if (result != FILTER_TRUE && condition->operation == OP_AND) {
        size_t first = 0;
        while (evaluation_test(condition->operands[first], input, nullptr) != result)
            first++;
        add_condition(out, condition->operands[first], input, remaining);
    } else if (result != FILTER_TRUE && condition->operation == OP_OR) {
        size_t added = 0;
        for (; added < condition->operand_count && *remaining > 0; added++) {
            buffer_add_text(out, added ? "; " : "");
            add_condition(out, condition->operands[added], input, remaining);
        }
        if (added < condition->operand_count)
            buffer_format(out, "; and %zu more", condition->operand_count - added);
    } else {
        --*remaining;
        add_comparison(out, condition, result, input);
    }
}

void explanation_add(struct buffer *out, const struct expression *condition, struct filter_input *input)
{
    int remaining = MAX_ALTERNATIVES;
    add_condition(out, condition, input, &remaining);
}
