#include "webr-dispatch/api/stuck_json.h"

#include "common/lib/json/writer.h"

struct stuck_delivery stuck_json_get_oldest(const struct record *state)
{
    struct stuck_delivery stuck;
    if (stuck_read(&(struct wire_reader){state->member, false}, &stuck))
        return stuck;
    /* A RECORD_STATE stored by an earlier release has no list. */
    return (struct stuck_delivery){.occurrence_id = state->occurrence_id,
                                   .route = state->route,
                                   .replay_generation = state->generation,
                                   .accepted_ms = state->accepted_ms,
                                   .next_attempt_ms = state->until_ms,
                                   .attempt_count = (uint64_t)state->attempt,
                                   .batch_size = 1,
                                   .detail = state->detail};
}

static void add_item(struct buffer *out, const char *name, const struct stuck_delivery *stuck)
{
    struct occurrence_id id = stuck_get_webhook_id(stuck);
    json_write_raw(out, name, "{");
    json_write_text(out, "id", occurrence_id_span(&id));
    json_write_text(out, "event_id", stuck->occurrence_id);
    json_write_text(out, "subscription", stuck->route);
    json_write_number(out, "attempts", (int64_t)stuck->attempt_count);
    json_write_text(out, "detail", stuck->detail);
    json_write_time(out, "next_attempt", stuck->next_attempt_ms);
    json_write_number(out, "batch_size", (int64_t)stuck->batch_size);
    json_write_close(out, "}");
}

void stuck_json_add_list(struct buffer *out, const char *name, struct span stuck_list)
{
    json_write_raw(out, name, "[");
    struct wire_reader reader = {stuck_list, false};
    for (struct stuck_delivery stuck; stuck_read(&reader, &stuck);)
        add_item(out, nullptr, &stuck);
    json_write_close(out, "]");
}

void stuck_json_add_state(struct buffer *out, struct record state)
{
    struct stuck_delivery oldest = stuck_json_get_oldest(&state);
    bool is_stuck = oldest.occurrence_id.size > 0;
    if (is_stuck)
        add_item(out, "stuck", &oldest);
    else
        json_write_raw(out, "stuck", "null");
    json_write_number(out, "stuck_count", state.duration_ms > 0 ? state.duration_ms : is_stuck);
    stuck_json_add_list(out, "stuck_deliveries", state.member);
}
