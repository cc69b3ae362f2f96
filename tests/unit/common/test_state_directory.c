#include "tests/unit/unit.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/core/daemon/state_directory.h"
#include "common/lib/base/file.h"

#define CONTENTS "0123456789"

static void retain_deleted_file(struct state_directory *directory, const char *path)
{
    assert_true(file_replace(path, SPAN(CONTENTS), nullptr));
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    assert_int_equal(unlink(path), 0);
    state_directory_retain_files(directory);
    close(descriptor);
}

static bool restore_with_size_limit(struct state_directory *directory, rlim_t max_file_size, struct error *error)
{
    struct rlimit original;
    getrlimit(RLIMIT_FSIZE, &original);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){max_file_size, original.rlim_max});
    bool is_restored = state_directory_restore_files(directory, error);
    setrlimit(RLIMIT_FSIZE, &original);
    return is_restored;
}

static void a_file_is_restored_completely_or_not_at_all(void **state)
{
    AUTO_FREE char *path = memory_format("%s/events.db", (char *)*state);
    AUTO_FREE char *pattern = memory_format("%s*", path);
    struct error error;
    struct state_directory *directory = state_directory_open(*state, &error);
    retain_deleted_file(directory, path);

    assert_false(restore_with_size_limit(directory, strlen(CONTENTS) / 2, &error));
    assert_non_null(strstr(error.text, path));
    assert_int_equal(glob(pattern, 0, nullptr, &(glob_t){}), GLOB_NOMATCH);

    assert_true(state_directory_restore_files(directory, &error));
    AUTO_BUFFER contents = {};
    assert_true(file_read(path, SIZE_MAX, &contents, &error));
    assert_span(buffer_span(&contents), CONTENTS);
    state_directory_close(directory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        unit_test_in_directory(a_file_is_restored_completely_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
