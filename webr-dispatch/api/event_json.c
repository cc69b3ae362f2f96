#include "webr-dispatch/api/event_json.h"

#include "common/lib/base/crypto.h"
#include "common/lib/base/utf8.h"
#include "common/lib/json/writer.h"

void event_json_add_members(struct buffer *out, const struct event_outcome *outcome)
{
    json_write_text(out, "id", outcome->event.id);
    json_write_number(out, "number", outcome->number);
    json_write_text(out, "event", outcome->event.name);
    json_write_text(out, "publisher", outcome->event.publisher);
    json_write_text(out, "digest", outcome->event.digest);
    json_write_time(out, "accepted", outcome->event.accepted_ms);
    json_write_number(out, "size", (int64_t)outcome->size);
    json_write_text(out, "preview", outcome->preview);
    json_write_number(out, "matched", (int64_t)outcome->match_count);
    json_write_text(out, "state", span_of(delivery_state_get_name(event_outcome_get_state(outcome))));
    json_write_number(out, "refused_calls", event_outcome_count_refused_calls(outcome));
}

void event_json_add_body(struct buffer *out, struct span body)
{
    if (utf8_is_valid(body)) {
        json_write_text(out, "body", body);
        return;
    }
    json_write_raw(out, "body_base64", "\"");
    crypto_add_base64(out, body);
    buffer_add_byte(out, '"');
}

void event_json_add_outcome(struct buffer *out, const struct record *record)
{
    static const char *const kinds[] = {[RECORD_DELIVERED] = "delivered",
                                        [RECORD_DEAD] = "dead",
                                        [RECORD_DROPPED] = "dropped",
                                        [RECORD_FAILED] = "failed",
                                        [RECORD_DUPLICATE] = "duplicate"};
    json_write_time(out, "time", record->at_ms);
    json_write_text(out, "kind", span_of(kinds[record->kind]));
    json_write_number(out, "attempt", record->attempt);
    json_write_number_or_null(out, "status", record->kind == RECORD_DUPLICATE ? 0 : record->status);
    json_write_number(out, "duration_ms", record->duration_ms);
    json_write_text(out, "detail", record->detail);
    json_write_time(out, "next_attempt", record->until_ms);
    json_write_text_or_null(out, "member", record->member);
}
