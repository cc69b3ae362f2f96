#include "common/core/dead_letter/dead_letter.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "common/core/broker/topology.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"

enum { MAX_REASON_SIZE = 2000 };

static void add_number_header(struct buffer *headers, struct span name, int64_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, number);
    headers_add(headers, name, span_of(digits));
}

static uint64_t get_number_header(struct span headers, struct span name, uint64_t max_value)
{
    uint64_t number;
    return span_to_unsigned(headers_get(headers, name), &number) && number <= max_value ? number : 0;
}

void dead_letter_encode(const struct dead_letter *letter, struct buffer *storage, struct message *message)
{
    const struct delivery *delivery = &letter->delivery;
    pack_start_numbered(storage, 0, delivery->number);
    pack_add(storage, delivery);
    size_t body_size = storage->size;
    struct occurrence_id id = delivery_get_webhook_id(delivery->event.id, delivery->route, delivery->replay_generation);
    buffer_add(storage, occurrence_id_span(&id));
    headers_add(storage, SPAN("reason"), span_head(letter->reason, MAX_REASON_SIZE));
    headers_add(storage, SPAN("destination"), letter->destination);
    headers_add(storage, SPAN("subscription"), span_head(delivery->route, MAX_REASON_SIZE));
    headers_add(storage, SPAN("event-name"), span_head(delivery->event.name, MAX_REASON_SIZE));
    headers_add(storage, SPAN("last-outcome"), letter->last_outcome);
    add_number_header(storage, SPAN("attempts"), letter->attempts);
    add_number_header(storage, SPAN("last-attempt-ms"), letter->last_attempt_ms);

    struct span all = buffer_span(storage);
    *message = (struct message){.routing_key = SPAN(TOPOLOGY_DEAD),
                                .content_type = SPAN(PACK_CONTENT_TYPE),
                                .message_id = span_head(span_after(all, body_size), OCCURRENCE_ID_SIZE),
                                .headers = span_after(all, body_size + OCCURRENCE_ID_SIZE),
                                .body = span_head(all, body_size),
                                .is_mandatory = true};
}

bool dead_letter_decode(const struct message *message, struct dead_letter *letter)
{
    *letter = (struct dead_letter){
        .destination = headers_get(message->headers, SPAN("destination")),
        .reason = headers_get(message->headers, SPAN("reason")),
        .last_outcome = headers_get(message->headers, SPAN("last-outcome")),
        .attempts = (int)get_number_header(message->headers, SPAN("attempts"), INT_MAX),
        .last_attempt_ms = (int64_t)get_number_header(message->headers, SPAN("last-attempt-ms"), INT64_MAX / 2)};
    struct pack_reader pack;
    return pack_open(&pack, message->body, nullptr) && pack_next(&pack, &letter->delivery, nullptr);
}

struct dead_letter dead_letter_make_unreadable(struct span bytes, struct span destination, const char *reason,
                                               struct occurrence_id *id)
{
    *id = occurrence_id_from_key(&bytes, 1);
    struct event event = {.id = occurrence_id_span(id),
                          .is_keyed = true,
                          .accepted_ms = clock_get_wall_ms(),
                          .name = SPAN(DEAD_LETTER_UNREADABLE),
                          .content_type = SPAN("application/octet-stream"),
                          .body = span_head(bytes, DEAD_LETTER_MAX_BODY_SIZE)};
    return (struct dead_letter){.delivery.event = event,
                                .destination = destination,
                                .reason = span_of(reason),
                                .last_attempt_ms = event.accepted_ms};
}

struct record dead_letter_make_record(const struct dead_letter *letter)
{
    struct record record = record_from_delivery(RECORD_DEAD, letter->destination, &letter->delivery);
    record.attempt = letter->attempts;
    record.detail = span_head(letter->reason, MAX_REASON_SIZE);
    return record;
}
