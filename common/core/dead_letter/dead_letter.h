/* dead_letter.h: A message in the dead-letter queue. Its body is a pack of the one delivery, with its number, and its
 * headers give the reason, so that any AMQP client can read it. */
#pragma once

#include "common/core/event/pack.h"
#include "common/core/journal/record.h"
#include "common/lib/amqp/message.h"
#include "common/lib/base/buffer.h"

struct dead_letter {
    /* An undecodable message becomes the body of an event named DEAD_LETTER_UNREADABLE, with no route. */
    struct delivery delivery;
    struct span destination;
    struct span reason;
    struct span last_outcome; /* such as "HTTP 500" or "no answer" */
    int attempts;
    int64_t last_attempt_ms;
};

#define DEAD_LETTER_UNREADABLE "webr.unreadable"
/* The prefix of the reason for a delivery that disappeared from its queue. */
#define DEAD_LETTER_LOST_REASON "lost by the broker"

/* Leaves space for the pack's framing and the headers within the broker's message size limit. */
enum { DEAD_LETTER_MAX_BODY_SIZE = MESSAGE_MAX_SIZE - (512 << 10) };

/* `message` borrows from `storage`. Its message_id is the webhook-id, as the broker may hold duplicates. */
void dead_letter_encode(const struct dead_letter *letter, struct buffer *storage, struct message *message);
/* `letter` borrows from the message. */
bool dead_letter_decode(const struct message *message, struct dead_letter *letter);
/* A dead letter for bytes that could not be decoded. It borrows from its arguments. */
struct dead_letter dead_letter_make_unreadable(struct span bytes, struct span destination, const char *reason,
                                               struct occurrence_id *id);
/* Returns the journal record to write once the broker has confirmed `letter`. It borrows from `letter`. */
struct record dead_letter_make_record(const struct dead_letter *letter);
