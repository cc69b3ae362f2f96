#include "tests/unit/unit.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/file.h"
#include "webr-dispatch/routing/epochs.h"

#define NOW_MS INT64_C(1800000000000)

static uint64_t generate_in_new_run(const char *directory, int64_t wall_ms)
{
    struct epochs *epochs = epochs_create(directory);
    uint64_t epoch = epochs_generate(epochs, wall_ms);
    epochs_destroy(epochs);
    return epoch;
}

static void epochs_rise_across_restarts_and_clock_steps(void **state)
{
    const int64_t times_ms[] = {NOW_MS, NOW_MS, NOW_MS - DAY_MS, 0, INT64_MAX, NOW_MS};
    uint64_t previous = 0;
    for (size_t i = 0; i < COUNT_OF(times_ms); i++) {
        struct epochs *epochs = epochs_create(*state);
        for (int count = 0; count < 1500; count++) {
            uint64_t epoch = epochs_generate(epochs, times_ms[i]);
            assert_in_range(epoch, previous + 1, INT64_MAX);
            previous = epoch;
        }
        epochs_destroy(epochs);
    }
}

static void an_epoch_exceeds_an_observed_one(void **state)
{
    struct epochs *epochs = epochs_create(*state);
    uint64_t observed = epochs_generate(epochs, NOW_MS) + (UINT64_C(1) << 50);
    epochs_observe(epochs, observed);
    assert_true(epochs_generate(epochs, NOW_MS) > observed);
    epochs_destroy(epochs);
}

static void a_damaged_file_falls_back_on_the_wall_clock(void **state)
{
    uint64_t first = generate_in_new_run(*state, NOW_MS);
    char *path = memory_format("%s/epoch", (char *)*state);
    assert_true(file_replace(path, SPAN("\xff\xff\xff\xff\xff\xff\xff\x7f\x01"), nullptr));
    free(path);
    assert_in_range(generate_in_new_run(*state, NOW_MS + 1), first + 1, first + (1 << 21));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        unit_test_in_directory(epochs_rise_across_restarts_and_clock_steps),
        unit_test_in_directory(an_epoch_exceeds_an_observed_one),
        unit_test_in_directory(a_damaged_file_falls_back_on_the_wall_clock),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
