#include "webr-dispatch/routing/external_message.h"

#include "common/core/event/pack.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/headers.h"
#include "common/lib/json/json.h"
#include "common/lib/json/validate.h"

enum { MAX_NAME_SIZE = 255 };

static struct span choose_nonempty(struct span first, struct span second)
{
    return first.size > 0 ? first : second;
}

static struct span get_event_name(const struct message *message, const char *gerrit_exchange, struct span json,
                                  struct buffer *storage)
{
    if (!span_equals(message->exchange, span_of(gerrit_exchange)))
        return choose_nonempty(headers_get(message->headers, SPAN("event-name")), message->routing_key);
    struct span type = json_get_member(json, SPAN("type"));
    AUTO_BUFFER scratch = {};
    buffer_add(storage, SPAN("Gerrit."));
    buffer_add(storage, json_get_kind(type) == JSON_STRING ? json_get_text(type, &scratch) : SPAN("unknown"));
    return buffer_span(storage);
}

/* Some clients give every message the same message_id, so a duplicate must also have the same name and body digest. */
static struct occurrence_id compute_occurrence_id(const struct message *message, struct span name, struct span digest)
{
    if (message->message_id.size == 0)
        return occurrence_id_from_position(
            (struct event_position){crypto_get_random_number(), crypto_get_random_number()});
    return occurrence_id_from_key((struct span[]){message->message_id, name, digest}, 3);
}

void external_message_to_pack(struct buffer *pack, const struct message *message, const char *gerrit_exchange)
{
    AUTO_BUFFER name = {}, digest = {};
    struct sha256 sum = crypto_sha256(message->body);
    crypto_add_hex(&digest, sha256_span(&sum));
    struct span json = json_validate(message->body, nullptr);
    struct span stated_digest = headers_get(message->headers, SPAN("event_id"));
    struct span publisher =
        choose_nonempty(headers_get(message->headers, SPAN("publisher")),
                        choose_nonempty(headers_get(message->headers, SPAN("gerrit-name")), message->app_id));
    struct event event = {.digest = stated_digest.size == EVENT_DIGEST_SIZE ? stated_digest : buffer_span(&digest),
                          .is_keyed = true,
                          .accepted_ms = clock_get_wall_ms(),
                          .name = span_head(get_event_name(message, gerrit_exchange, json, &name), MAX_NAME_SIZE),
                          .publisher = span_head(choose_nonempty(publisher, SPAN("amqp")), MAX_NAME_SIZE),
                          .content_type =
                              choose_nonempty(message->content_type,
                                              span_of(json.data ? "application/json" : "application/octet-stream")),
                          .headers = message->headers,
                          .body = message->body};
    /* A gerouter that runs from the original WEBR's configuration file sends its occurrence id with the digest, and the
     * history finds the event by that id. */
    bool is_from_gerouter = stated_digest.size == EVENT_DIGEST_SIZE && message->message_id.size == OCCURRENCE_ID_SIZE;
    struct occurrence_id id = compute_occurrence_id(message, event.name, buffer_span(&digest));
    event.id = is_from_gerouter ? message->message_id : occurrence_id_span(&id);
    pack_start(pack, 0);
    pack_add(pack, &(struct delivery){.event = event});
}
