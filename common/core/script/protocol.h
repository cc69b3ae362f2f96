/* protocol.h: The frames between the pool and a child. Both ends are the same program, so there is no version. A child
 * processes one batch at a time and reports its runs' outcomes in order. Decoded values borrow from the payload. */
#pragma once

#include "common/core/script/engine.h"

enum script_frame_type : uint32_t {
    FRAME_BATCH,        /* to the child: runs */
    FRAME_REPLY,        /* to the child: the reply to its call */
    FRAME_MEMORY_GRANT, /* to the child: its run may use the whole memory limit until its next call */
    FRAME_IDLE,         /* the child has started or ended its batch; runs without an outcome were not begun */
    FRAME_OUTCOME,
    FRAME_CALL,
    FRAME_LOG,
    FRAME_SLOW,           /* the current run is slow, and will be the last of its batch */
    FRAME_TIMEOUT,        /* the current run exceeded the time limit, and the child exits */
    FRAME_MEMORY_REQUEST, /* the current run waits for FRAME_MEMORY_GRANT */
    FRAME_MEMORY_USAGE,   /* before a call: a size_t, the bytes that the run may hold without another request */
};

/* Starts each frame. A frame with no payload is just the header. */
struct script_frame_header {
    uint64_t type : 8, size : 56;
};

struct script_frame {
    enum script_frame_type type;
    struct span payload;
};

/* A frame's payload is whatever is appended to `out` between these two calls. */
size_t protocol_begin_frame(struct buffer *out);
void protocol_end_frame(struct buffer *out, size_t start, enum script_frame_type type);
/* Consumes one frame from `rest`; returns false if it is incomplete. */
bool protocol_read_frame(struct span *rest, struct script_frame *frame);

/* A NULL `program` reuses that of the batch's previous run; protocol_read_run then leaves `*program` unchanged. */
void protocol_add_run(struct buffer *out, const struct script_program *program, const struct event *event);
void protocol_read_run(struct wire_reader *batch, struct script_program *program, struct event *event);

void protocol_add_outcome(struct buffer *out, const struct engine_outcome *outcome);
struct engine_outcome protocol_read_outcome(struct span payload);
void protocol_add_call(struct buffer *out, const struct script_call *call);
struct script_call protocol_read_call(struct span payload);
void protocol_add_reply(struct buffer *out, const struct script_reply *reply);
struct script_reply protocol_read_reply(struct span payload);
