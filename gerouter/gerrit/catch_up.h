/* catch_up.h: schedules reads of the events-log, holds live events meanwhile, and advances the Gerrit position. After a
 * gap it holds live events, reads the log once the plugin has had time to store the gap's rows, and rereads it a few
 * times for rows stored late. It also reads the log when the stream is idle, to detect a stalled stream. */
#pragma once

#include "gerouter/gerrit/event_merger.h"
#include "gerouter/gerrit/gaps.h"

struct catch_up;

/* All members must outlive the catch_up. */
struct catch_up_dependencies {
    uv_loop_t *loop;
    struct outbox *outbox;
    struct event_merger *merger;
    struct gaps *gaps;
    /* Waiting events were forwarded, so there may be capacity for more. */
    void (*progressed)(void *context);
    /* The events-log has events that the open stream never delivered. */
    void (*stream_stalled)(void *context);
    void *context;
};

/* `model` and `gerrit` must stay valid until catch_up_set_gerrit replaces them. */
struct catch_up *catch_up_create(const struct catch_up_dependencies *deps, const struct model *model,
                                 const struct gerrit *gerrit);
/* Accepts NULL. Waiting events stay on disk for the next start. */
void catch_up_destroy(struct catch_up *catch_up);
void catch_up_set_gerrit(struct catch_up *catch_up, const struct model *model, const struct gerrit *gerrit);

void catch_up_set_streaming(struct catch_up *catch_up, bool is_streaming);
void catch_up_add_gap(struct catch_up *catch_up, const struct gap *gap);
/* Call for each streamed event. `created_s` is 0 if the event has no timestamp. */
void catch_up_record_line(struct catch_up *catch_up, int64_t created_s);
/* Updates the position and persists the merger's state. */
void catch_up_save(struct catch_up *catch_up);
/* Call when the outbox has capacity again. */
void catch_up_resume(struct catch_up *catch_up);
/* Whether the last attempt to read the log failed. */
bool catch_up_is_failing(const struct catch_up *catch_up);
