#include "tests/unit/unit.h"

#include <errno.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/lib/base/file.h"

static int flock_errno;

/* Replaces libc's flock, to fail with `flock_errno` if that is not 0. */
int flock(int fd, int operation)
{
    errno = flock_errno;
    return flock_errno ? -1 : (int)syscall(SYS_flock, fd, operation);
}

static void a_held_lock_is_reported_as_held(void **state)
{
    AUTO_FREE char *path = memory_format("%s/lock", (char *)*state);
    struct error error;
    int lock = file_lock(path, &error);
    assert_true(lock >= 0);
    assert_int_equal(file_lock(path, &error), -1);
    assert_non_null(strstr(error.text, "another process holds"));
    close(lock);
}

static void any_other_lock_failure_reports_its_errno(void **state)
{
    AUTO_FREE char *path = memory_format("%s/lock", (char *)*state);
    AUTO_FREE char *expected = memory_format("cannot lock %s: %s", path, strerror(ENOLCK));
    struct error error;
    flock_errno = ENOLCK;
    int lock = file_lock(path, &error);
    flock_errno = 0;
    assert_int_equal(lock, -1);
    assert_string_equal(error.text, expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        unit_test_in_directory(a_held_lock_is_reported_as_held),
        unit_test_in_directory(any_other_lock_failure_reports_its_errno),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
