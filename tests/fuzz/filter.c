/* The first line is a filter, a key or an Event Grid filter object; the rest is the event body. */
#include "tests/fuzz/fuzz.h"

#include "common/core/filter/filter.h"

static void run_fuzz_target(struct span input)
{
    struct span text = span_split(&input, '\n');
    struct error error;
    AUTO_BUFFER out = {};
    struct filter_input *filter_input = filter_input_create();
    filter_input_set(filter_input, SPAN("\4Name\5value"), input.data ? input : SPAN(""));
    struct filter *conditions[] = {filter_compile(text, &error), filter_compile_grid(text, &error)};
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        if (conditions[i]) {
            enum filter_result first = filter_test(conditions[i], filter_input, &error);
            assert_invariant(filter_test(conditions[i], filter_input, &error) == first);
            filter_explain(conditions[i], filter_input, &out);
        }
        filter_destroy(conditions[i]);
    }
    struct filter *key = filter_compile_key(text, &error);
    if (key)
        (void)filter_evaluate_key(key, filter_input, &out, &error);
    filter_destroy(key);
    filter_input_destroy(filter_input);
}
