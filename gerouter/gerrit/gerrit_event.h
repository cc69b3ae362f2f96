/* gerrit_event.h: one Gerrit event, parsed from a stream line or an events-log row. Borrows the input bytes. */
#pragma once

#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

/* Identical for the stream line and the events-log row of one event. */
struct gerrit_event_key {
    int64_t created_s; /* eventCreatedOn, or 0 if absent */
    uint64_t fingerprint;
};

/* The `number` of an event whose position among identical events is unknown. Such an event gets a new id. */
enum { GERRIT_EVENT_UNNUMBERED = 0 };

struct gerrit_event {
    struct span text; /* a JSON object */
    struct gerrit_event_key key;
    uint64_t number; /* position among events with the same key, from 1 */
    /* JSON values, or absent. */
    struct span type, provider;
    struct span project_object; /* a `project` that is an object, as in a row */
    struct span row_key_name;   /* the name in a `changeKey` that has `key`, as in a row */
};

/* Fills in all but `number`. The fingerprint ignores spacing, escapes, the order of members, null members, and what
 * gerrit_event_add_as_line changes. */
[[nodiscard]] bool gerrit_event_parse(struct gerrit_event *event, struct span line, struct error *error);
/* Appends the text as the stream has it: "project":"x" for "project":{"name":"x"}, changeKey.id for changeKey.key. */
void gerrit_event_add_as_line(struct buffer *out, const struct gerrit_event *event);

/* Return a JSON string from the member that this event type uses, or an absent span. */
struct span gerrit_event_get_project(const struct gerrit_event *event);
struct span gerrit_event_get_branch(const struct gerrit_event *event);
