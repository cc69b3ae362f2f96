/* submission_builder.h: builds a Gerrit event's submission: name, id, digest, stamp, headers, routing key. No I/O. */
#pragma once

#include "gerouter/gerrit/gerrit_event.h"
#include "gerouter/outbox/outbox.h"

struct submission_builder;

/* Borrows `gerrit` and `app_id`. `version` may be empty. */
struct submission_builder *submission_builder_create(const struct gerrit *gerrit, const char *app_id,
                                                     struct span version);
/* Accepts NULL. */
void submission_builder_destroy(struct submission_builder *builder);

/* The result borrows from `gerrit_event`, and is valid until the next call. NULL if `event_types` excludes the type. */
const struct submission *submission_builder_build(struct submission_builder *builder,
                                                  const struct gerrit_event *gerrit_event, int64_t now_ms);
