/* sample_event.h: the event that `try` and `publish` are given: EVENT [FILE], with --publisher and --header. */
#pragma once

#include "common/lib/base/buffer.h"
#include "webrctl/command.h"

struct sample_event {
    const char *name;              /* in the model's spelling, if the model has the event */
    const struct event_type *type; /* NULL if the model lacks the event */
    /* From --publisher, or else the first that may send the event. NULL if the model has no such publisher. */
    const struct publisher *publisher;
    struct buffer headers; /* always with a Content-Type */
    struct buffer body;    /* from standard input if FILE is absent or - */
};

/* Fills a zeroed `sample`, which must be freed even after a failure. */
[[nodiscard]] bool sample_event_read(struct sample_event *sample, const struct invocation *invocation,
                                     const struct model *model, struct error *error);
void sample_event_free(struct sample_event *sample);

/* Whether the event is an Event Grid topic. */
bool sample_event_has_schema(const struct sample_event *sample);
