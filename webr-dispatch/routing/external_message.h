/* external_message.h: converts another AMQP client's message to one of the exchanges into an event. No I/O. */
#pragma once

#include "common/lib/amqp/message.h"
#include "common/lib/base/buffer.h"

/* Fills `pack` with the message's single event. */
void external_message_to_pack(struct buffer *pack, const struct message *message, const char *gerrit_exchange);
