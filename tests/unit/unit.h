/* unit.h: cmocka, preceded by the headers that it requires, and the helpers that unit tests share. */
#pragma once

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "common/lib/base/memory.h"
#include "common/lib/base/span.h"

/* Defines a test that has no fixture. */
#define TEST(name) static void name(void **state __attribute__((unused)))

#define assert_span(actual, expected)                                                                                  \
    do {                                                                                                               \
        char *actual_text = span_copy(actual);                                                                         \
        assert_string_equal(actual_text, expected);                                                                    \
        free(actual_text);                                                                                             \
    } while (0)

/* Returns a deterministic pseudo-random number in [0, limit). */
static inline uint64_t get_random_below(uint64_t *seed, uint64_t limit)
{
    *seed = *seed * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*seed >> 33) % limit;
}

/* A fixture whose state is the path of an empty directory. */
static inline int create_temp_directory(void **state)
{
    *state = mkdtemp(memory_copy_text("/tmp/webr-unit-XXXXXX"));
    return *state ? 0 : -1;
}

static inline int remove_entry(const char *path, const struct stat *, int, struct FTW *)
{
    return remove(path);
}

static inline int remove_temp_directory(void **state)
{
    int status = nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return status;
}

#define unit_test_in_directory(test) cmocka_unit_test_setup_teardown(test, create_temp_directory, remove_temp_directory)
