#include "tests/unit/unit.h"

#include "common/lib/base/vector.h"

TEST(vector_keeps_its_items_while_it_grows)
{
    AUTO_FREE VECTOR(size_t) numbers = {}, copies = {};
    for (size_t i = 0; i < 1000; i++)
        vector_push(&numbers, i * i);
    vector_push_all(&copies, &numbers);
    assert_int_equal(copies.count, 1000);
    for (size_t i = 0; i < copies.count; i++)
        assert_int_equal(copies.items[i], i * i);
}

TEST(clearing_frees_only_a_large_vector)
{
    VECTOR(char) bytes = {};
    vector_push(&bytes, 'a');
    vector_clear(&bytes);
    assert_int_equal(bytes.count, 0);
    assert_non_null(bytes.items);
    vector_reserve(&bytes, 2 << 20);
    vector_clear(&bytes);
    assert_null(bytes.items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(vector_keeps_its_items_while_it_grows),
        cmocka_unit_test(clearing_frees_only_a_large_vector),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
