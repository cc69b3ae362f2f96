#include "tests/unit/unit.h"

#include "gerouter/gerrit/line_splitter.h"

TEST(the_lines_are_the_same_wherever_the_reads_end)
{
    const struct span text = SPAN("one\n\nexact\nfar too long\nlast\nunfinished");
    for (size_t step = 1; step <= text.size; step++) {
        struct line_splitter lines = {.limit = 5};
        AUTO_BUFFER seen = {};
        for (size_t at = 0; at < text.size; at += step) {
            struct span input = span_head(span_after(text, at), step);
            for (struct line line; line_splitter_next(&lines, &input, &line);)
                buffer_format(&seen, "%.*s %zu%s,", SPAN_PRINT(line.text), line.size, line.is_too_long ? "!" : "");
        }
        assert_string_equal(buffer_text(&seen), "one 3, 0,exact 5,far t 12!,last 4,");
        assert_int_equal(lines.unfinished.size, 5);
        line_splitter_free(&lines);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_lines_are_the_same_wherever_the_reads_end)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
