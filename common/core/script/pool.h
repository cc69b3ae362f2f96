/* pool.h: Runs scripts in child processes, which start on demand and exit when idle. A run over the time limit ends its
 * process. One owner's runs use few children, and no owner's looping or waiting script delays another owner's. */
#pragma once

#include <uv.h>

#include "common/core/event/event.h"
#include "common/core/script/script.h"
#include "common/lib/base/buffer.h"

struct script_pool;
struct script_run;

struct script_limits {
    int64_t time_ms; /* CPU time; waiting for a call does not count */
    size_t memory;   /* of one run; see memory_budget.h for all runs together */
};

/* The children execute this same program, whose main must call this function first. In a child it never returns. */
void script_child_main(int argc, char **argv);

struct script_pool *script_pool_create(uv_loop_t *loop, struct script_limits limits);
/* Kills the children. Runs in progress get no callback. Must not be called from a handler. */
void script_pool_destroy(struct script_pool *pool);
void script_pool_set_limits(struct script_pool *pool, struct script_limits limits);

/* The script's outputs; unset ones are absent or 0. The struct is a single allocation: free() it. */
struct script_result {
    const char *failure; /* NULL, or the exception and its line, or the exceeded limit */
    bool is_retryable;   /* with `failure`: the child could not start or was killed; not a script error */
    bool is_dropped;
    struct span drop_reason; /* if $drop was a string */
    struct span message;
    bool message_is_json; /* $outmessage was not a string */
    struct span headers;  /* see headers.h */
    struct span url, method, param;
    int status;
};

/* A call of webGet, webPost and so on; ctf_get is a GET on the endpoint `ctf`. */
struct script_call {
    int number; /* from 1, within this run */
    struct span endpoint, method, path, body;
    bool body_is_json;
};

struct script_reply {
    int status; /* 0 if there was no response */
    struct span body, error;
    bool is_thrown; /* the call was invalid (an unknown endpoint, say): throw `error` in the script */
};

struct script_handlers {
    /* The run is over, and the callee owns `result`. Never called from within script_pool_run. */
    void (*done)(void *context, struct script_result *result);
    /* The script blocks until script_run_reply or script_run_cancel. `call` is valid only during this callback. */
    void (*call)(void *context, const struct script_call *call);
    /* Optional. One line of console.log, also sent to the process's log. `line` is valid only during the call. */
    void (*log)(void *context, struct span line);
    /* Optional. Removes secrets from a line of console.log before it is logged. */
    void (*redact)(void *context, struct buffer *line);
};

/* `owner` is the destination's name, and labels console.log. `script`, `handlers` and the event's bytes must stay valid
 * until the run is done or cancelled. Runs started in one loop iteration reach their child in one write. */
struct script_run *script_pool_run(struct script_pool *pool, const char *owner, const struct script *script,
                                   const struct event *event, const struct script_handlers *handlers, void *context);
void script_run_reply(struct script_run *run, const struct script_reply *reply);
/* Ends an unfinished run, with no further callback. */
void script_run_cancel(struct script_run *run);
