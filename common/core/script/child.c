/* child.c: The main loop of a script process. It returns a batch's outcomes in one write, unless a run is slow: then
 * the outcomes so far are sent at once, and the pool requeues the rest of the batch. A periodic CPU-time timer enforces
 * the time limit, so a run needs no system call, and neither machine load nor waiting for a call counts against it. */
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "common/core/script/memory_budget.h"
#include "common/core/script/process.h"
#include "common/core/script/protocol.h"
#include "common/lib/base/clock.h"

enum {
    TICK_US = 2000, /* the kernel may round it up to 10 ms */
    SLOW_MS = 6,
    MAX_TICKS_PER_BATCH = 2,
    READ_SIZE = 64 << 10,
    MAX_UNSENT_SIZE = 128 << 10,
};

struct script_child {
    int64_t limit_ms;
    struct script_engine *engine;
    struct buffer batch, reply, grant, output;
    bool calls_out;          /* the current run may call endpoints */
    size_t memory_allowance; /* footprint allowed without a request; SIZE_MAX after a grant */
    /* While set, the signal handler owns `output` and the members below; otherwise the main code does. */
    atomic_bool is_computing;
    atomic_bool is_slow;
    int64_t first_tick_ms; /* in this run, or -1 */
    atomic_int ticks;      /* in this batch */
};

static void write_all(const void *bytes, size_t size)
{
    for (const char *cursor = bytes; size > 0;) {
        ssize_t written = write(PROCESS_SOCKET, cursor, size);
        if (written < 0)
            _exit(EXIT_FAILURE);
        cursor += written;
        size -= (size_t)written;
    }
}

static void flush_output(struct script_child *child)
{
    write_all(child->output.data, child->output.size);
    child->output.size = 0;
}

static void send_empty_frame(struct script_child *child, enum script_frame_type type)
{
    flush_output(child);
    write_all(&(struct script_frame_header){.type = type}, sizeof(struct script_frame_header));
}

static void on_tick(int, siginfo_t *details, void *)
{
    if (details->si_code != SI_TIMER)
        return;
    struct script_child *child = details->si_value.sival_ptr;
    child->ticks++;
    if (!child->is_computing)
        return;
    struct timespec used;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    int64_t now_ms = used.tv_sec * SECOND_MS + used.tv_nsec / 1000000;
    if (child->first_tick_ms < 0)
        child->first_tick_ms = now_ms;
    if (now_ms - child->first_tick_ms > child->limit_ms) {
        send_empty_frame(child, FRAME_TIMEOUT);
        _exit(EXIT_SUCCESS);
    }
    if (now_ms - child->first_tick_ms >= SLOW_MS && !child->is_slow) {
        child->is_slow = true;
        send_empty_frame(child, FRAME_SLOW);
    }
}

static void start_cpu_timer(struct script_child *child)
{
    sigaction(SIGPROF, &(struct sigaction){.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_RESTART}, nullptr);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF, .sigev_value.sival_ptr = child};
    const struct timespec tick = {.tv_nsec = TICK_US * 1000L};
    timer_t timer = nullptr;
    if (timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) != 0)
        _exit(EXIT_FAILURE);
    timer_settime(timer, 0, &(struct itimerspec){tick, tick}, nullptr);
}

/* The pool sends one frame and then waits, so nothing is ever read ahead. */
static struct span receive_frame(struct buffer *input)
{
    buffer_clear(input);
    for (;;) {
        char *free_space = buffer_reserve(input, READ_SIZE);
        ssize_t size = read(PROCESS_SOCKET, free_space, input->capacity - input->size);
        if (size <= 0)
            _exit(EXIT_SUCCESS);
        input->size += (size_t)size;
        struct span rest = buffer_span(input);
        struct script_frame frame;
        if (protocol_read_frame(&rest, &frame))
            return frame.payload;
    }
}

/* A fast run never requests memory: it would block the rest of its batch, and frees its own within milliseconds. */
static void reserve_memory(void *context, size_t footprint)
{
    struct script_child *child = context;
    if (footprint <= child->memory_allowance || !(child->calls_out || child->is_slow))
        return;
    bool was_computing = atomic_exchange(&child->is_computing, false);
    send_empty_frame(child, FRAME_MEMORY_REQUEST);
    receive_frame(&child->grant);
    child->memory_allowance = SIZE_MAX;
    child->is_computing = was_computing;
}

/* A call may be slow, so return the unused part of the memory grant for other runs. */
static void shrink_reservation(struct script_child *child)
{
    if (child->memory_allowance != SIZE_MAX)
        return;
    malloc_trim(0);
    child->memory_allowance = engine_get_footprint(child->engine) + MEMORY_ALLOWANCE;
    size_t start = protocol_begin_frame(&child->output);
    buffer_add(&child->output, (struct span){(const char *)&child->memory_allowance, sizeof child->memory_allowance});
    protocol_end_frame(&child->output, start, FRAME_MEMORY_USAGE);
}

static struct script_reply call_endpoint(void *context, const struct script_call *call)
{
    struct script_child *child = context;
    child->is_computing = false;
    shrink_reservation(child);
    size_t start = protocol_begin_frame(&child->output);
    protocol_add_call(&child->output, call);
    protocol_end_frame(&child->output, start, FRAME_CALL);
    flush_output(child);
    struct script_reply reply = protocol_read_reply(receive_frame(&child->reply));
    child->is_computing = true;
    return reply;
}

static void log_line(void *context, struct span line)
{
    struct script_child *child = context;
    child->is_computing = false;
    size_t start = protocol_begin_frame(&child->output);
    buffer_add(&child->output, line);
    protocol_end_frame(&child->output, start, FRAME_LOG);
    child->is_computing = true;
}

static void run_program(struct script_child *child, struct script_engine *engine, const struct script_program *program,
                        const struct event *event)
{
    child->first_tick_ms = -1;
    child->calls_out = program->calls_out;
    child->memory_allowance = MEMORY_ALLOWANCE;
    child->is_computing = true;
    struct engine_outcome outcome = engine_run(engine, program, event);
    child->is_computing = false;
    size_t start = protocol_begin_frame(&child->output);
    protocol_add_outcome(&child->output, &outcome);
    protocol_end_frame(&child->output, start, FRAME_OUTCOME);
    if (child->output.size > MAX_UNSENT_SIZE)
        flush_output(child);
}

/* The caller resets the engine after the last run, once the outcomes have been sent. */
static void run_batch(struct script_child *child, struct script_engine *engine, struct span payload)
{
    struct wire_reader batch = {payload, false};
    struct script_program program = {};
    child->ticks = 0;
    child->is_slow = false;
    for (;;) {
        struct event event;
        protocol_read_run(&batch, &program, &event);
        run_program(child, engine, &program, &event);
        if (batch.rest.size == 0 || child->is_slow || child->ticks >= MAX_TICKS_PER_BATCH)
            return;
        engine_reset(engine);
    }
}

void script_child_main(int argc, char **argv)
{
    if (argc != 4 || strcmp(argv[1], PROCESS_OPTION) != 0)
        return;
    /* If the parent has already exited, the first write fails. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, PROCESS_NAME);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});

    struct script_child child = {.limit_ms = strtoll(argv[2], nullptr, 10)};
    const struct engine_host host = {call_endpoint, log_line, &child, reserve_memory};
    struct script_engine *engine = child.engine = engine_create(strtoull(argv[3], nullptr, 10), &host);
    start_cpu_timer(&child);
    for (;;) {
        protocol_end_frame(&child.output, protocol_begin_frame(&child.output), FRAME_IDLE);
        flush_output(&child);
        buffer_clear(&child.output);
        engine_reset(engine);
        run_batch(&child, engine, receive_frame(&child.batch));
    }
}
