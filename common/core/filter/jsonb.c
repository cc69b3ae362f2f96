#include "common/core/filter/jsonb.h"

#include "common/core/filter/decimal.h"
#include "common/core/filter/text.h"
#include "common/core/filter/work_budget.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/vector.h"
#include "common/lib/json/json.h"

/* A value is scanned once more for each enclosing array or object. `budget` is the number of bytes that an operation
 * may still scan; once it is negative, results are invalid. */
enum { BASE_SCANNED_BYTES = 16 << 20, SCANS_PER_BYTE = 20, COST_PER_ATTEMPT = 32, BASE_PRINTED_SIZE = 1 << 20 };

struct jsonb_member {
    struct span name, value;
};

/* An object's members in jsonb order: shorter names first, keeping only the last of duplicate names. */
struct jsonb_members {
    struct jsonb_member *items;
    size_t count;
};

static struct work_budget open_budget(size_t size, int64_t *quota)
{
    return work_budget_open(quota, BASE_SCANNED_BYTES + SCANS_PER_BYTE * (int64_t)size);
}

static bool charge_budget(int64_t *budget, size_t bytes)
{
    *budget -= (int64_t)bytes;
    return *budget >= 0;
}

static bool check_budget(const struct work_budget *budget, const char *work, struct error *error)
{
    return work_budget_close(budget) ||
           error_set(error, "too large and deeply nested to %s; name a part with ->", work);
}

static int64_t count_items(struct span container)
{
    int64_t count = 0;
    struct json_cursor items = json_iterate_items(container);
    for (struct span item; json_next(&items, nullptr, &item);)
        count++;
    return count;
}

static bool is_scalar(struct span value)
{
    return json_get_kind(value) != JSON_ARRAY && json_get_kind(value) != JSON_OBJECT;
}

static int compare_integers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_strings(struct span a, struct span b, bool is_shorter_first)
{
    AUTO_BUFFER a_scratch = {}, b_scratch = {};
    a = json_get_text(a, &a_scratch);
    b = json_get_text(b, &b_scratch);
    return is_shorter_first && a.size != b.size ? compare_integers((int64_t)a.size, (int64_t)b.size)
                                                : text_compare(a, b);
}

static int compare_names(const void *first, const void *second)
{
    const struct jsonb_member *a = first, *b = second;
    return compare_strings(a->name, b->name, true);
}

static int compare_members(const void *first, const void *second)
{
    const struct jsonb_member *a = first, *b = second;
    int order = compare_names(a, b);
    return order ? order : compare_integers(a->name.data - b->name.data, 0);
}

/* The caller frees the items. */
static struct jsonb_members get_sorted_members(struct span object)
{
    VECTOR(struct jsonb_member) list = {};
    struct json_cursor cursor = json_iterate_items(object);
    for (struct jsonb_member member; json_next(&cursor, &member.name, &member.value);)
        vector_push(&list, member);
    struct jsonb_members members = {list.items, 0};
    size_t count = list.count;
    if (count > 1)
        qsort(members.items, count, sizeof(struct jsonb_member), compare_members);
    for (size_t i = 0; i < count; i++)
        if (i + 1 == count || compare_names(&members.items[i], &members.items[i + 1]) != 0)
            members.items[members.count++] = members.items[i];
    return members;
}

struct span jsonb_get_element(struct span value, int64_t index)
{
    if (is_scalar(value))
        return index == 0 || index == -1 ? value : SPAN_ABSENT;
    if (json_get_kind(value) == JSON_OBJECT)
        return SPAN_ABSENT;
    if (index < 0)
        index += count_items(value);
    struct json_cursor elements = json_iterate_items(value);
    for (struct span element; index >= 0 && json_next(&elements, nullptr, &element); index--)
        if (index == 0)
            return element;
    return SPAN_ABSENT;
}

bool jsonb_has(struct span value, struct span text)
{
    struct json_cursor items = json_iterate_items(value);
    for (struct span name, item; json_next(&items, &name, &item);)
        if (json_is_text(items.is_object ? name : item, text))
            return true;
    return json_is_text(value, text);
}

static int compare_values(struct span a, struct span b, int64_t *budget);

static int compare_arrays(struct span a, struct span b, int64_t *budget)
{
    int order = compare_integers(count_items(a), count_items(b));
    struct json_cursor as = json_iterate_items(a), bs = json_iterate_items(b);
    while (order == 0 && json_next(&as, nullptr, &a) && json_next(&bs, nullptr, &b))
        order = compare_values(a, b, budget);
    return order;
}

static int compare_objects(struct span a, struct span b, int64_t *budget)
{
    struct jsonb_members as = get_sorted_members(a), bs = get_sorted_members(b);
    int order = compare_integers((int64_t)as.count, (int64_t)bs.count);
    for (size_t i = 0; order == 0 && i < as.count; i++) {
        order = compare_strings(as.items[i].name, bs.items[i].name, false);
        if (order == 0)
            order = compare_values(as.items[i].value, bs.items[i].value, budget);
    }
    free(as.items);
    free(bs.items);
    return order;
}

static int compare_values(struct span a, struct span b, int64_t *budget)
{
    static const int ranks[] = {[JSON_NULL] = 0,    [JSON_STRING] = 1, [JSON_NUMBER] = 2,
                                [JSON_BOOLEAN] = 3, [JSON_ARRAY] = 4,  [JSON_OBJECT] = 5};
    if (span_equals(a, b))
        return 0;
    if (json_get_kind(a) != json_get_kind(b))
        return ranks[json_get_kind(a)] - ranks[json_get_kind(b)];
    switch (json_get_kind(a)) {
    case JSON_STRING:
        return compare_strings(a, b, false);
    case JSON_NUMBER:
        return decimal_compare(decimal_of(a), decimal_of(b));
    case JSON_ARRAY:
        return charge_budget(budget, 2 * (a.size + b.size)) ? compare_arrays(a, b, budget) : 1;
    case JSON_OBJECT:
        return charge_budget(budget, a.size + b.size) ? compare_objects(a, b, budget) : 1;
    default:
        return text_compare(a, b);
    }
}

static bool is_empty_array(struct span value)
{
    return json_get_kind(value) == JSON_ARRAY && !jsonb_get_element(value, 0).data;
}

bool jsonb_compare(struct span a, struct span b, int *order, int64_t *quota, struct error *error)
{
    struct work_budget budget = open_budget(a.size + b.size, quota);
    /* At the top level only, PostgreSQL sorts an empty array before every scalar. */
    if (is_scalar(a) && is_empty_array(b))
        *order = 1;
    else if (is_scalar(b) && is_empty_array(a))
        *order = -1;
    else
        *order = compare_values(a, b, &budget.remaining);
    return check_budget(&budget, "compare", error);
}

static bool value_contains(struct span whole, struct span part, int64_t *budget);

static bool some_element_contains(struct span array, struct span part, int64_t *budget)
{
    struct json_cursor elements = json_iterate_items(array);
    for (struct span element; *budget >= 0 && json_next(&elements, nullptr, &element);)
        if (charge_budget(budget, element.size) && value_contains(element, part, budget))
            return true;
    return false;
}

/* Scans `whole` once, however many members `part` has. */
static bool object_contains(struct span whole, struct span part, int64_t *budget)
{
    struct jsonb_members expected = get_sorted_members(part);
    if (expected.count == 0)
        return true;
    AUTO_FREE struct span *found = memory_new(expected.count * sizeof *found);
    struct json_cursor cursor = json_iterate_items(whole);
    for (struct jsonb_member member; json_next(&cursor, &member.name, &member.value);) {
        const struct jsonb_member *match =
            bsearch(&member, expected.items, expected.count, sizeof member, compare_names);
        if (match)
            found[match - expected.items] = member.value;
    }
    bool is_contained = charge_budget(budget, whole.size);
    for (size_t i = 0; is_contained && i < expected.count; i++)
        is_contained = value_contains(found[i], expected.items[i].value, budget);
    free(expected.items);
    return is_contained;
}

static bool value_contains(struct span whole, struct span part, int64_t *budget)
{
    if (!charge_budget(budget, COST_PER_ATTEMPT + part.size) || json_get_kind(whole) != json_get_kind(part))
        return false;
    if (is_scalar(part))
        return compare_values(whole, part, budget) == 0;
    if (json_get_kind(part) == JSON_OBJECT)
        return object_contains(whole, part, budget);
    struct json_cursor expected = json_iterate_items(part);
    for (struct span element; json_next(&expected, nullptr, &element);)
        if (!some_element_contains(whole, element, budget))
            return false;
    return true;
}

bool jsonb_contains(struct span whole, struct span part, bool *is_contained, int64_t *quota, struct error *error)
{
    struct work_budget budget = open_budget(whole.size + part.size, quota);
    if (json_get_kind(whole) == JSON_ARRAY && is_scalar(part))
        *is_contained = some_element_contains(whole, part, &budget.remaining);
    else
        *is_contained = value_contains(whole, part, &budget.remaining);
    return work_budget_close(&budget) || error_set(error, "both values are too large to search one for the other");
}

struct jsonb_printer {
    struct buffer *out;
    size_t limit;
    struct work_budget budget;
    struct buffer scratch;
};

static void print_value(struct jsonb_printer *printer, struct span value);

static void print_array(struct jsonb_printer *printer, struct span array)
{
    struct json_cursor elements = json_iterate_items(array);
    buffer_add_byte(printer->out, '[');
    const char *separator = "";
    for (struct span element; json_next(&elements, nullptr, &element); separator = ", ") {
        buffer_add_text(printer->out, separator);
        print_value(printer, element);
    }
    buffer_add_byte(printer->out, ']');
}

static void print_object(struct jsonb_printer *printer, struct span object)
{
    struct jsonb_members members = get_sorted_members(object);
    buffer_add_byte(printer->out, '{');
    for (size_t i = 0; i < members.count; i++) {
        buffer_add_text(printer->out, i ? ", " : "");
        print_value(printer, members.items[i].name);
        buffer_add_text(printer->out, ": ");
        print_value(printer, members.items[i].value);
    }
    buffer_add_byte(printer->out, '}');
    free(members.items);
}

static void print_value(struct jsonb_printer *printer, struct span value)
{
    if (printer->out->size > printer->limit ||
        !charge_budget(&printer->budget.remaining, is_scalar(value) ? 0 : value.size))
        return;
    buffer_clear(&printer->scratch);
    switch (json_get_kind(value)) {
    case JSON_STRING:
        json_add_string(printer->out, json_get_text(value, &printer->scratch));
        break;
    case JSON_NUMBER:
        buffer_add(printer->out, decimal_format(value, &printer->scratch));
        break;
    case JSON_ARRAY:
        print_array(printer, value);
        break;
    case JSON_OBJECT:
        print_object(printer, value);
        break;
    default:
        buffer_add(printer->out, value);
    }
}

bool jsonb_print(struct buffer *out, struct span value, int64_t *quota, struct error *error)
{
    struct jsonb_printer printer = {
        out, out->size + 2 * value.size + BASE_PRINTED_SIZE, open_budget(value.size, quota), {}};
    print_value(&printer, value);
    buffer_free(&printer.scratch);
    if (!check_budget(&printer.budget, "write out as text", error))
        return false;
    return out->size <= printer.limit || error_set(error, "the value's numbers are too long to write out as text");
}
