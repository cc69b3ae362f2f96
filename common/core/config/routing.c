#include "common/core/config/routing.h"

#include "common/core/event/pattern.h"

bool event_name_has_gerrit_prefix(struct span name)
{
    return span_starts_with_any_case(name, SPAN("Gerrit."));
}

bool publisher_may_send(const struct publisher *publisher, struct span event_name)
{
    bool is_gerrit_event = event_name_has_gerrit_prefix(event_name);
    for (size_t i = 0; i < publisher->events.count; i++) {
        struct span pattern = span_of(publisher->events.items[i]);
        if (pattern_matches(pattern, event_name) && (!is_gerrit_event || event_name_has_gerrit_prefix(pattern)))
            return true;
    }
    return !publisher->events.count && !is_gerrit_event;
}
