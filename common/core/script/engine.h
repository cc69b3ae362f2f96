/* engine.h: Runs programs in this process, each from the same initial state and within a memory limit. The engine
 * cannot limit time, and lives as long as the process. */
#pragma once

#include "common/core/script/pool.h"
#include "common/core/script/program.h"

struct script_engine;

struct engine_host {
    /* Blocks. The reply's bytes are valid until the next call. */
    struct script_reply (*call)(void *context, const struct script_call *call);
    void (*log)(void *context, struct span line);
    void *context;
    /* May be NULL, and may block. The heap is about to grow to `footprint` bytes. */
    void (*before_growth)(void *context, size_t footprint);
};

struct engine_outcome {
    struct script_result result;
    size_t line; /* program line of a failure, or 0 */
};

struct script_engine *engine_create(size_t memory, const struct engine_host *host);
/* The outcome's bytes are valid until engine_reset, which must be called between runs. */
struct engine_outcome engine_run(struct script_engine *engine, const struct script_program *program,
                                 const struct event *event);
void engine_reset(struct script_engine *engine);
/* Bytes that the heap has taken from the system. */
size_t engine_get_footprint(const struct script_engine *engine);
