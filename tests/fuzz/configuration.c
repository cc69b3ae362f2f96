/* The input is a configuration file, and also a registration of each kind. */
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "common/core/config/load.h"

static bool contains_word(struct span input, const char *word)
{
    return memmem(input.data, input.size, word, strlen(word)) != nullptr;
}

static void run_fuzz_target(struct span input)
{
    /* These keys would read files on the host. */
    if (contains_word(input, "file") || contains_word(input, "init_script"))
        return;
    int file = memfd_create("configuration", 0);
    assert_invariant(write(file, input.data, input.size) == (ssize_t)input.size);
    char *path = memory_format("/proc/self/fd/%d", file);
    struct error error = {};
    const struct model *model = model_read(path, &error);
    assert_invariant(model || error.text[0]);
    model_release(model);
    free(path);
    close(file);

    AUTO_BUFFER display = {};
    for (enum registration_kind kind = 0; kind < REGISTRATION_KIND_COUNT; kind++)
        registration_format_display_json(&display, kind, input);
}
