/* event.h: An accepted event, as every program represents it. It borrows all its bytes. */
#pragma once

#include "common/lib/base/buffer.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/wire.h"

enum { OCCURRENCE_ID_SIZE = 32, EVENT_DIGEST_SIZE = 64 };
/* For a publisher's keyed event, this many id characters depend on the key alone; the rest also on the content. */
enum { EVENT_KEY_PREFIX_SIZE = 16 };
/* The lifetime of an idempotency key. A key that is reused later creates another event with the same id. */
constexpr int64_t KEY_LIFETIME_MS = DAY_MS;

/* Each run of a gerouter's outbox is a source, which numbers its events consecutively. Sequence numbers are never
 * reused, start near the microseconds since 1970, and are WEBR's InboxId. Source 0 is any other AMQP client. */
struct event_position {
    uint64_t source, sequence;
};

struct event {
    struct span id;     /* the occurrence id; message_id on the wire */
    struct span digest; /* the SHA-256 of the original bytes, in hexadecimal; event_id on the wire */
    struct event_position position;
    /* The id derives from a key, so a duplicate has the same id elsewhere. Otherwise it encodes the position. */
    bool is_keyed;
    /* With `is_keyed`: no other event can ever have this id, so a duplicate is recognized however late it arrives. */
    bool is_key_unique;
    int64_t accepted_ms;
    struct span name, publisher, content_type;
    struct span headers; /* see headers.h; never a credential or a signature */
    struct span body;    /* as delivered to webhooks: the publisher's bytes, or Gerrit's with the stamp */
    /* Set only on a callback's result, which is delivered to this URL and to no subscription. */
    struct span callback_url;
};

/* The stored encoding of `is_keyed` and `is_key_unique`. */
enum event_key_kind : uint32_t { KEY_NONE = 0, KEY_REUSABLE = 1, KEY_UNIQUE = 2 };

void event_encode(struct buffer *out, const struct event *event);
void event_decode(struct wire_reader *reader, struct event *event);

struct occurrence_id {
    char text[OCCURRENCE_ID_SIZE];
};

static inline struct span occurrence_id_span(const struct occurrence_id *id)
{
    return (struct span){id->text, sizeof id->text};
}

/* Sixteen hexadecimal digits of source, then sixteen of sequence. */
struct occurrence_id occurrence_id_from_position(struct event_position position);
/* Equal fields give an equal id. */
struct occurrence_id occurrence_id_from_key(const struct span *fields, size_t count);
