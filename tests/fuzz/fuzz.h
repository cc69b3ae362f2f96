/* fuzz.h: what libFuzzer calls, and the helpers that the targets share. */
#pragma once

#include "common/lib/base/memory.h"
#include "common/lib/base/span.h"

/* Each target defines this. */
static void run_fuzz_target(struct span input);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_fuzz_target((struct span){(const char *)data, size});
    return 0;
}

static inline void assert_invariant(bool condition)
{
    if (!condition)
        abort();
}
