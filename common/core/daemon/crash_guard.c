#include "common/core/daemon/crash_guard.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "common/core/event/event.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

enum { CRASH_RECORD_VERSION = 1, SIGNAL_STACK_SIZE = 64 << 10, RESERVED_SIZE = 16 << 10 };

static const int fatal_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};

/* The file has one record per crash: with only the last, two poison events could alternate forever. */
struct crash_record {
    unsigned char version; /* 0 while there is no current event */
    char occurrence_id[OCCURRENCE_ID_SIZE];
};

/* Global, since a signal handler has no context. */
static struct {
    int file;
    bool is_enabled;
    struct map crashed_twice;
    struct sigaction previous_actions[NSIG];
    char stack[SIGNAL_STACK_SIZE];
} guard = {.file = -1};

/* A fault is signalled to the thread that caused it. */
static _Thread_local struct crash_record current_record;

static void on_fatal_signal(int number)
{
    if (current_record.version && write(guard.file, &current_record, sizeof current_record) < 0)
        crash_guard_leave();
    sigaction(number, &guard.previous_actions[number], nullptr);
    raise(number);
}

static void read_crash_records(void)
{
    struct map crashed_once = {};
    map_free(&guard.crashed_twice, nullptr);
    for (struct crash_record record; read(guard.file, &record, sizeof record) == sizeof record;)
        if (record.version == CRASH_RECORD_VERSION && map_put(&crashed_once, MAP_KEY(record.occurrence_id), &guard))
            map_put(&guard.crashed_twice, MAP_KEY(record.occurrence_id), &guard);
    map_free(&crashed_once, nullptr);
}

void crash_guard_enable(const char *directory)
{
    AUTO_FREE char *path = memory_format("%s/crashes", directory);
    if (guard.file >= 0)
        close(guard.file);
    guard.file = open(path, O_RDWR | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    fallocate(guard.file, FALLOC_FL_KEEP_SIZE, 0, RESERVED_SIZE); /* in case the disk fills up */
    read_crash_records();
    if (guard.is_enabled)
        return;
    guard.is_enabled = true;
    /* Use an alternate stack, because the fault may be a stack overflow. AddressSanitizer has already set one. */
    stack_t stack;
    if (sigaltstack(nullptr, &stack) == 0 && (stack.ss_flags & SS_DISABLE))
        sigaltstack(&(stack_t){.ss_sp = guard.stack, .ss_size = sizeof guard.stack}, nullptr);
    struct sigaction action = {.sa_handler = on_fatal_signal, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i], &action, &guard.previous_actions[fatal_signals[i]]);
}

void crash_guard_clear(void)
{
    if (guard.file >= 0 && ftruncate(guard.file, 0) < 0)
        log_warning("cannot clear the crash records: %m");
}

bool crash_guard_enter(struct span occurrence_id)
{
    if (occurrence_id.size != OCCURRENCE_ID_SIZE)
        return true;
    if (guard.crashed_twice.count > 0 && map_get(&guard.crashed_twice, occurrence_id))
        return false;
    current_record.version = CRASH_RECORD_VERSION;
    memcpy(current_record.occurrence_id, occurrence_id.data, OCCURRENCE_ID_SIZE);
    return true;
}

void crash_guard_leave(void)
{
    current_record.version = 0;
}
